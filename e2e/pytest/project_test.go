// Package pytest_test runs the built gpushard over real pytest and its plugins, on simulated GPUs.
package pytest_test

import (
	"encoding/xml"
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

// prelude starts every Python file of a project. note adds a line to the file "notes".
const prelude = `import os, signal, sys, time, unittest, pytest
TOP = os.path.dirname(os.path.abspath(__file__))
def gpus(): return [g for g in os.environ.get("ROCR_VISIBLE_DEVICES", "0,1").split(",") if g]
def note(*words):
    with open(TOP + "/notes", "a") as notes: notes.write(" ".join(map(str, words)) + "\n")
def touch(name): open(f"{TOP}/{name}", "a").close()
def exists(name): return os.path.exists(f"{TOP}/{name}")
def wait(name):
    while not exists(name): time.sleep(0.01)
`

// project is a suite in a folder of its own, with two simulated GPUs that have one worker each.
type project struct {
	*testing.T
	dir string
	env environ.Env
}

func newProject(t *testing.T, version int, files map[string]string) *project {
	t.Helper()
	t.Parallel()
	p := &project{T: t, dir: harness.Dir(t)}
	p.env = harness.PytestEnv(t, version).
		With("GPUSHARD_SIMULATE", "2xgfx942").
		With("GPUSHARD_JOBS_PER_GPU", "1").
		With("GPUSHARD_REPORT_DIR", p.path("report"))
	p.write("pytest.ini", "[pytest]\n")
	for name, content := range files {
		p.write(name, content)
	}
	return p
}

func forEachPytest(t *testing.T, versions []int, test func(t *testing.T, version int)) {
	t.Parallel()
	for _, version := range versions {
		t.Run(fmt.Sprint(version), func(t *testing.T) { test(t, version) })
	}
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) write(name, content string) {
	p.Helper()
	if strings.HasSuffix(name, ".py") {
		content = prelude + content
	}
	harness.WriteFiles(p, p.dir, map[string]string{name: content})
}

func (p *project) copyIn(folder string) {
	p.Helper()
	if err := os.CopyFS(p.dir, os.DirFS(filepath.Join("testdata", folder))); err != nil {
		p.Fatal(err)
	}
}

func (p *project) run(args ...string) harness.Result {
	p.Helper()
	return harness.Run(p, p.dir, p.env, append([]string{"gpushard", "pytest"}, args...)...)
}

// plain runs pytest without gpushard.
func (p *project) plain(args ...string) harness.Result {
	p.Helper()
	return harness.Run(p, p.dir, p.env, append([]string{"env", "pytest"}, args...)...)
}

// start starts a command whose output goes to the file "log".
func (p *project) start(argv ...string) *exec.Cmd {
	p.Helper()
	log, err := os.OpenFile(p.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		p.Fatal(err)
	}
	defer log.Close()
	command := harness.Command(p, p.dir, p.env, argv...)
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

// await waits until a file holds the text.
func (p *project) await(name, text string) {
	p.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if data, err := os.ReadFile(p.path(name)); err == nil && strings.Contains(string(data), text) {
			return
		} else if time.Now().After(deadline) {
			log, _ := os.ReadFile(p.path("log"))
			p.Fatalf("%s never had %q; the log:\n%s", name, text, log)
		}
	}
}

// notes returns what the items noted, in order, and forgets it.
func (p *project) notes() []string {
	p.Helper()
	defer func() { _ = os.Remove(p.path("notes")) }()
	return strings.Split(strings.TrimSpace(harness.ReadFile(p, p.path("notes"))), "\n")
}

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }

// tests returns the report's tests by their names, without the file.
func (p *project) tests() map[string]result.Test {
	p.Helper()
	run, err := report.Load(p.path("report"))
	if err != nil {
		p.Fatal(err)
	}
	tests := map[string]result.Test{}
	for _, test := range run.Tests {
		_, name, _ := strings.Cut(test.Name, "::")
		if name == "" {
			name = test.Name
		}
		tests[name] = test
	}
	return tests
}

func (p *project) wantStatuses(want map[string]result.Status) {
	p.Helper()
	got := map[string]result.Status{}
	for name, test := range p.tests() {
		got[name] = test.Status
	}
	p.same("statuses", want, got)
}

func (p *project) same(what string, want, got any) {
	p.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		p.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// verdicts lists the cases of pytest's own JUnit file, each with its outcomes and properties.
func (p *project) verdicts(name string) (cases []string) {
	p.Helper()
	type property struct {
		Name  string `xml:"name,attr"`
		Value string `xml:"value,attr"`
	}
	var file struct {
		Properties []property `xml:"testsuite>properties>property"`
		Cases      []struct {
			Class      string     `xml:"classname,attr"`
			Name       string     `xml:"name,attr"`
			Properties []property `xml:"properties>property"`
			Outcomes   []struct {
				XMLName xml.Name
				Message string `xml:"message,attr"`
			} `xml:",any"`
		} `xml:"testsuite>testcase"`
	}
	if err := xml.Unmarshal([]byte(harness.ReadFile(p, p.path(name))), &file); err != nil {
		p.Fatal(err)
	}
	for _, c := range file.Cases {
		cases = append(cases, address.ReplaceAllString(fmt.Sprint(c), ""))
	}
	return append(sorted(cases), fmt.Sprint(file.Properties))
}

var (
	address = regexp.MustCompile(`0x[0-9a-f]+`)
	totals  = regexp.MustCompile(`(?m)^=* ?(\d+ (?:passed|failed|skipped|error).*) in [\d.]+s`)
)

// wantAsPlain runs both ways, and compares the exit code, pytest's last line and every case's verdict.
func (p *project) wantAsPlain(args ...string) (plain, ours harness.Result) {
	p.Helper()
	plain = p.plain(append([]string{"--junitxml=plain.xml"}, args...)...)
	ours = p.run(append([]string{"--junitxml=ours.xml"}, args...)...).Want(p, plain.Code)
	p.same("verdicts", p.verdicts("plain.xml"), p.verdicts("ours.xml"))
	want, got := totals.FindStringSubmatch(plain.Stdout), totals.FindStringSubmatch(ours.Stdout)
	if want == nil || got == nil || want[1] != got[1] {
		p.Errorf("totals differ\nplain:\n%s\nours:\n%s%s", plain.Stdout, ours.Stdout, ours.Stderr)
	}
	return plain, ours
}
