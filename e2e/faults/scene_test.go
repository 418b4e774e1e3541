package faults_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/host/proc/proctest"
	"gpushard/internal/host/status"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// The promise is 30 s. The default leaves room for a busy machine, and is far below what a run that hangs would take.
var bound = flag.Duration("bound", 2*time.Minute, "how long a run may go on after a timeout or a signal")

const (
	// usualTimeout is long enough for a test to set its fault up, or to pass.
	usualTimeout = 5 * time.Second
	// prelude gives a test `ready`, which tells the table its process ID, and `hang`.
	prelude = "#!/bin/sh\ncd \"$(dirname \"$0\")\"\nready() { echo $$ >pid.new; mv pid.new pid; }\nhang() { ready; sleep 600 & wait; }\n"
)

// starting limits the runs that are starting up, which takes the CPU. Those that wait all overlap.
var starting = make(chan struct{}, 3)

// scene is one fault in one front end, on two simulated GPUs of its own.
type scene struct {
	*testing.T
	frontEnd
	// dir holds script, the one test, and out, where everything that the run stores goes.
	dir, workDir, script string
	env                  environ.Env
	// output takes the run's stderr, and its stdout unless that is set.
	output, stdout *os.File

	process *exec.Cmd
	ended   chan struct{}
	endErr  error
}

func newScene(t *testing.T, f frontEnd) *scene {
	s := &scene{T: t, frontEnd: f, dir: harness.Dir(t)}
	s.timeout = cmp.Or(f.timeout, usualTimeout)
	s.workDir, s.script = s.dir, s.path("test.sh")
	s.env = harness.LitEnv(t).With("GPUSHARD_SIMULATE", "2xgfx942").With("GPUSHARD_REPORT_DIR", s.path("out/report")).With("XDG_CACHE_HOME", s.path("out/cache"))
	s.write("out/.keep", "")
	var err error
	s.output, err = os.Create(s.path("log"))
	s.must(err)
	t.Cleanup(func() { _ = s.output.Close() })
	return s
}

func (s *scene) path(name string) string { return filepath.Join(s.dir, name) }

func (s *scene) write(name, text string) { harness.WriteFiles(s, s.dir, map[string]string{name: text}) }

