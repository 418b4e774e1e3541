// Package bench tests `gpushard bench` with real processes on simulated GPUs.
package bench

import (
	"bufio"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/frontend/bench"
)

// project is a folder with programs that print a time and log each run.
type project struct {
	*testing.T
	dir string
	env environ.Env
}

func newProject(t *testing.T) project {
	t.Parallel()
	p := project{t, harness.Dir(t), harness.Env(t).With("GPUSHARD_SIMULATE", "2xgfx942")}
	harness.WriteFiles(t, p.dir, map[string]string{
		"takes":  "#!/bin/sh\necho \"$1@$GPUSHARD_LEASED_GPUS\" >> log\necho \"time: $*\"\n",
		"swings": "#!/bin/sh\necho >> count\ncase $(($(wc -l < count) % 5)) in 0|3) echo time: 600 ms;; *) echo time: 12 ms;; esac\n",
	})
	return p
}

func (p project) command(args ...string) []string {
	return slices.Concat([]string{"gpushard", "bench", "--report-dir=reports", `--metric=time: (\S+)`}, args)
}

func (p project) bench(args ...string) harness.Result {
	p.Helper()
	return harness.Run(p, p.dir, p.env, p.command(args...)...)
}

func (p project) read(name string) string { return harness.ReadFile(p, filepath.Join(p.dir, name)) }

func (p project) wantIn(name string, texts ...string) {
	p.Helper()
	for _, text := range texts {
		if content := p.read(name); !strings.Contains(content, text) {
			p.Errorf("%s lacks %q:\n%s", name, text, content)
		}
	}
}

func (p project) result() (outcome bench.Result) {
	p.Helper()
	if err := json.Unmarshal([]byte(p.read("reports/bench.json")), &outcome); err != nil {
		p.Fatal(err)
	}
	return outcome
}

func TestAgainstTakesTurnsOnOneGPU(t *testing.T) {
	p := newProject(t)
	p.bench("--against", "./takes 10 ms", "--", "./takes", "10200", "us").Want(t, 0, "pass: +2.0%", "confidence interval", "median 10.2 ms")
	want := "10@0 10200@0 " + strings.Repeat("10@0 10200@0 10200@0 10@0 ", 5)
	if got := strings.ReplaceAll(p.read("log"), "\n", " "); got != want {
		t.Errorf("the runs were %s, want %s", got, want)
	}
	p.wantIn("reports/shard-0.xml", `failures="0"`, "pass: +2.0%")
}

func TestRegressionIsInEveryReport(t *testing.T) {
	p := newProject(t)
	got := p.bench("--json", "--gpus=1", "--name=<b>\n# x", "--against", "T=0.01; ./takes $T s | cat", "--", "./takes", "11", "ms").Want(t, 1)
	outcome := p.result()
	if got.Stdout != p.read("reports/bench.json") || outcome.Verdict != bench.Regression || math.Abs(outcome.Change.Low-0.1) > 1e-9 {
		t.Errorf("it printed:\n%s", got.Stdout)
	}
	p.wantIn("reports/shard-1.xml", `failures="1"`, `message="regression: +10.0%`)
	p.wantIn("reports/bench.md", "**regression: +10.0%", "| against | 10 ms |", "\n    benchmark: <b> # x\n")
	p.wantIn("reports/summary.json", `"bench"`)
	harness.Run(t, p.dir, p.env, harness.Tool(t, "xmllint"), "--noout", "reports/shard-1.xml").Want(t, 0)
}

func TestTwoModesAreTooNoisy(t *testing.T) {
	p := newProject(t)
	p.bench("--max-runs=15", "--against=./swings", "./swings").Want(t, 3, "too noisy", "command has 2 modes: 12 ms (9 runs), 600 ms (6 runs)", "####")
	p.wantIn("reports/shard-0.xml", `failures="1"`, "too noisy")
	p.wantIn("reports/bench.md", "2 modes")
	p.bench("--max-runs=10", "--baseline=b.json", "--update", "./swings").Want(t, 3, "no baseline was recorded")
	if _, err := os.Stat(filepath.Join(p.dir, "b.json")); err == nil {
		t.Error("noise was kept as a baseline")
	}
}

