package delimited_test

import (
	"encoding/csv"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/frontend/sweep/delimited"
)

func TestDefuse(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", " @x": "' @x", "-O3": "'-O3", "+a": "'+a", "\tx": "'\tx", "-inf": "'-inf", "-1-1": "'-1-1", "'=x": "''=x",
		"-5": "-5", "-1.5e-3": "-1.5e-3", "'quoted'": "'quoted'", "'-5": "'-5", "a=b": "a=b", "": "",
	} {
		if got := delimited.Defuse(text); got != want {
			t.Errorf("Defuse(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestReadingGoesOnAfterABadRow(t *testing.T) {
	reader := delimited.NewReader("\"a\nb\", -D\"x\" \r\n,\n\"c\" d\n\"e\n", ',')
	row, err := reader.Next()
	if diff := cmp.Diff([]string{"a\nb", `-D"x"`}, row.Cells); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	for i, want := range []error{delimited.ErrAfterQuote, delimited.ErrOpenQuote} {
		if row, err = reader.Next(); !errors.Is(err, want) || row.Line != 4+i {
			t.Errorf("line %d: %v; want line %d: %v", row.Line, err, 4+i, want)
		}
	}
	if _, err = reader.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v at the end", err)
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add("''=a\r\n\"b\"", "\u00a0-5\t")
	f.Add("#x", "\xff,")
	f.Fuzz(func(t *testing.T, a, b string) {
		cells := []string{delimited.Defuse(a), delimited.Defuse(b), "end"}
		line := delimited.Format(cells, '\t')
		row, err := delimited.NewReader(line, '\t').Next()
		if err != nil || row.End != len(line) || delimited.Restore(row.Cells[0]) != a || delimited.Restore(row.Cells[1]) != b {
			t.Fatalf("%q read back as %q, %v", line, row.Cells, err)
		}
		standard := csv.NewReader(strings.NewReader(line))
		standard.Comma = '\t'
		if got, err := standard.Read(); !strings.Contains(line, "\r\n") && (err != nil || !cmp.Equal(got, cells)) {
			t.Errorf("encoding/csv reads %q as %q, %v", line, got, err)
		}
	})
}

func TestAFormulaAfterAnotherSeparatorIsQuoted(t *testing.T) {
	got := delimited.Format([]string{"a;=1+1", "b, @c,d", "1,-2,3"}, '\t')
	if want := "\"a;=1+1\"\t\"b, @c,d\"\t1,-2,3\n"; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}