func (s *scene) has(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

func (s *scene) must(err error) {
	s.Helper()
	s.want(err == nil, "%v", err)
}

func (s *scene) want(ok bool, format string, args ...any) {
	s.Helper()
	if !ok {
		s.Fatalf("%s\nthe run printed:\n%s", fmt.Sprintf(format, args...), result.CutMiddle(s.printed(), 4000))
	}
}

func (s *scene) printed() string { return harness.ReadFile(s, s.path("log")) }

// tool runs another gpushard command on the same GPUs, which leaves the run's report alone.
func (s *scene) tool(args ...string) harness.Result {
	return harness.Run(s, s.dir, s.env.Without("GPUSHARD_REPORT_DIR", "GPUSHARD_TIMEOUT"), append([]string{"gpushard"}, args...)...)
}

func (s *scene) status() (now status.Status) {
	s.must(json.Unmarshal([]byte(s.tool("status", "--json").Want(s, 0).Stdout), &now))
	return now
}

// start runs the front end on a test with this shell text, and returns once the test is ready or the run is over.
func (s *scene) start(test string) *scene {
	s.startUntil(test, s.command, func() bool { return s.has("pid") })
	return s
}

func (s *scene) startUntil(test string, line func(*scene) []string, started func() bool) {
	if s.only == nil { // the others are few, and their turns add up to the table's whole time
		starting <- struct{}{}
		defer func() { <-starting }()
	}
	s.write("test.sh", prelude+test+"\n")
	argv := line(s)
	process, ended := harness.Command(s, s.workDir, s.env, argv...), make(chan struct{})
	process.Stdout, process.Stderr = cmp.Or(s.stdout, s.output), s.output
	s.must(process.Start())
	s.process, s.ended = process, ended
	go func() { s.endErr = process.Wait(); close(ended) }()
	s.Cleanup(func() { _ = process.Process.Kill(); <-ended })
	s.await("the run to start", func() bool { return s.isOver() || started() })
}

func (s *scene) isOver() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

func (s *scene) await(what string, happened func() bool) {
	s.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !happened(); time.Sleep(50 * time.Millisecond) {
		s.want(time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

func (s *scene) withTimeout() *scene {
	s.env = s.env.With("GPUSHARD_TIMEOUT", s.timeout.String())
	return s
}

func (s *scene) signal(signal syscall.Signal) *scene {
	s.Helper()
	s.must(s.process.Process.Signal(signal))
	return s
}

// wait returns the exit code of a run that must end within the bound.
func (s *scene) wait() int {
	s.Helper()
	began, limit := time.Now(), *bound
	if s.env.Has("GPUSHARD_TIMEOUT") {
		began, limit = began.Add(s.timeout), limit+s.timeout
	}
	select {
	case <-s.ended:
		s.Logf("ended after %s", max(time.Since(began), 0).Round(100*time.Millisecond))
	case <-time.After(limit):
		s.want(false, "the run has not ended after %s", *bound)
	}
	return harness.ExitCode(s, s.endErr)
}

// wantRed waits for a run that fails, with a report that says so, and returns the report.
func (s *scene) wantRed() result.Run {
	s.Helper()
	s.want(s.wait() != 0, "the run exited 0")
	run, err := report.Load(s.path("out/report"))
	s.must(err)
	shards, _ := filepath.Glob(s.path("out/report/shard-*.xml"))
	s.want(slices.ContainsFunc(shards, func(shard string) bool {
		xml := harness.ReadFile(s, shard)
		return strings.Contains(xml, "<failure") || strings.Contains(xml, "<error")
	}), "no shard file shows a failure: %+v", run.Tests)
	return run
}

func (s *scene) wantNoPass(run result.Run) {
	s.Helper()
	s.want(!slices.ContainsFunc(run.Tests, func(t result.Test) bool { return t.Status == result.Passed }), "a test passed: %+v", run.Tests)
}

// wantNothingLeft waits for the test's process to be gone, and for every GPU to be free.
func (s *scene) wantNothingLeft() {
	s.Helper()
	pid := s.pid("pid")
	s.await("the test to end", func() bool { return !alive(pid) })
	s.await("the leases to end", func() bool { return len(s.status().Holders) == 0 })
}

func (s *scene) pid(file string) int {
	s.Helper()
	s.want(s.has(file), "the test never started")
	pid, err := strconv.Atoi(strings.TrimSpace(harness.ReadFile(s, s.path(file))))
	s.must(err)
	return pid
}

// helpers returns the processes between the front end and its test whose command line starts with prefix.
func (s *scene) helpers(prefix string) (helpers []*os.Process) {
	if s.unsupervised {
		s.Skip("it has no helper processes")
	}
	for pid := parentOf(s.pid("pid")); pid != s.process.Process.Pid; pid = parentOf(pid) {
		s.want(pid > 1, "the test is not below the front end")
		if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); strings.HasPrefix(string(line), prefix) {
			helper, _ := os.FindProcess(pid)
			helpers = append(helpers, helper)
			s.Cleanup(func() { _ = helper.Signal(syscall.SIGCONT) })
		}
	}
	s.want(len(helpers) > 0, "found no helper process")
	return helpers
}

func (s *scene) signalHelpers(prefix string, signal syscall.Signal) *scene {
	for _, helper := range s.helpers(prefix) {
		_ = helper.Signal(signal) // the end of one may have ended the next
	}
	return s
}

// pipeOutput sends the run's output down a pipe that nobody reads, and returns the other end.
func (s *scene) pipeOutput() (unread *os.File) {
	unread, output, err := os.Pipe()
	s.must(err)
	_, s.output = s.output.Close(), output
	s.Cleanup(func() { _ = unread.Close() })
	return unread
}

// startUnread starts a test that prints a lot and hangs, and sees to it that the run's next write blocks.
func (s *scene) startUnread() *scene {
	unread := s.pipeOutput()
	s.start("ready; seq 200000; hang")
	pipe, err := syscall.Open(fmt.Sprint("/proc/self/fd/", unread.Fd()), syscall.O_WRONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	s.must(err)
	for err == nil {
		_, err = syscall.Write(pipe, []byte{'.'})
	}
	s.must(syscall.Close(pipe))
	return s
}

// startUnkillable starts a test whose first attempt no signal can end, as if a GPU's driver had
// hung, and returns what lets it die. Later attempts pass.
func (s *scene) startUnkillable() (thaw func()) {
	frozen := proctest.NewFreezer(s)
	// Like a process that hangs while it exits, it no longer has the lease's descriptor.
	closeLease := "for fd in {100..120}; do exec {fd}>&-; done; "
	if s.killsWrapper {
		closeLease = ""
	}
	s.start(`test ! -e pid || exit 0; exec bash -c '` + closeLease + `echo $$ >pid.new; mv pid.new pid; exec sleep 600'`)
	frozen.Freeze(s.pid("pid"))
	return frozen.Thaw
}

// stat returns the fields of /proc/PID/stat that follow the name, or nothing.
func stat(pid int) []string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
}

func alive(pid int) bool {
	fields := stat(pid)
	return len(fields) > 0 && fields[0] != "Z"
}

func parentOf(pid int) (parent int) {
	if fields := stat(pid); len(fields) > 1 {
		parent, _ = strconv.Atoi(fields[1])
	}
	return parent
}