func TestBaselinesAreKeptByHardware(t *testing.T) {
	p := newProject(t)
	run := func(args ...string) harness.Result {
		return p.bench(append([]string{"--baseline=perf/b.json", "--max-runs=5"}, args...)...)
	}
	const other = "--simulate=1xgfx90a"
	run("./takes", "10", "ms").Want(t, 2, "no baseline for simulated gfx942", "--update")
	run("--update", "./takes", "10", "ms").Want(t, 0, "baseline recorded")
	run(other, "./takes", "10", "ms").Want(t, 2, "no baseline for simulated gfx90a", "it has one for simulated gfx942")
	run(other, "--update", "./takes", "20", "ms").Want(t, 0)
	stored := p.read("perf/b.json")
	run(other, "./takes", "20", "ms").Want(t, 0, "pass")
	run("./takes", "20", "ms").Want(t, 1, "regression: +100.0%", `another command, "./takes 10 ms"`)
	run("./takes", "10").Want(t, 2, "no unit")
	run("--metric=", "./takes", "10", "ms").Want(t, 2, "wall time; record one")
	if _, err := os.Stat(filepath.Join(p.dir, "reports", "bench.json")); err == nil {
		t.Error("an earlier verdict is still in the report folder")
	}
	run("--update", "false").Want(t, 1, "exited with code 1")
	if p.read("perf/b.json") != stored {
		t.Error("the baseline changed with no successful --update")
	}
	run("--update", "./takes", "20", "ms").Want(t, 0)
	run("./takes", "20", "ms").Want(t, 0, "pass")
}

func TestWallTimeIsTheDefault(t *testing.T) {
	p := newProject(t)
	// The threshold is so wide that a busy machine cannot change the verdict.
	p.bench("--metric=", "--max-runs=5", "--warmup=0", "--threshold=1000000%", "--against=sleep 0.01",
		"sh", "-c", `printf %s "$1" > word; sleep 0.05`, "-", `it's $HOME; *`).Want(t, 0)
	if outcome := p.result(); outcome.Unit != "s" || outcome.Candidate.Min < 0.05 || outcome.Reference.Min < 0.01 {
		t.Errorf("got %s", outcome.Text())
	}
	p.wantIn("word", `it's $HOME; *`)
}

func TestRates(t *testing.T) {
	p := newProject(t)
	p.bench("--higher-is-better", "--against=./takes 100", "./takes", "90").Want(t, 1, "regression: -10.0%")
}

func TestWhatCannotBeMeasuredNeverPasses(t *testing.T) {
	p := newProject(t)
	for _, test := range []struct {
		code int
		want string
		args []string
	}{
		{1, "oops", []string{"sh", "-c", "echo time: 1 ms; echo oops >&2; exit 3"}},
		{1, "--against failed: exited with code 1", []string{"--against=false", "./takes", "1", "ms"}},
		{1, "SIGKILL", []string{"sh", "-c", "kill -9 $$"}},
		{1, "timed out", []string{"--timeout=0.2s", "sleep", "60"}},
		{2, "absent", []string{"./absent"}},
		{2, "something else", []string{"echo", "something else"}},
		{2, "positive number", []string{"./takes", "0", "ms"}},
		{2, "NaN", []string{"./takes", "NaN"}},
	} {
		p.bench(append([]string{"--gpus=0", "--against=./takes 1 ms"}, test.args...)...).Want(t, test.code, test.want)
		if outcome := p.result(); outcome.Verdict != bench.Errored || strings.Contains(p.read("reports/shard-0.xml"), `failures="0" errors="0"`) {
			t.Errorf("%v: the reports show no failure", test.args)
		}
	}
}

