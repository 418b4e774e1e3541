package sweep_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

const resultLines = `^(?P<candidate>\S+)\t(?P<value>\S+)$`

func lines(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

func TestCandidatesAreListedForEachProblem(t *testing.T) {
	w := newWorkspace(t, "2xgfx942", map[string]string{"problems": "-m 1\n-m 2\n-m 3\n", "1": "5\n\n3\n3\n", "2": "# quick\n7\n=9\n"})
	args := []string{
		"--configs", "problems", "--candidates", `set -- {...}; echo "[$GPUSHARD_LEASED_GPUS]" >&2; cat $2`,
		"--run", "echo {} {candidate} >>log; echo t={candidate} | tr -s =", "--metric", `t=(\d+)`,
		"--best", "max", "--best-format", `{arch}\t{cus}\t{chiplets}\t{}\t{candidate}\t{metric} {{x}}`,
	}
	tuned := w.sweep(args...).Want(t, 1, "-m 3: --candidates: exited with code 1", "no winner for -m 3")
	w.want(lines(tuned.Stdout), "gfx942\t304\t8\t-m 1\t5\t5 {x}", "gfx942\t304\t8\t-m 2\t=9\t9 {x}")
	w.want(w.rows("config", "candidate"), "'-m 1 5", "'-m 1 3", "'-m 2 7", "'-m 2 '=9")

	w.write("1", "3\n")
	w.write("3", "1\n")
	tuned = w.sweep(append(args, "--best-format", "{}:{candidate}")...).Want(t, 0)
	w.want(lines(tuned.Stdout), "-m 1:3", "-m 2:=9", "-m 3:1")
	w.want(w.lines("log"), "-m 1 5", "-m 1 3", "-m 2 7", "-m 2 =9", "-m 3 1")
}

func TestCanonicalizeKeepsApartWhatItIsNotGiven(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	args := []string{"--grid", "p=a,A", "--candidates", `printf 'x\nX\n'`, "--run", "true {candidate}", "--canonicalize"}
	w.sweep(append(args, "echo {p} | tr A-Z a-z")...).Want(t, 0)
	w.want(w.rows("p", "candidate"), "a x", "a X")
	w.write("results.tsv", "")
	w.sweep(append(args, "echo {candidate} | tr A-Z a-z")...).Want(t, 0)
	w.want(w.rows("p", "candidate"), "a x", "A x")
}

func TestADryRunListsTheCandidates(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	w.sweep("--dry-run", "--grid", "p=a", "--candidates", "seq 2", "--run", "echo {candidate} >results.tsv").Want(t, 0, "candidate=1 p=a", "candidate=2 p=a")
	if _, err := os.Stat(filepath.Join(w.dir, "results.tsv")); err == nil {
		t.Error("it ran, or made the results file")
	}
}

func TestAShardHasWholeProblems(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	var winners []string
	for _, shard := range []string{"1", "2"} {
		tuned := w.sweep("--grid", "m=a,b,c", "--candidates", "seq 5 5 20", "--run", "echo t={candidate}", "--metric", `t=(\d+)`, "--best", "min",
			"--confirm", "true {candidate}", "--best-format", "{m}{candidate}", "--num-shards", "2", "--run-shard", shard, "--out", shard+".tsv", "--report-dir", shard)
		winners = append(winners, lines(tuned.Want(t, 0).Stdout)...)
	}
	w.want(winners, "a5", "b5", "c5")
	harness.Run(t, w.dir, w.env, "gpushard", "report", "--merge", "1", "2").Want(t, 0)
}

func TestEachResultOfADriverIsARow(t *testing.T) {
	w := newWorkspace(t, "2xgfx942", map[string]string{"driver": `#!/bin/sh
echo $1 >>log
printf 'a\t900us\nb\tN/A\nc\t1'; echo warning >&2; printf '.2ms\n'
if [ $1 = dies ] && [ ! -e mended ]; then printf 'd\t5'; ulimit -c 0; kill -SEGV $$; fi
printf 'd\t500us'
`})
	args := []string{"--grid", "p=ok,dies", "--run", "./driver {p}", "--results", resultLines, "--best", "min", "--best-format", "{p} {candidate}"}
	whole := []string{"ok a passed 900", "ok b not_applicable", "ok c passed 1.2", "ok d passed 500"}
	for range 2 {
		w.want(lines(w.sweep(args...).Want(t, 1, "p=dies is incomplete").Stdout), "ok d", "dies a")
		w.want(w.rows("p", "candidate", "status", "metric"), append(whole, "dies a passed 900", "dies b not_applicable", "dies c passed 1.2", "dies  crashed")...)
	}
	w.sweep(append(args, "--json")...).Want(t, 1, `"incomplete": true`)
	w.write("mended", "")
	w.want(lines(w.sweep(append(args, "--retry-failed")...).Want(t, 0).Stdout), "ok d", "dies d")
	w.want(w.lines("log"), "ok", "dies", "dies")

	// A kill in the middle of writing leaves some of a driver's rows, and the best may be among the others.
	text := w.lines("results.tsv")
	w.write("results.tsv", strings.Join(text[:len(text)-1], "\n")+"\n")
	w.want(lines(w.sweep(args...).Want(t, 0).Stdout), "ok d", "dies d")
	w.want(w.lines("log"), "ok", "dies", "dies", "dies")
	if len(w.rows("p")) != 8 {
		t.Errorf("the rows are %q", w.rows("p", "candidate"))
	}
}

func TestADriverMustPrintUsableResults(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	w.sweep("--grid", "says=nothing,a\t12q,a\tnan,a\tN/A", "--run", "echo {says}", "--results", resultLines, "--best", "min").
		Want(t, 1, "no line of the output matches --results", "not a known unit", "not a finite number", "no winner for 4 problems")
	w.sweep("--grid", "says=FAILED", "--run", `printf 'a\t1\nb\t%s\n' {says}`, "--results", resultLines, "--best", "min", "--out", "words.tsv").
		Want(t, 1, `"FAILED"`)
}

func TestADriverThatDiesInAPipelineIsIncomplete(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	args := []string{"--grid", "code=3", "--run", `(printf 'a\t900\nb\t1'; exit {code}) | tee log`, "--best", "min"}
	tuned := w.sweep(append(args, "--results", resultLines, "--best-format", "{candidate}")...).Want(t, 1, "code=3 is incomplete")
	w.want(lines(tuned.Stdout), "a")
	w.sweep(append(args, "--metric", `a\t(\d+)`, "--out", "plain.tsv")...).Want(t, 0)
}

func TestANegativeNumberDoesNotWinUnnoticed(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	args := []string{"--grid", "p=x", "--best", "min", "--best-format", "{candidate}"}
	tuned := w.sweep(append(args, "--run", `printf 'a\t-1\nb\t7\n'`, "--results", resultLines)...).Want(t, 1, "a negative number")
	w.want(lines(tuned.Stdout), "b")
	tuned = w.sweep(append(args, "--candidates", "seq -1 8 7", "--run", "echo t={candidate}", "--metric", `t=(\S+)`, "--out", "listed.tsv")...)
	w.want(lines(tuned.Want(t, 1, "a negative number").Stdout), "7")
	w.sweep("--grid", "t=-1,7", "--run", "echo t={t}", "--metric", `t=(\S+)`, "--best", "min", "--out", "plain.tsv").Want(t, 0, "won with -1")
}

func TestSlowCandidatesAreATimeout(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	w.sweep("--grid", "p=x", "--candidates", "sleep 600", "--compile-timeout", "100ms", "--run", "true {candidate}").Want(t, 1, "timed out after 100ms")
	w.want([]string{string(w.report("report").Tests[0].Status)}, "timed_out")
}

func TestConfirmFallsBackToTheNextBest(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	args := []string{
		"--grid", "t=10,20,30,40", "--compile", "echo {t} >{dir}/kernel", "--run", "echo {t} >>runs; echo t={t}", "--metric", `t=(\d+)`,
		"--best", "min", "--best-format", "{t}", "--confirm",
	}
	const check = "echo {t}@$GPUSHARD_LEASED_GPUS >>log; test $(cat {dir}/kernel) -ge 30"
	for range 2 {
		w.want(lines(w.sweep(append(args, check)...).Want(t, 1, "confirm").Stdout), "30")
		w.want(w.lines("log"), "10@0", "20@0", "30@0")
		w.want(w.rows("t", "status", "stage"), "10 failed confirm", "20 failed confirm", "30 passed confirm", "40 passed run")
	}
	w.sweep(append(args, "./absent {t}")...).Want(t, 1, "--confirm exited with code 127")
	w.want(lines(w.sweep(append(args, "true {t}")...).Want(t, 0).Stdout), "10")
	if none := w.sweep(append(args, "false {t}")...).Want(t, 1, "no winner"); none.Stdout != "" {
		t.Errorf("it printed %q", none.Stdout)
	}
	w.want(w.lines("runs"), "10", "20", "30", "40")
}

// lucky times each candidate that it is given. The slower one has luck in its first run.
const lucky = `#!/bin/sh
for candidate; do
	echo $candidate@$GPUSHARD_LEASED_GPUS >>log
	case $candidate in
	lucky) if [ -e seen ]; then t=104; else t=96; fi; touch seen ;;
	best) t=100 ;;
	far) t=150 ;;
	esac
	printf '%s\t%s\n' $candidate $t
done
`

func TestCloseWinnersAreTimedAgain(t *testing.T) {
	for name, test := range map[string]struct {
		args     []string
		runs     int
		lastRuns string
	}{
		"candidates":        {[]string{"--candidates", "printf '%s\n' lucky best far", "--run", "./lucky {candidate}", "--metric", `\t(\d+)`}, 13, "best lucky lucky best"},
		"a whole driver":    {[]string{"--run", "./lucky lucky best far", "--results", resultLines}, 18, "far lucky best far"},
		"a driver's choice": {[]string{"--run", "c={candidate}; ./lucky ${c:-lucky best far}", "--results", resultLines}, 13, "best lucky lucky best"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t, "2xgfx942", map[string]string{"lucky": lucky})
			args := append(test.args, "--grid", "p=1", "--best", "min", "--confirm", "echo {candidate} >>confirmed", "--best-format", "{candidate} {metric}")
			for range 2 {
				w.want(lines(w.sweep(args...).Want(t, 0).Stdout), "best 100")
			}
			w.want(w.lines("confirmed"), "best")
			w.want(w.rows("candidate", "stage", "metric"), "lucky retime 104", "best confirm 100", "far run 150")
			log := w.lines("log")
			gpu := log[len(log)-1][strings.Index(log[len(log)-1], "@"):]
			again := strings.ReplaceAll(strings.Join(log[3:], " "), gpu, "")
			if len(log) != test.runs || !strings.HasSuffix(again, test.lastRuns) || strings.Contains(again, "@") {
				t.Errorf("the runs were %v", log)
			}
		})
	}
}

