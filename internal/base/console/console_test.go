package console_test

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"

	"gpushard/internal/base/console"
)

func TestPipedOutputIsPlain(t *testing.T) {
	var out strings.Builder
	messages := console.New("tool", &out, nil)
	messages.Progress("1 of 2")
	messages.Warnf("%s, %s, %s", console.Printable("a\x1b[2J\nb"), console.Count(2, "test"), console.Size(1536<<20))
	if want := "tool: warning: a\uFFFD[2J b, 2 tests, 1.5 GiB\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestAStalledReaderHoldsNothingUpAndMissesNothing(t *testing.T) {
	reader, writer := io.Pipe()
	messages := console.New("tool", writer, nil)
	for i := range 100 {
		messages.Printf("%d", i)
	}
	go func() { messages.Flush(t.Context()); _ = writer.Close() }()
	count := 0
	for lines := bufio.NewScanner(reader); lines.Scan(); count++ {
		if want := fmt.Sprint("tool: ", count); lines.Text() != want {
			t.Fatalf("got %q, want %q", lines.Text(), want)
		}
	}
	if count != 100 {
		t.Errorf("got %d lines", count)
	}
}
