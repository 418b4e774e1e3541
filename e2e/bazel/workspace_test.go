// Package bazel_test drives real Bazel, with its sandbox on, through the built gpushard.
package bazel_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// workspace is examples/bazel plus the packages of testdata, with a Bazel server of its own.
type workspace struct {
	root, dir, bazel string
	// meet is a folder that sandboxed tests share, and reports is where runs report.
	meet, reports string
	env           environ.Env
	// host is nil for this machine, where the GPUs are simulated.
	host *amdhost.Host
}

func newWorkspace(t *testing.T, version string, host *amdhost.Host) *workspace {
	t.Helper()
	root := harness.Dir(t)
	w := &workspace{
		root: root, dir: filepath.Join(root, "work space"), bazel: harness.Bazel(t, version),
		meet: filepath.Join(root, "meet"), reports: filepath.Join(root, "reports"), host: host,
	}
	if version == harness.Bazel6 {
		w.dir = filepath.Join(root, "workspace") // 6 refuses a space
	}
	w.env = harness.Env(t).With("GPUSHARD_REPORT_DIR", w.reports).With("HOME", root)
	w.env = w.env.With("PATH", filepath.Dir(w.bazel)+":"+w.env.Get("PATH"))
	if host == nil {
		w.env = w.env.With("GPUSHARD_SIMULATE", "2xgfx942")
	}
	copyTree(t, w.dir, filepath.Join(harness.Root(t), "examples", "bazel"))
	copyTree(t, w.dir, filepath.Join("testdata", "workspace"))
	harness.WriteFiles(t, root, map[string]string{
		"meet/.keep": "",
		"empty.toml": "",
		".bazelrc": fmt.Sprintf(`startup --output_base=%[1]s/out --max_idle_secs=300 --host_jvm_args=-XX:TieredStopAtLevel=1
build --spawn_strategy=linux-sandbox --incompatible_strict_action_env --sandbox_writable_path=%[2]s
test --test_env=MEET=%[2]s --test_output=all --test_timeout=120
`, root, w.meet),
	})
	t.Cleanup(func() { w.run(t, w.bazel, "shutdown") })
	return w
}

// copyTree leaves out links, which a run of the example in the checkout leaves behind.
func copyTree(t *testing.T, to, from string) {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(from, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasSuffix(path, ".lock") {
			files[strings.TrimPrefix(path, from)] = harness.ReadFile(t, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	harness.WriteFiles(t, to, files)
}

// with returns the same workspace and server with a variable set.
func (w *workspace) with(name, value string) *workspace {
	changed := *w
	changed.env = w.env.With(name, value)
	return &changed
}

// plain drops the example's settings.
func (w *workspace) plain() *workspace {
	return w.with("GPUSHARD_SETTINGS", filepath.Join(w.root, "empty.toml"))
}

// write puts a file in the workspace for the length of a test.
func (w *workspace) write(t *testing.T, name, content string) {
	t.Helper()
	harness.WriteFiles(t, w.dir, map[string]string{name: content})
	t.Cleanup(func() { _ = os.Remove(filepath.Join(w.dir, name)) })
}

func (w *workspace) run(t *testing.T, argv ...string) harness.Result {
	t.Helper()
	if w.host != nil {
		return w.host.Run(t, w.dir, w.env, argv...)
	}
	return harness.Run(t, w.dir, w.env, argv...)
}

// gpushard runs `gpushard bazel` with the words of line, and then with words that may hold spaces.
func (w *workspace) gpushard(t *testing.T, line string, words ...string) harness.Result {
	t.Helper()
	return w.run(t, slices.Concat([]string{"gpushard", "bazel"}, strings.Fields(line), words)...)
}

func (w *workspace) report(t *testing.T) result.Run {
	t.Helper()
	run, err := report.Load(w.reports)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func (w *workspace) record(t *testing.T, name string) result.Test {
	t.Helper()
	tests := w.report(t).Tests
	at := slices.IndexFunc(tests, func(test result.Test) bool { return test.Name == name })
	if at < 0 {
		t.Fatalf("%s is not among %+v", name, tests)
	}
	return tests[at]
}

func (w *workspace) wantCached(t *testing.T, name string, want bool) {
	t.Helper()
	if test := w.record(t, name); test.Cached != want {
		t.Fatalf("cached is %t, want %t: %+v", test.Cached, want, test)
	}
}

func (w *workspace) wantStatuses(t *testing.T, want map[string]result.Status) {
	t.Helper()
	got := map[string]result.Status{}
	for _, test := range w.report(t).Tests {
		got[test.Name] = test.Status
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
}

// wantInShard checks that the test is in the shard file of that GPU, or "none", and in no other.
func (w *workspace) wantInShard(t *testing.T, name string, gpu any) string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(w.reports, "shard-*.xml"))
	files = slices.DeleteFunc(files, func(file string) bool { return !strings.Contains(harness.ReadFile(t, file), `"`+name+`"`) })
	if want := filepath.Join(w.reports, fmt.Sprintf("shard-%v.xml", gpu)); !slices.Equal(files, []string{want}) {
		t.Fatalf("%s is in %q, want only %s", name, files, want)
	}
	return harness.ReadFile(t, files[0])
}

func (w *workspace) log(t *testing.T, path string) string {
	t.Helper()
	return harness.ReadFile(t, filepath.Join(w.dir, "bazel-testlogs", path, "test.log"))
}

// mostAtOnce counts the attempts that overlap between the given start and their end.
func mostAtOnce(t *testing.T, tests []result.Test, start func(result.Attempt) time.Time) (most int) {
	t.Helper()
	for _, test := range tests {
		if len(test.Last().GPUs) == 0 {
			t.Fatalf("credited to no GPU: %+v", test)
		}
		moment, count := start(test.Last()), 0
		for _, other := range tests {
			if !start(other.Last()).After(moment) && other.Last().End.After(moment) {
				count++
			}
		}
		most = max(most, count)
	}
	return most
}

func queued(a result.Attempt) time.Time { return a.Queued }

func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// started is a gpushard in the background, which the test's end stops.
type started struct {
	*exec.Cmd
	output string
}

func (w *workspace) start(t *testing.T, line string) started {
	t.Helper()
	output, err := os.CreateTemp(w.root, "output")
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	argv := append([]string{"gpushard"}, strings.Fields(line)...)
	if w.host != nil {
		argv = w.host.Argv(w.dir, argv...)
	}
	command := harness.Command(t, w.dir, w.env, argv...)
	command.Stdout, command.Stderr = output, output
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if command.ProcessState == nil {
			_ = command.Process.Signal(syscall.SIGTERM)
			_ = command.Wait()
		}
	})
	return started{command, output.Name()}
}

func (s started) wait(t *testing.T) harness.Result {
	t.Helper()
	code := harness.ExitCode(t, s.Wait())
	return harness.Result{Code: code, Stderr: harness.ReadFile(t, s.output)}
}

func (w *workspace) awaitFile(t *testing.T, name string) {
	t.Helper()
	await(t, name, func() bool {
		_, err := os.Stat(filepath.Join(w.meet, name))
		return err == nil
	})
}
func began(a result.Attempt) time.Time { return a.Start }
