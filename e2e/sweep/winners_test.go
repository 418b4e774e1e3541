package sweep_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/result"
)

func TestOnlyThisSweepsConfigurationsWin(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	args := []string{"--run", "echo t={t}", "--metric", `t=(\d+)`, "--best", "min", "--best-format", "{t}", "--grid"}
	w.want(lines(w.sweep(append(args, "t=1,5")...).Want(t, 0).Stdout), "1")
	w.want(lines(w.sweep(append(args, "t=5")...).Want(t, 0).Stdout), "5")
}

func TestAProblemWithNoWinnerFails(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	args := []string{"--grid", "code=0,2", "--run", "echo t=1; exit {code}", "--not-applicable", "2", "--metric", `t=(\d+)`, "--best", "min", "--by", "code"}
	w.sweep(args...).Want(t, 1, "no winner for code=2")
	if !strings.Contains(w.read("report/shard-none.xml"), "no winner for 1 problem") {
		t.Error("the report does not say why the sweep failed")
	}
}

func TestWinnersAreComparedAcrossUnits(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	args := []string{"--run", "echo rate={r}", "--metric", `rate=([\d.]+)`, "--best", "max", "--best-format", "{metric} {unit}", "--grid"}
	w.want(lines(w.sweep(append(args, "r=926.1 GFlops,1.82 TFLOPS")...).Want(t, 0).Stdout), "1.82 TFLOP/s")
	for _, grid := range []string{"r=1.82 TFLOPS,5 GB/s", "r=1.82 TFLOPS,5", "r=1.82 TFLOPS,5"} {
		w.sweep(append(args, grid)...).Want(t, 1, "cannot compare")
	}
}

// The rows are as the first release wrote them, which kept no unit but those of time.
func TestReleasedResultsResume(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", map[string]string{"results.tsv": "r\tstatus\tstage\tgpu\tarch\tseconds\tmetric\tunit\tmessage\trecipe\n" +
		"700\tpassed\trun\t0\tgfx942\t0.026\t700\t\t\tv1-e3b0c4-d57ae3-e3b0c4-8e7437-aa6acb\n" +
		"900\tpassed\trun\t0\tgfx942\t0.006\t900\t\t\tv1-e3b0c4-d57ae3-e3b0c4-8e7437-aa6acb\n"})
	args := []string{"--run", "echo {r} >>log; echo rate={r} GB/s", "--metric", `rate=(\S+)`, "--best", "max", "--best-format", "{r}", "--grid"}
	w.want(lines(w.sweep(append(args, "r=700,900,800", "--confirm", "true {r}")...).Want(t, 0, "taken to be in GB/s").Stdout), "900")
	w.want(w.lines("log"), "800")
	w.sweep(append(args, "r=700,900,1.2TB/s")...).Want(t, 1, "whose unit an earlier release did not keep")
}

func TestReleasedShardsKeepTheirConfigurations(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	w.sweep("--grid", "n=1,2,3,4,5,6,7,8,9", "--run", "true {n}", "--num-shards", "3", "--run-shard", "2").Want(t, 0)
	w.want(w.rows("n"), "5", "2", "6")
}

func TestCaseGroupsGiveNoNumber(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", map[string]string{
		"gpushard.toml": "[[workaround]]\nname='w'\nmatch='*'\ncases='Slow*'\nenv={X='1'}\nreason='r'\nexpires=2999-01-01\n",
	})
	w.sweep("--grid", "n=1", "--run", "echo t={n}", "--metric", `t=(\d+)`).Want(t, 1, "no group's number can stand for the whole")
	w.want(w.rows("n"))
}

func childrenOf(parent int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for word := range strings.FieldsSeq(string(text)) {
			pid, _ := strconv.Atoi(word)
			pids = append(append(pids, childrenOf(pid)...), pid)
		}
	}
	return pids
}

func TestASignalToEveryProcessLeavesNoRow(t *testing.T) {
	w := newWorkspace(t, "3xgfx942", nil)
	stopped := w.start("--grid", "code=0,1,2", "--run", `trap "exit {code}" TERM; sleep 600 & echo $$ >>ready; wait; exit {code}`)
	w.await("all are running", func() bool { return len(w.lines("ready")) == 3 })
	for _, pid := range append(childrenOf(stopped.Process.Pid), stopped.Process.Pid) {
		_ = syscall.Kill(pid, syscall.SIGTERM)
	}
	if code := harness.ExitCode(t, stopped.Wait()); code != 143 {
		t.Errorf("exit code %d", code)
	}
	w.want(w.rows("code"))
}

func TestARowFromJustBeforeSuchASignalIsNoResult(t *testing.T) {
	for target, want := range map[string][]string{"every process": nil, "the sweep alone": {"1"}} {
		t.Run(target, func(t *testing.T) {
			w := newWorkspace(t, "1xgfx942", nil)
			stopped := w.start("--grid", "n=1,2", "--jobs-per-gpu", "1", "--run", "test {n} = 1 || sleep 600")
			w.await("a row is written", func() bool { return strings.Contains(w.read("results.tsv"), "passed") })
			if pid := stopped.Process.Pid; want == nil {
				for _, child := range childrenOf(pid) {
					_ = syscall.Kill(child, syscall.SIGTERM)
				}
			}
			_ = stopped.Process.Signal(syscall.SIGTERM)
			_ = stopped.Wait()
			// On a busy host the signal may come too late to cast doubt on the row, but the report must agree with the file.
			rows, tests := w.rows("n"), w.report("report").Tests
			if passed := slices.ContainsFunc(tests, func(test result.Test) bool { return test.Status == result.Passed }); passed != (len(rows) == 1) {
				t.Errorf("the rows are %v, and the report has %+v", rows, tests)
			}
			if want != nil {
				w.want(rows, want...)
			}
		})
	}
}

func TestBadTuningFlagsRunNothing(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	for want, args := range map[string][]string{
		"needs the groups candidate and value": {"--results", `(\S+) (\S+)`},
		"leave out --metric":                   {"--results", resultLines, "--metric", "x"},
		"check the winner with --confirm":      {"--results", resultLines, "--verify", "true"},
		"need --best":                          {"--confirm", "true"},
		"give one --metric":                    {"--metric", "a", "--metric", "b"},
		"uses {candidate}":                     {"--candidates", "seq 2"},
		"cannot use {candidate}":               {"--candidates", "seq {candidate}"},
		`"x" is not a plain integer`:           {"--candidates", "echo x", "--compile", "echo $(({candidate} + 1))"},
		`a column is named "candidate"`:        {"--results", resultLines, "--grid", "candidate=1"},
		"unknown placeholder {metrik}":         {"--metric", "x", "--best", "min", "--best-format", "{metrik}"},
	} {
		w.sweep(append(args, "--grid", "n=1", "--run", "echo {n} >ran")...).Want(t, 2, want)
	}
	if w.read("ran") != "" {
		t.Error("a command ran")
	}
}
