package sweep_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gpushard/e2e/harness"
)

func TestLinesAreTextOrWordsAndNeverCode(t *testing.T) {
	const line = `-a "b c" $(touch made); *`
	w := newWorkspace(t, "1xgfx942", map[string]string{"flags": "\ufeff# flags\r\n" + line + "\r\n\r\n  " + line + "\r\n"})
	args := []string{"--configs", "flags", "--run", `printf '%s\n' {} {...} | awk '{print}' >>log`}
	w.sweep(args...).Want(t, 0, "1 repeat")
	w.sweep(args...).Want(t, 0)
	w.want(w.lines("log"), line, "-a", "b c", "$(touch", "made);", "*")
	w.want(w.rows("config"), "'"+line)
}

func TestCanonicalize(t *testing.T) {
	for form, command := range map[string]string{"filter": "tr A-Z a-z", "for each": "echo {} | tr A-Z a-z"} {
		t.Run(form, func(t *testing.T) {
			w := newWorkspace(t, "1xgfx942", map[string]string{"first": "f16\nF16\ni8\n", "second": "I8\nf32\n"})
			w.sweep("--configs", "first", "--canonicalize", command, "--run", "echo {} >>log").Want(t, 0)
			w.sweep("--configs", "second", "--canonicalize", command, "--run", "echo {} >>log").Want(t, 0)
			w.want(w.lines("log"), "f16", "i8", "f32")
		})
	}
}

func TestShardsCoverEachConfigurationOnce(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	shard := func(number int, grids ...string) {
		w.sweep(append(grids, "--run", "echo {a}{b} >>log", "--num-shards", "3", "--run-shard", fmt.Sprint(number),
			"--out", fmt.Sprintf("%d.tsv", number), "--report-dir", fmt.Sprint(number))...).Want(t, 0)
	}
	// What a shard has done already, and the order of its input, must not move the boundaries.
	shard(1, "--grid", "a=1,2,3,4", "--grid", "b=x,y")
	shard(1, "--grid", "a=1,2,3,4", "--grid", "b=x,y")
	shard(2, "--grid", "b=y,x", "--grid", "a=4,3,2,1")
	shard(3, "--grid", "a=1,2,3,4,4", "--grid", "b=x,y")
	w.want(w.lines("log"), "1x", "2x", "3x", "4x", "1y", "2y", "3y", "4y")
	for i, size := range []int{3, 3, 2} {
		run := w.report(fmt.Sprint(i + 1))
		want := *w.report("1").Part
		want.Number, want.Of, want.SuiteSize = i+1, 3, 8
		if *run.Part != want || len(run.Tests) != size {
			t.Errorf("shard %d has %d tests and is %+v", i+1, len(run.Tests), run.Part)
		}
	}
	harness.Run(t, w.dir, w.env, "gpushard", "report", "--merge", "1", "2", "3").Want(t, 0, "8 passed")
	w.write("results.tsv", w.read("1.tsv")+w.read("3.tsv"))
	w.sweep("--grid", "a=1,2,3,4", "--grid", "b=x,y", "--run", "echo {a}{b} >>log").Want(t, 0, "8 passed (5 cached)")
}

func TestASampleCanBeExtended(t *testing.T) {
	w := newWorkspace(t, "2xgfx942", nil)
	args := []string{"--grid", "a=1,2,3,4,5", "--grid", "b=1,2,3,4,5", "--seed", "7", "--run", "echo {a} {b} >>log"}
	w.sweep(append(args, "--sample", "3")...).Want(t, 0, "3 passed")
	w.sweep(append(args, "--sample", "5")...).Want(t, 0, "5 passed (3 cached)")
	w.want(w.lines("log"), w.rows("a", "b")...)
}

func TestWinnersCanBeSweptAgain(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", map[string]string{"flags": "-m 1\n-m 2\n"})
	first := w.sweep("--configs", "flags", "--grid", "tile=8,4", "--run", "echo t={tile}", "--metric", `t=(\d+)`,
		"--best", "min", "--by", "arch, config", "--out", "all.tsv")
	first.Want(t, 0)
	w.write("best.tsv", first.Stdout)
	w.sweep("--configs", "best.tsv", "--run", "echo {} {tile} >>log").Want(t, 0, "it holds results")
	w.want(w.lines("log"), "-m 1 4", "-m 2 4")
}

func TestTheOnlyGridNeedsNoName(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	w.sweep("--grid", "n=1,2", "--run", "echo {} {n} >>log").Want(t, 0)
	w.want(w.lines("log"), "1 1", "2 2")
}

func TestBadInputRunsNothing(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", map[string]string{"c.csv": "m,n\n1,2\n3,x\n", "short.csv": "m,n\n1,2\n3\n"})
	for want, args := range map[string][]string{
		"{mm}; the valid ones are {m}, {n}, {arch}": {"--verify", "echo {mm}"},
		"add --format lines":                        {"--verify", "echo {}"},
		"c.csv: line 3: --compile":                  {"--compile", "echo $(({n} + 1))"},
		"short.csv: line 3":                         {"--configs", "short.csv"},
		"a sweep reads one file":                    {"--configs", "short.csv", "--configs", "c.csv"},
		"line 1 of c.csv was read as its header":    {"--verify", "echo {k}"},
		"no such file":                              {"--configs", "absent"},
		`column "m" is given twice`:                 {"--grid", "m=1"},
		`a column is named "status"`:                {"--grid", "status=1"},
		"choose from m, n":                          {"--metric", "x", "--best", "min", "--by", "k"},
		"--best needs --metric":                     {"--best", "min"},
		"from 1 to N":                               {"--num-shards", "2", "--run-shard", "0"},
		"read 2 lines and printed 1":                {"--canonicalize", "head -1", "--out", "other.tsv"},
		"does not name the columns":                 {"--out", "c.csv"},
	} {
		if args[0] != "--configs" {
			args = append(args, "--configs", "c.csv")
		}
		w.sweep(append(args, "--run", "touch ran")...).Want(t, 2, want)
	}
	for _, name := range []string{"ran", "results.tsv"} {
		if _, err := os.Stat(filepath.Join(w.dir, name)); err == nil {
			t.Errorf("%s exists", name)
		}
	}
}
