package lit_test

import (
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

func TestAFailureShowsAtOnceAndOnce(t *testing.T) {
	t.Parallel()
	for _, version := range []int{14, 22} {
		for _, style := range []string{"-s", "-sv"} {
			s := newSuite(t, version, map[string]string{"a": "%await seen", "b": "echo wrong answer | tr a-z A-Z; false"})
			r := s.start(style, "--order=lexical", "tests")
			r.awaitOutput("WRONG ANSWER")
			s.write("seen", "")
			got := r.wait().Want(t, 1, "s :: b.t failed on GPU 1")
			s.wantEqual(1, strings.Count(got.Stdout+got.Stderr, "WRONG ANSWER"))
		}
	}
}

func TestTheHeartbeatNamesRunningTests(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"slow": "%await seen"})
	r := s.start("--gpu-heartbeat=50ms", "-q", "tests")
	r.awaitOutput("litshim: 0 of 1 done; running s :: slow.t (1s on GPU 0)")
	s.write("seen", "")
	if got := r.wait().Want(t, 0); strings.ContainsAny(got.Stdout+got.Stderr, "\r\x1b") {
		t.Errorf("piped output has terminal codes: %q", got.Stderr)
	}
}

func TestATerminalGetsAProgressLine(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"slow": "until grep -q 'running s :: slow' %top/screen; do sleep 0.05; done"})
	got := harness.Run(t, s.dir, s.env.With("TERM", "xterm"), harness.Tool(t, "script"), "-qefc", "litshim --gpu-timeout=60s tests", "screen")
	// lit's own line starts on a cleared row.
	got.Want(t, 0, "\r\x1b[K0 of 1 done; running s :: slow.t", "\r\x1b[KPASS: s :: slow.t")
}
