package lit_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/result"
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

func TestFailuresAreGroupedByTheirErrorAndNotByLitsCode(t *testing.T) {
	t.Parallel()
	for _, version := range []int{14, 19, 22} {
		s := newSuite(t, version, map[string]string{
			"a": "echo a.mlir:3:4: ERROR: no such op | tr A-Z a-z; false",
			"b": "echo b.mlir:7:1: ERROR: no such op | tr A-Z a-z; false",
			"c": "echo c.mlir:1:1: ERROR: wrong type | tr A-Z a-z; false",
			"d": "false --implicit-check-not=error:",
			"e": "false --implicit-check-not=error:",
		})
		got := s.start("-s", "tests").wait().Want(t, 1, "2 tests failed with one message: error: no such op")
		s.wantEqual(1, strings.Count(got.Stdout+got.Stderr, "with one message"))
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

func TestAReaderThatLeavesCostsNoReport(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"a": "false"})
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	_ = reader.Close()
	command := harness.Command(t, s.dir, s.env, "litshim", "tests")
	command.Stderr = writer
	s.wantEqual(1, harness.ExitCode(t, command.Run()))
	s.wantStatuses(statuses{"a": result.Failed})
}

func TestUnbufferedPythonStillWritesWholeLines(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"a": "true"})
	// Each write is a packet of its own here, so a line that was cut in two shows.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	reader, writer := os.NewFile(uintptr(ends[0]), "reader"), os.NewFile(uintptr(ends[1]), "writer")
	defer reader.Close()
	command := harness.Command(t, s.dir, s.env.With("PYTHONUNBUFFERED", "1"), "litshim", "tests")
	command.Stdout = writer
	s.wantEqual(0, harness.ExitCode(t, command.Run()))
	_ = writer.Close()
	for packet := make([]byte, 4096); ; {
		n, err := reader.Read(packet)
		if err != nil {
			t.Fatalf("no write held the result's whole line: %v", err)
		}
		if strings.Contains(string(packet[:n]), "PASS: s :: a.t (1 of 1)\n") {
			return
		}
	}
}

func TestASkipInTheMiddleOfALongOutputGetsTheWholePool(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"a": "sh %top/long"})
	s.write("long", "seq 5000; case $GPUSHARD_LEASED_GPUS in *,*) exit 1;; esac; echo skipped: needs 2 GPUs; seq 5000\n")
	s.run().Want(t, 1, "running it again with the whole pool")
}
