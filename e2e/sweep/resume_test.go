package sweep_test

import (
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gpushard/e2e/harness"
)

// hangAtFour runs three configurations, and then hangs in the next two unless the file "go" exists.
var hangAtFour = []string{
	"--grid", "n=1,2,3,4,5,6", "--run",
	`if test {n} -ge 4 -a ! -e go; then sleep 600 & echo $! >>pids; wait; fi; echo {n} >>log`,
}

func TestResumesAfterASignal(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			w := newWorkspace(t, "2xgfx942", nil)
			first := w.start(hangAtFour...)
			w.await("three rows are done", func() bool { return len(w.lines("pids")) == 2 && len(w.lines("results.tsv")) == 4 })
			w.sweep(append(hangAtFour, "--report-dir", "second")...).Want(t, 2, "another sweep is writing")

			if err := first.Process.Signal(signal); err != nil {
				t.Fatal(err)
			}
			if code := harness.ExitCode(t, first.Wait()); code != 128+int(signal) {
				t.Errorf("exit code %d", code)
			}
			for _, line := range w.lines("pids") {
				pid, _ := strconv.Atoi(line)
				w.await("the commands are gone", func() bool { return syscall.Kill(pid, 0) != nil })
			}
			if signal != syscall.SIGKILL && !w.report("report").Interrupted {
				t.Error("the report is not marked as interrupted")
			}

			finished := w.read("results.tsv")
			w.write("results.tsv", finished+"4\tpassed\trun\t0\tgfx9")
			w.write("go", "")
			w.sweep(hangAtFour...).Want(t, 0, "unfinished last row", "6 passed (3 cached)")
			w.want(w.lines("log"), "1", "2", "3", "4", "5", "6")
			w.want(w.rows("n"), "1", "2", "3", "4", "5", "6")
			if !strings.HasPrefix(w.read("results.tsv"), finished) {
				t.Error("finished rows were changed")
			}
			for _, test := range w.report("report").Tests {
				earlier := test.Name <= "n=3"
				if test.Cached != earlier || strings.Contains(w.read("report/shard-none.xml"), `"`+test.Name+`"`) != earlier {
					t.Errorf("%s is credited to the wrong run", test.Name)
				}
			}
		})
	}
}

func TestRetryFailedReplacesTheRow(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	args := []string{"--grid", "n=0,1,77", "--not-applicable", "77", "--run", "echo {n} >>log; test -e fixed || exit {n}"}
	w.sweep(args...).Want(t, 1)
	w.write("fixed", "")
	w.sweep(args...).Want(t, 1, "--retry-failed")
	w.sweep(append(args, "--retry-failed")...).Want(t, 0)
	w.want(w.lines("log"), "0", "1", "77", "1")
	w.want(w.rows("n", "status"), "0 passed", "1 passed", "77 not_applicable")
}

func TestAKilledRetryLosesAndRepeatsNothing(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	args := []string{"--grid", "n=1,2", "--run", "test -e fixed && { test {n} = 1 || sleep 600; }"}
	w.sweep(args...).Want(t, 1)
	w.write("fixed", "")
	retry := w.start(append(args, "--retry-failed")...)
	w.await("one retry is done", func() bool { return strings.Contains(w.read("results.tsv"), "passed") })
	_ = retry.Process.Kill()
	_ = retry.Wait()
	w.sweep(args...).Want(t, 1)
	w.want(w.rows("n", "status"), "1 passed", "2 failed")
}

func TestChangesAreNoticed(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	w.sweep("--grid", "a=1", "--grid", "b=x", "--run", "echo old {a} >>log").Want(t, 0)
	before := w.read("results.tsv")
	for want, args := range map[string][]string{
		"the --run command changed":    {"--grid", "b=x", "--run", "true"},
		"the --verify command changed": {"--grid", "b=x", "--verify", "true"},
		"the GPU architecture changed": {"--grid", "b=x", "--simulate", "1xgfx90a"},
		"its columns are":              {"--grid", "c=x"},
	} {
		w.sweep(append([]string{"--grid", "a=1", "--run", "echo old {a} >>log"}, args...)...).Want(t, 2, want)
		if w.read("results.tsv") != before {
			t.Fatalf("%v changed the file", args)
		}
	}
	// More GPUs of the same kind, and columns in another order, are no change.
	grid := []string{"--simulate", "2xgfx942", "--grid", "b=x", "--grid"}
	w.sweep(append(grid, "a=1,2", "--run", "echo old {a} >>log")...).Want(t, 0)
	w.sweep(append(grid, "a=1,2,3", "--run", "echo new {a} >>log", "--if-changed", "keep")...).Want(t, 0)
	w.want(w.lines("log"), "old 1", "old 2", "new 3")
	w.sweep(append(grid, "a=1,2,3", "--run", "echo new {a} >>log", "--if-changed", "rerun")...).Want(t, 0)
	w.want(w.lines("log"), "old 1", "old 2", "new 3", "new 1", "new 2")
	w.want(w.rows("a", "b"), "1 x", "2 x", "3 x")
}

func TestOnlyARerunRemovesARow(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	args := []string{"--grid", "n=1,2", "--run", "true {n}"}
	w.sweep(args...).Want(t, 0)
	w.sweep(append(args, "--canonicalize", "sed s/.*/same/")...).Want(t, 0, "1 repeat")
	w.want(w.rows("n"), "1", "2")

	w.sweep(append(args, "--simulate", "1xgfx90a", "--out", "other.tsv")...).Want(t, 0)
	_, others, _ := strings.Cut(w.read("other.tsv"), "\n")
	w.write("results.tsv", w.read("results.tsv")+others)
	w.sweep(append(args, "--if-changed", "keep")...).Want(t, 0)
	w.want(w.rows("n", "arch"), "1 gfx942", "2 gfx942", "1 gfx90a", "2 gfx90a")
}

func TestRowsNeverGoToAFileThatWasReplaced(t *testing.T) {
	for how, edit := range map[string]string{"saved by rename": "sed -i s/x/x/ results.tsv", "emptied": ": >results.tsv"} {
		t.Run(how, func(t *testing.T) {
			w := newWorkspace(t, "1xgfx942", nil)
			args := []string{"--grid", "n=1,2,3", "--run", "test -e edited || { touch edited; " + edit + "; }; true {n}"}
			w.sweep(args...).Want(t, 1, "while the sweep ran")
			w.sweep(args...).Want(t, 0)
			w.want(w.rows("n"), "1", "2", "3")
		})
	}
}
