package slurm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
)

func TestExamples(t *testing.T) {
	c := startCluster(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, workspace)
	}{
		{"mask without gpushard", maskWithoutGpushard},
		{"lit suite", litSuite},
		{"sweep with a failure", sweepWithFailure},
		{"cancelled shard", cancelledShard},
		{"refusals", refusals},
		{"stopped wait", stoppedWait},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, newWorkspace(t, c)) })
	}
}

// litSuite has five shards for four allocations, so one starts after another has left its timings.
func litSuite(t *testing.T, w workspace) {
	files := map[string]string{
		"gpushard.toml": "[[test]]\nmatch = \"suite :: pair*\"\ncount = 2\n",
		"suite/lit.cfg": `import os, lit.formats
config.name, config.suffixes, config.test_format = "suite", [".test"], lit.formats.ShTest(execute_external=True)
config.environment.update({name: value for name, value in os.environ.items() if name.startswith("JOB_") or "SLURM" in name})
`,
	}
	var names []string
	for i := range 15 {
		name := fmt.Sprintf("%s-%d.test", []string{"pair", "one", "one"}[i%3], i)
		names = append(names, "suite :: "+name)
		files["suite/"+name] = fmt.Sprintf("RUN: %s/probe 'suite :: %s' together\n", w.dir, name)
	}
	harness.WriteFiles(t, w.dir, files)
	merge := w.submit(t, "5", "lit", "--gpu-lit", harness.Lit(t, 19), "suite")
	w.cluster.finish(t, merge, w.path("log-merge.txt")).Want(t, 0, "15 passed", "node1:3", "node2:3")
	w.checkMerged(t, names)
	if !slices.ContainsFunc([]string{"1", "2", "3", "4"}, func(shard string) bool {
		return strings.Contains(harness.ReadFile(t, w.path("log-"+shard+".txt")), `CUDA_VISIBLE_DEVICES repeats ROCR_VISIBLE_DEVICES="2,3"`)
	}) {
		t.Error("no shard met Slurm's doubled mask")
	}

	t.Run("lost tests", func(t *testing.T) {
		files, _ := filepath.Glob(w.path("shard-3/shard-*.xml"))
		for _, file := range files {
			must(t, os.Rename(file, file+".away"))
			defer func() { must(t, os.Rename(file+".away", file)) }()
		}
		w.mergeAgain(t).Want(t, 1, "lacks the cases of", "suite :: ")
	})
	t.Run("doubled shard", func(t *testing.T) {
		must(t, os.CopyFS(w.path("shard-2-again"), os.DirFS(w.path("shard-2"))))
		w.mergeAgain(t).Want(t, 1, "shard 2 of 5 is doubled", "3 tests doubled")
		must(t, os.RemoveAll(w.path("shard-2-again")))
	})
	t.Run("shard that ran other tests", func(t *testing.T) {
		// With one test fewer, the last shard takes tests that others have run, and drops its own.
		must(t, os.Remove(filepath.Join(w.dir, "suite/one-1.test")))
		w.rerun(t, "5", "lit.sbatch", "5", "--gpu-lit", harness.Lit(t, 19), "suite")
		w.mergeAgain(t).Want(t, 1, "is missing", "doubled")
	})
}

func sweepWithFailure(t *testing.T, w workspace) {
	// The mask is the login shell's, and must not narrow the allocations.
	w.run(t, "env", "HIP_VISIBLE_DEVICES=7", w.example("submit.sh"), "--wait", runDir, "3", "sweep",
		"--grid", "n=1,2,3,4,5,6,7,8,9", "--run", `./probe n={n} && { [ {n} != 4 ] || { echo "it's wrong"; exit 1; }; }`,
	).Want(t, 1, "8 passed, 1 failed", "failed: n=4 on GPU node", "it's wrong")
	var names []string
	for n := range 9 {
		names = append(names, fmt.Sprint("n=", n+1))
	}
	w.checkMerged(t, names)
}

// cancelledShard stops one shard while it runs, and then repeats it as docs/slurm.md says.
func cancelledShard(t *testing.T, w workspace) {
	sweep := []string{"--grid", "n=1,2,3,4", "--run", `if [ $SLURM_ARRAY_TASK_ID = 2 ] && [ ! -e cancelled ]; then
		touch running && exec sleep 600; fi; ./probe n={n}`}
	merge := w.submit(t, slices.Concat([]string{"2", "sweep"}, sweep)...)
	waitFor(t, "shard 2 to start", func() bool {
		_, err := os.Stat(filepath.Join(w.dir, "running"))
		return err == nil
	})
	array := strings.Fields(w.run(t, "squeue", "--noheader", "--name=gpushard-sweep", "--format=%F").Want(t, 0).Stdout)[0]
	w.run(t, "scancel", array+"_2").Want(t, 0)
	w.cluster.finish(t, merge, w.path("log-merge.txt")).Want(t, 1, "shard-2 was cut short with 2 tests not run")

	must(t, os.RemoveAll(w.path("shard-2")))
	w.mergeAgain(t).Want(t, 1, "shard 2 of 2 is missing", "missing 2 of the suite's 4 tests")

	harness.WriteFiles(t, w.dir, map[string]string{"cancelled": ""})
	w.rerun(t, "2", "sweep.sbatch", slices.Concat([]string{"2"}, sweep)...)
	w.mergeAgain(t).Want(t, 0, "4 passed")
	w.checkMerged(t, []string{"n=1", "n=2", "n=3", "n=4"})
}

// stoppedWait ends submit.sh as a CI system does when its job is cancelled.
func stoppedWait(t *testing.T, w workspace) {
	const script = `"$0" --wait "$1" 1 sweep --grid n=1 --run 'touch running; sleep 100; echo {n}' &
		while [ ! -e running ] && kill -0 $!; do sleep 0.1; done
		kill $! && wait $!`
	w.run(t, "sh", "-c", script, w.example("submit.sh"), runDir).Want(t, 128+int(syscall.SIGTERM), "cut short with 1 test not run")
}

func refusals(t *testing.T, w workspace) {
	submit := func(args ...string) harness.Result {
		return w.run(t, slices.Concat([]string{"env", "SBATCH_GRES=none", w.example("submit.sh"), "--wait", runDir}, args)...)
	}
	submit("0", "sweep", "--run", "true").Want(t, 2, "usage:")
	submit("1", "sweep", "--grid", "n=1", "--run", "./probe n={n}").Want(t, 2, "shard-")
	if log := harness.ReadFile(t, w.path("log-1.txt")); !strings.Contains(log, "no GPUs of its own") || len(w.sightings(t)) > 0 {
		t.Errorf("a job without an allocation was not refused:\n%s", log)
	}
	submit("1", "sweep", "--run", "true").Want(t, 2, "needs a new folder")
}

// maskWithoutGpushard shows that the doubled mask, which the other tests survive, does hide GPUs.
func maskWithoutGpushard(t *testing.T, w workspace) {
	// The outer job holds GPUs 0 and 1 of the node while the inner one runs.
	srun := []string{"srun", "--nodelist=node1", "--gres=gpu:2"}
	outside := []string{"env", "-i", "PATH=" + w.cluster.env.Get("PATH"), "SLURM_CONF=" + w.cluster.env.Get("SLURM_CONF")}
	show := []string{"sh", "-c", `echo "$ROCR_VISIBLE_DEVICES $CUDA_VISIBLE_DEVICES $("$0")"`, amdhost.Visible(t)}
	w.run(t, slices.Concat(srun, outside, srun, show)...).Want(t, 0, "2,3 2,3 none")
}
