package ledger_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"gpushard/internal/format/metric"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/result"
)

var (
	columns = []string{"a", "-b"}
	recipe  = ledger.Ingredients{Run: "true"}.Recipe()
	rows    = []ledger.Row{
		{Values: []string{"-5", "=1+1"}, Status: result.Passed, Stage: ledger.Run, GPU: "0", Seconds: 1.5, Metric: &metric.Value{Number: -0.1, Unit: "us"}, Recipe: recipe},
		{Values: []string{" '@x\t\"y\"\r\nz ", ""}, Status: result.Skipped, Stage: ledger.Compile, Message: "-oops", Recipe: recipe},
	}
	table = ledger.NewTable(columns, '\t')
	whole = table.Header() + table.Line(rows[0]) + table.Line(rows[1])
)

func fileWith(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "results.tsv")
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	must(t, err)
	if string(got) != want {
		t.Fatalf("the file holds %q, want %q", got, want)
	}
}

func TestResumesFromEveryPrefix(t *testing.T) {
	for length := range len(whole) + 1 {
		path := fileWith(t, whole[:length])
		file, err := ledger.Open(path, columns)
		must(t, err)
		finished := strings.Count(whole[:length], string(recipe))
		if diff := cmp.Diff(rows[:finished], file.Rows, cmpopts.IgnoreUnexported(ledger.Row{}), cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("after %q:\n%s", whole[:length], diff)
		}
		must(t, file.Prepare())
		for _, row := range rows[finished:] {
			must(t, file.Append(row))
		}
		must(t, file.Close(nil))
		wantText(t, path, whole)
	}
}

func TestFormulasAreDefusedAndNumbersAreNot(t *testing.T) {
	if want := "-5\t'=1+1\tpassed\trun\t0\t\t1.500\t-0.1\tus\t\tv1-"; !strings.Contains(whole, want) || !strings.HasPrefix(whole, "a\t'-b\t") {
		t.Errorf("got %q", whole)
	}
}

func TestKeepsTheFilesOrderAndSeparator(t *testing.T) {
	header := "\ufeffrecipe;'-b;status;stage;gpu;arch;seconds;metric;unit;message;a\r\n"
	line := string(recipe) + ";'=1+1;passed;run;0;;1.500;-0.1;us;;-5\n"
	path := fileWith(t, header+line+line[:len(line)-2])
	file, err := ledger.Open(path, columns)
	must(t, err)
	if len(file.Rows) != 1 || !slices.Equal(file.Rows[0].Values, rows[0].Values) || !file.Torn {
		t.Fatalf("read %+v", file)
	}
	must(t, file.Prepare())
	must(t, file.Append(rows[0]))
	wantText(t, path, header+line+line)
	must(t, file.Close(map[int]bool{0: true}))
	wantText(t, path, header+line)
}

func TestRefusalsLeaveTheFileUntouched(t *testing.T) {
	first := table.Line(rows[0])
	for text, want := range map[string]string{
		"my notes":                                    "line 1 does not name the columns",
		strings.Replace(whole, "a\t", "c\t", 1):       "its columns are",
		strings.Replace(whole, "passed", "fine", 1):   `line 2: "fine" is not a status`,
		strings.Replace(whole, "\t1.500", "", 1):      "line 2: 10 cells",
		strings.Replace(whole, "v1-", "v2-", 1):       `its format is "v2"`,
		table.Header() + `"` + first + first + "torn": "line 2: a cell opens a quote",
	} {
		path := fileWith(t, text)
		if _, err := ledger.Open(path, columns); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v; want %q", text, err, want)
		}
		wantText(t, path, text)
	}
}

func TestOneWriter(t *testing.T) {
	path := fileWith(t, whole)
	link := path + ".link"
	must(t, os.Symlink(path, link))
	file, err := ledger.Open(link, columns)
	must(t, err)
	if _, err := ledger.Open(path, columns); err == nil || !strings.Contains(err.Error(), "another sweep") {
		t.Errorf("a second writer got %v", err)
	}
	must(t, file.Close(map[int]bool{1: true}))
	wantText(t, path, table.Header()+table.Line(rows[0]))
}

func FuzzOpen(f *testing.F) {
	f.Add(whole)
	f.Add(whole[:len(whole)-60])
	f.Fuzz(func(t *testing.T, text string) {
		path := fileWith(t, text)
		file, err := ledger.Open(path, columns)
		if err != nil {
			wantText(t, path, text)
			return
		}
		must(t, file.Prepare())
		must(t, file.Append(rows[1]))
		must(t, file.Close(nil))
		again, err := ledger.Open(path, columns)
		must(t, err)
		must(t, again.Close(nil))
		if len(again.Rows) != len(file.Rows) {
			t.Errorf("%d rows became %d", len(file.Rows), len(again.Rows))
		}
	})
}