func TestNoiseDoesNotPickUnnoticedWithoutConfirm(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", map[string]string{"lucky": lucky})
	tune := func(args ...string) harness.Result {
		w.write("results.tsv", "")
		_ = os.Remove(filepath.Join(w.dir, "seen"))
		return w.sweep(append(args, "--grid", "p=1", "--best", "min", "--best-format", "won: {candidate}")...)
	}
	tune("--candidates", "printf '%s\n' lucky best", "--run", "./lucky {candidate}", "--metric", `\t(\d+)`).Want(t, 0, "won: best")
	tune("--run", "./lucky lucky best", "--results", resultLines).Want(t, 0, "won: lucky", "noise may have picked 1 winner")
}

func TestOneHeatTimesAllOfADriversCloseCandidates(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	w.sweep("--grid", "p=1", "--run", `echo {p} >>log; for c in $(seq 12); do printf '%s\t%s\n' $c $((100 + $(wc -l <log))); done`,
		"--results", resultLines, "--best", "min", "--retime", "1").Want(t, 0)
	w.want(w.lines("log"), "1", "1")
}

func TestAContenderThatFailsWhenTimedAgainCannotWin(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	tuned := w.sweep("--grid", "t=100,101,102", "--run", "test {t} != 100 -o ! -e seen && touch seen && echo t={t}", "--metric", `t=(\d+)`,
		"--best", "min", "--retime", "2", "--best-format", "{t}").Want(t, 1)
	w.want(lines(tuned.Stdout), "101")
	w.want(w.rows("t", "status", "stage"), "100 failed retime", "101 passed retime", "102 passed retime")
}

