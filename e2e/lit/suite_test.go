// Package lit_test runs the built litshim over real lit, cmake and ninja, on simulated GPUs.
package lit_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// patience is how long a test waits for something that should take a moment.
const patience = 90 * time.Second

// In a test, %top is the suite's own folder, "%await FILE" waits for a file there, and "%hang"
// starts a process that leaves its process group, and then never ends.
const litConfig = `
import os, lit.formats
top = os.path.dirname(os.path.dirname(__file__))
config.name = "s"
config.suffixes = [".t"]
config.test_format = lit.formats.ShTest(execute_external=lit_config.params.get("shell") != "internal")
config.substitutions[:0] = [("%top", top), ("%await", top + "/await"), ("%hang", top + "/hang")]
`

// suite is a lit suite in a folder of its own, with two simulated GPUs that run one test each.
type suite struct {
	*testing.T
	dir string
	env environ.Env
}

// newSuite writes a test for each name and command. "lit.cfg" adds to the suite's config.
func newSuite(t *testing.T, version int, tests map[string]string) *suite {
	t.Helper()
	s := &suite{T: t, dir: harness.Dir(t)}
	s.env = harness.LitEnv(t).
		With("GPUSHARD_LIT", harness.Lit(t, version)).
		With("GPUSHARD_SIMULATE", "2xgfx942").
		With("GPUSHARD_JOBS_PER_GPU", "1").
		With("GPUSHARD_REPORT_DIR", s.path("report")).
		With("TMPDIR", s.path("tmp"))
	s.write("tmp/.keep", "")
	s.write("tests/lit.cfg", litConfig+tests["lit.cfg"]+"\n")
	s.write("await", "#!/bin/sh\nwhile [ ! -e "+s.dir+"/$1 ]; do sleep 0.02; done\n")
	s.write("hang", "#!/bin/sh\nsetsid sh -c 'echo $$ >> "+s.dir+"/pids; touch "+s.dir+"/$0; exec sleep 600' ${1:-hung} >/dev/null 2>&1 &\n"+
		"echo $$ >> "+s.dir+"/pids\nexec sleep 600\n")
	for name, command := range tests {
		if name != "lit.cfg" {
			s.write("tests/"+name+".t", "RUN: "+command+"\n")
		}
	}
	return s
}

func forEachLit(t *testing.T, test func(t *testing.T, version int)) {
	t.Parallel()
	for _, version := range harness.LitVersions {
		t.Run(fmt.Sprint(version), func(t *testing.T) { test(t, version) })
	}
}

func (s *suite) path(name string) string { return filepath.Join(s.dir, name) }

func (s *suite) write(name, content string) {
	s.Helper()
	harness.WriteFiles(s, s.dir, map[string]string{name: content})
}

func (s *suite) read(name string) string {
	s.Helper()
	return harness.ReadFile(s, s.path(name))
}

// take returns a file's words and removes it.
func (s *suite) take(name string) []string {
	s.Helper()
	words := strings.Fields(s.read(name))
	if err := os.Remove(s.path(name)); err != nil {
		s.Fatal(err)
	}
	return words
}

func (s *suite) exists(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

// run runs litshim on the suite's tests.
func (s *suite) run(args ...string) harness.Result {
	s.Helper()
	return s.start(append(args, "tests")...).wait()
}

// running is a litshim whose output can be read while it runs.
type running struct {
	*suite
	command *exec.Cmd
	log     string
}

func (s *suite) start(args ...string) *running {
	s.Helper()
	logs, err := os.MkdirTemp(s.dir, "log")
	if err != nil {
		s.Fatal(err)
	}
	r := &running{s, harness.Command(s, s.dir, s.env, append([]string{"litshim"}, args...)...), filepath.Base(logs)}
	for name, stream := range map[string]*io.Writer{"stdout": &r.command.Stdout, "stderr": &r.command.Stderr} {
		file, err := os.Create(filepath.Join(logs, name))
		if err != nil {
			s.Fatal(err)
		}
		defer file.Close()
		*stream = file
	}
	if err := r.command.Start(); err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = r.command.Process.Kill() })
	return r
}

func (r *running) wait() harness.Result {
	r.Helper()
	defer time.AfterFunc(patience, func() { _ = r.command.Process.Kill() }).Stop()
	code := harness.ExitCode(r, r.command.Wait())
	return harness.Result{Stdout: r.read(r.log + "/stdout"), Stderr: r.read(r.log + "/stderr"), Code: code}
}

func (r *running) awaitOutput(text string) {
	r.Helper()
	r.eventually("output "+text, func() bool { return strings.Contains(r.read(r.log+"/stdout")+r.read(r.log+"/stderr"), text) })
}

func (s *suite) awaitFiles(names ...string) {
	s.Helper()
	for _, name := range names {
		s.eventually("file "+name, func() bool { return s.exists(name) })
	}
}

func (s *suite) eventually(what string, happened func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (s *suite) report() result.Run {
	s.Helper()
	run, err := report.Load(s.path("report"))
	if err != nil {
		s.Fatal(err)
	}
	return run
}

// tests returns the report's tests by the names that newSuite was given.
func (s *suite) tests() map[string]result.Test {
	s.Helper()
	tests := map[string]result.Test{}
	for _, test := range s.report().Tests {
		tests[strings.TrimSuffix(strings.TrimPrefix(test.Name, "s :: "), ".t")] = test
	}
	return tests
}

type statuses = map[string]result.Status

func (s *suite) wantStatuses(want statuses) {
	s.Helper()
	got := statuses{}
	for name, test := range s.tests() {
		got[name] = test.Status
	}
	s.wantEqual(want, got)
}

func (s *suite) wantEqual(want, got any) {
	s.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("(-want +got):\n%s", diff)
	}
}

// living returns the processes that tests listed in the file pids and that have not ended.
func (s *suite) living() []string {
	s.Helper()
	return slices.DeleteFunc(strings.Fields(s.read("pids")), func(pid string) bool {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}

// wantNothingLeft checks that no test's process, no lease and no temporary file has outlived the run.
func (s *suite) wantNothingLeft() {
	s.Helper()
	s.wantEqual([]string{}, s.living())
	harness.Run(s, s.dir, s.env, "gpushard", "run", "--count", "all", "--wait", "5s", "--", "true").Want(s, 0)
	left, _ := filepath.Glob(s.path("tmp/lit*"))
	s.wantEqual([]string(nil), left)
}
