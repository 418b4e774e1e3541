// Package ctest_test runs the built gpushard over real ctest releases, on simulated GPUs.
package ctest_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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

// prelude gives a list of tests sh(NAME SCRIPT [PROPERTY VALUE]...). In a script, note adds a line
// to the file "notes", and await waits for a file.
const prelude = `function(sh name script)
  add_test("${name}" sh -c "note() { echo $* >>notes; }; await() { until [ -e $1 ]; do sleep 0.02; done; }; ${script}")
  if(ARGN)
    set_tests_properties("${name}" PROPERTIES ${ARGN})
  endif()
endfunction()
`

// project is a folder with its tests in build, and two simulated GPUs that take one test each.
type project struct {
	*testing.T
	dir, ctest string
	env        environ.Env
}

func newProject(t *testing.T, version, tests string) *project {
	t.Helper()
	t.Parallel()
	p := &project{T: t, dir: harness.Dir(t), ctest: harness.Ctest(t, version)}
	p.env = harness.Env(t).Without("CTEST_PARALLEL_LEVEL", "CTEST_OUTPUT_ON_FAILURE").
		With("GPUSHARD_SIMULATE", "2xgfx942").
		With("GPUSHARD_JOBS_PER_GPU", "1").
		With("GPUSHARD_REPORT_DIR", p.path("report"))
	if tests != "" {
		p.write("build/CTestTestfile.cmake", prelude+tests)
	}
	return p
}

func forEachCtest(t *testing.T, test func(t *testing.T, version string)) {
	t.Parallel()
	for _, version := range harness.CtestVersions {
		t.Run(version, func(t *testing.T) { test(t, version) })
	}
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) write(name, content string) {
	p.Helper()
	harness.WriteFiles(p, p.dir, map[string]string{name: content})
}

func (p *project) command(args ...string) []string {
	return slices.Concat([]string{"gpushard", "ctest", "--ctest", p.ctest}, args)
}

// run runs gpushard in the build folder.
func (p *project) run(args ...string) harness.Result {
	p.Helper()
	return harness.Run(p, p.path("build"), p.env, p.command(args...)...)
}

// start starts gpushard in the build folder, with its output in the file "log".
func (p *project) start(args ...string) *exec.Cmd {
	p.Helper()
	log, err := os.Create(p.path("log"))
	if err != nil {
		p.Fatal(err)
	}
	defer log.Close()
	command := harness.Command(p, p.path("build"), p.env, p.command(args...)...)
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		p.Fatal(err)
	}
	p.Cleanup(func() { _ = command.Process.Kill() })
	return command
}

func (p *project) finish(command *exec.Cmd) harness.Result {
	p.Helper()
	return harness.Result{Code: harness.ExitCode(p, command.Wait()), Stdout: harness.ReadFile(p, p.path("log"))}
}

// awaitLog waits until the log of start matches.
func (p *project) awaitLog(pattern string) {
	p.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if log := harness.ReadFile(p, p.path("log")); regexp.MustCompile(pattern).MatchString(log) {
			return
		} else if time.Now().After(deadline) {
			p.Fatalf("the log never matched %q:\n%s", pattern, log)
		}
	}
}

// notes returns what the tests noted, in order, and forgets it.
func (p *project) notes() []string {
	p.Helper()
	defer func() { _ = os.Remove(p.path("build/notes")) }()
	return strings.Split(strings.TrimSpace(harness.ReadFile(p, p.path("build/notes"))), "\n")
}

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }

func (p *project) report() result.Run {
	p.Helper()
	run, err := report.Load(p.path("report"))
	if err != nil {
		p.Fatal(err)
	}
	return run
}

func (p *project) wantStatuses(want map[string]result.Status) {
	p.Helper()
	got := map[string]result.Status{}
	for _, test := range p.report().Tests {
		got[test.Name] = test.Status
	}
	p.same("statuses", want, got)
}

func (p *project) same(what string, want, got any) {
	p.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		p.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

var (
	verdictLine = regexp.MustCompile(`(?m)Test +(#\d+): (.*?) \.+[ *]*([A-Z][a-z]+(?: Run(?: \(Disabled\))?)?)`)
	totalsLine  = regexp.MustCompile(`(?m)^(\d+% tests passed|Test project ).*`)
)

// verdicts returns each test's number, name and verdict as ctest printed them, and its totals.
func verdicts(output string) (lines []string) {
	for _, match := range verdictLine.FindAllStringSubmatch(output, -1) {
		lines = append(lines, fmt.Sprint(match[1:]))
	}
	return append(sorted(lines), totalsLine.FindAllString(output, -1)...)
}

// wantAsPlain runs both ways in a folder. It compares the exit code and the verdicts, and checks the report against them.
func (p *project) wantAsPlain(dir string, args ...string) (ours harness.Result) {
	p.Helper()
	plain := harness.Run(p, p.path(dir), p.env, append([]string{p.ctest}, args...)...)
	ours = harness.Run(p, p.path(dir), p.env, p.command(args...)...).Want(p, plain.Code)
	p.same("verdicts", verdicts(plain.Stdout), verdicts(ours.Stdout))

	statuses := map[string]result.Status{
		"Passed": result.Passed, "Failed": result.Failed, "Not Run": result.Failed, "Exception": result.Crashed, "Subprocess": result.Crashed,
		"Timeout": result.TimedOut, "Skipped": result.Skipped, "Not Run (Disabled)": result.Skipped,
	}
	var want, got []string
	for _, match := range verdictLine.FindAllStringSubmatch(plain.Stdout, -1) {
		want = append(want, fmt.Sprint(match[2], ": ", statuses[match[3]]))
	}
	for _, test := range p.report().Tests {
		got = append(got, fmt.Sprint(strings.TrimSuffix(test.Name, " (2)"), ": ", test.Status))
	}
	if len(want) == 0 {
		p.Fatalf("plain ctest ran no test:\n%s%s", plain.Stdout, plain.Stderr)
	}
	p.same("the report", sorted(want), sorted(got))
	return ours
}