func TestBadInputRunsNothing(t *testing.T) {
	p := newProject(t)
	for flags, want := range map[string]string{
		"":                                 "nothing to compare with",
		"--against=x --baseline=y":         "give one",
		"--against=x --update":             "--update needs --baseline",
		"--against=x --threshold=5":        "% sign",
		"--against=x --max-runs=4":         "from 5",
		"--against=x --metric=(":           "--metric",
		"--against=x --count=0":            "needs a GPU",
		"--against=x --count=3":            "3 GPUs",
		"--against=x --report-dir=takes/x": "takes",
		"--baseline=takes --update":        "not a baseline file",
		"--baseline=reports/bench.json":    "would replace the baseline",
	} {
		p.bench(append(strings.Fields(flags), "./takes", "1")...).Want(t, 2, want)
	}
	p.bench("--against=x").Want(t, 2, "no command")
	if _, err := os.Stat(filepath.Join(p.dir, "log")); err == nil {
		t.Error("a command ran")
	}
}

func TestGPUIsExclusiveUntilInterrupted(t *testing.T) {
	p := newProject(t)
	p.env = p.env.With("GPUSHARD_GPUS", "0").With("GPUSHARD_JOBS_PER_GPU", "8")
	pipe := filepath.Join(p.dir, "started")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	started, err := os.OpenFile(pipe, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer started.Close()
	command := harness.Command(t, p.dir, p.env, p.command("--baseline=b.json", "--update", "sh", "-c", "echo > started; exec sleep 600")...)
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = command.Process.Kill() }()
	if _, err := bufio.NewReader(started).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	harness.Run(t, p.dir, p.env, "gpushard", "run", "--wait=0.2s", "--", "true").Want(t, 125)

	if err := command.Process.Signal(syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	if code := harness.ExitCode(t, command.Wait()); code != 130 || p.result().Verdict != bench.Errored {
		t.Errorf("exit code %d, and verdict %s", code, p.result().Verdict)
	}
	if _, err := os.Stat(filepath.Join(p.dir, "b.json")); err == nil {
		t.Error("half a series was kept as a baseline")
	}
	harness.Run(t, p.dir, p.env, "gpushard", "run", "--wait=60s", "--", "true").Want(t, 0)
}

func TestExampleWorkflow(t *testing.T) {
	p := newProject(t)
	harness.Run(t, harness.Root(t), p.env, harness.Tool(t, "actionlint"), "examples/github/bench.yml").Want(t, 0)
	_, metric, _ := strings.Cut(harness.ReadFile(t, filepath.Join(harness.Root(t), "examples/github/bench.yml")), "METRIC: '")
	metric, _, _ = strings.Cut(metric, "'")
	p.bench("--metric", metric, "--against=echo device time: 1.5 ms", "echo", "device time: 1500us").Want(t, 0, "+0.0%")
}

func TestADeviceFaultStartsTheSeriesAfresh(t *testing.T) {
	p := newProject(t)
	p.bench("--max-runs=5", "--against=./takes 1 ms", "sh", "-c", `if [ "$(wc -l <log)" = 4 ]; then
		echo "HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang"; kill -ABRT $$; fi; ./takes 1 ms`,
	).Want(t, 0, "retrying on another GPU")
	runs := strings.Fields(p.read("log"))
	// Each side has a warm-up and five runs.
	if again := runs[4:]; len(again) != 12 || slices.Contains(again, runs[0]) {
		t.Errorf("the runs were %v", runs)
	}
}

func TestASecretInTheCommandIsNotStored(t *testing.T) {
	p := newProject(t)
	p.env = p.env.With("MY_TOKEN", "correct-horse")
	p.bench("--against=./takes 5 correct-horse", "--", "./takes", "5", "correct-horse").Want(t, 0)
	p.wantIn("reports/bench.json", "./takes 5 ")
	harness.Run(t, p.dir, p.env, "grep", "-rl", "horse", "reports").Want(t, 1)
}
