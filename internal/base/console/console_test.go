package console_test

import (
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
