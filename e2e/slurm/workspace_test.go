package slurm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
	"gpushard/internal/report"
	"gpushard/internal/report/junit"
)

// runDir has what a shell would split and what Slurm would expand.
const runDir = "runs/100%a night"

// probe records where the test named $1 ran and what HIP showed it. With $2 it first waits until
// four shards have started, so that every allocation of the cluster is used.
const probe = `#!/bin/bash
cd "$(dirname "$0")"
touch "started-$SLURM_ARRAY_TASK_ID"
while [ -n "$2" ] && [ "$(ls started-* | wc -l)" -lt 4 ]; do sleep 0.1; done
echo "$1;$(uname -n);$SLURM_JOB_GPUS;$(%s)" >>sightings
`

// workspace is the folder from which a user submits.
type workspace struct {
	cluster       *cluster
	dir, examples string
}

func newWorkspace(t *testing.T, c *cluster) workspace {
	t.Helper()
	w := workspace{c, harness.Dir(t), filepath.Join(harness.Root(t), "examples/slurm")}
	harness.WriteFiles(t, w.dir, map[string]string{"probe": fmt.Sprintf(probe, amdhost.Visible(t)), "sightings": ""})
	t.Cleanup(func() {
		if t.Failed() {
			logFiles(t, w.path("log-*"))
		}
	})
	return w
}

func (w workspace) example(name string) string { return filepath.Join(w.examples, name) }

func (w workspace) path(name string) string { return filepath.Join(w.dir, runDir, name) }

func (w workspace) run(t *testing.T, argv ...string) harness.Result {
	t.Helper()
	return w.cluster.run(t, w.dir, argv...)
}

// submit returns the ID of the merge's job.
func (w workspace) submit(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(w.run(t, slices.Concat([]string{w.example("submit.sh"), runDir}, args)...).Want(t, 0).Stdout)
}

// rerun runs one shard again, and waits for it to pass.
func (w workspace) rerun(t *testing.T, shard, script string, args ...string) {
	t.Helper()
	sbatch := []string{"sbatch", "--parsable", "--array", shard, "--output=rerun.txt", w.example(script), runDir}
	job := strings.TrimSpace(w.run(t, append(sbatch, args...)...).Want(t, 0).Stdout)
	w.cluster.finish(t, job, filepath.Join(w.dir, "rerun.txt")).Want(t, 0)
}

func (w workspace) mergeAgain(t *testing.T) harness.Result {
	t.Helper()
	return w.run(t, w.example("merge.sbatch"), runDir)
}

// sighting is what one test recorded. GPUs are PCI addresses.
type sighting struct {
	test, host      string
	allocated, seen []string
}

func (w workspace) sightings(t *testing.T) (all []sighting) {
	t.Helper()
	for line := range strings.Lines(harness.ReadFile(t, filepath.Join(w.dir, "sightings"))) {
		fields := strings.Split(line, ";")
		s := sighting{test: fields[0], host: fields[1], seen: amdhost.Seen(fields[3])}
		for word := range strings.SplitSeq(fields[2], ",") {
			index, err := strconv.Atoi(word)
			must(t, err)
			s.allocated = append(s.allocated, w.cluster.host.PCI[index])
		}
		all = append(all, s)
	}
	return all
}

// checkMerged compares the merged XML with what the tests themselves saw.
func (w workspace) checkMerged(t *testing.T, names []string) {
	t.Helper()
	var ran, want, got []string
	for _, s := range w.sightings(t) {
		count := 1
		if strings.Contains(s.test, "pair") {
			count = 2
		}
		if len(s.seen) != count || slices.ContainsFunc(s.seen, func(gpu string) bool { return !slices.Contains(s.allocated, gpu) }) {
			t.Fatalf("%s saw %q, want %d of its allocation %q", s.test, s.seen, count, s.allocated)
		}
		file := fmt.Sprintf("shard-%s-%d.xml", s.host, slices.Index(w.cluster.host.PCI, s.seen[0]))
		ran, want = append(ran, s.test), append(want, fmt.Sprintln(s.test, file, s.host, strings.Join(s.seen, ",")))
	}
	sameSet(t, "tests that ran", names, ran)

	files, _ := filepath.Glob(w.path("merged/shard-*.xml"))
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		suites, err := junit.Parse(data)
		must(t, err)
		for _, suite := range suites {
			got = append(got, fmt.Sprintln(suite.Property(junit.PropertyTest), filepath.Base(file), suite.Hostname, suite.Property("gpushard.gpu_pci")))
		}
	}
	sameSet(t, "merged suites", want, got)

	run, err := report.Load(w.path("merged"))
	must(t, err)
	var summarized []string
	for _, test := range run.Tests {
		summarized = append(summarized, test.Name)
	}
	sameSet(t, "tests in the summary", names, summarized)
}

func sameSet(t *testing.T, what string, want, got []string) {
	t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