func TestADriversOneFailureWhenTimingAgainCounts(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	tuned := w.sweep("--grid", "p=1", "--run", `echo {p} >>log; a=100; [ $(wc -l <log) != 3 ] || a=FAILED; printf 'a\t%s\nb\t105\n' $a`,
		"--results", resultLines, "--best", "min", "--retime", "3", "--best-format", "{candidate}").Want(t, 1, `"FAILED"`)
	w.want(lines(tuned.Stdout), "b")
	w.want(w.rows("candidate", "status", "stage"), "a failed retime", "b passed retime")
}

func TestTuningResumesAfterAKillInEachPhase(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", map[string]string{"step": "#!/bin/sh\necho $1 >>log\n[ $(wc -l <log) != $(cat hang) ] || exec sleep 600\necho t=$1\n"})
	args := []string{
		"--grid", "p=1", "--candidates", "seq 100 101", "--run", "./step {candidate}", "--metric", `t=(\d+)`, "--best", "min",
		"--retime", "1", "--confirm", "./step check-{candidate}", "--best-format", "{candidate}",
	}
	for hang, rows := range []int{2: 1, 4: 2, 7: 4} {
		if rows == 0 {
			continue
		}
		w.write("hang", string(rune('0'+hang)))
		killed := w.start(args...)
		w.await("it hangs", func() bool { return len(w.lines("log")) == hang && len(w.lines("results.tsv")) == 1+rows })
		_ = killed.Process.Kill()
		_ = killed.Wait()
	}
	w.want(lines(w.sweep(args...).Want(t, 0).Stdout), "100")
	if want := strings.Fields("100 101 101 100 100 101 check-100 check-100"); !slices.Equal(w.lines("log"), want) {
		t.Errorf("the steps were %v, want %v", w.lines("log"), want)
	}
	w.want(w.rows("candidate", "stage"), "100 confirm", "101 retime")
}

func TestRocMLIRExample(t *testing.T) {
	w := newWorkspace(t, "2xgfx942", nil)
	if err := os.CopyFS(w.dir, os.DirFS(filepath.Join(harness.Root(t), "examples", "sweep", "rocmlir"))); err != nil {
		t.Fatal(err)
	}
	harness.Run(t, w.dir, w.env, "./tune.sh", "--out", "sound.tsv").Want(t, 0)
	harness.Run(t, w.dir, w.env, "env", "MISCOMPILED_TILE=256", "./tune.sh").Want(t, 1, "v3:256")
	// rocMLIR's reader splits at tabs, and knows this layout by the number in its third field.
	var tiles []string
	for _, line := range w.lines("tuning.db")[1:] {
		fields := strings.Split(line, "\t")
		if len(fields) != 5 || strings.Join(fields[:3], " ") != "gfx942 304 8" || !slices.Contains(w.lines("gemm-problems"), fields[3]) {
			t.Fatalf("the entry is %q", line)
		}
		tiles = append(tiles, strings.Split(fields[4], ",")[0])
	}
	w.want(tiles, "v3:32", "v3:128", "v3:128")
}
