package report_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// writeHalves leaves the two shards of a passing suite in dir/1 and dir/2, from two hosts.
func writeHalves(t *testing.T, dir string) {
	t.Helper()
	run := sampleRun(400)
	tests := run.Tests[:200]
	var names []string
	for _, test := range tests {
		names = append(names, test.Name)
	}
	for i := range 2 {
		run.Host, run.Tests = fmt.Sprint("node", i+1), tests[100*i:100*(i+1)]
		run.Part = &result.Part{Number: i + 1, Of: 2, SuiteSize: len(names), SuiteDigest: result.SuiteDigest(names)}
		if err := report.Write(filepath.Join(dir, fmt.Sprint(i+1)), run); err != nil {
			t.Fatal(err)
		}
	}
}

func TestMergeCommand(t *testing.T) {
	dir, env := harness.Dir(t), harness.Env(t)
	writeHalves(t, dir)
	merge := func(args ...string) harness.Result {
		return harness.Run(t, dir, env, append([]string{"gpushard", "report", "--report-dir", "out", "--merge"}, args...)...)
	}
	merge("1", "2").Want(t, 0, "node1:0", "node2:0", "200 tests in", "out/index.html")
	merge("1", "2", "2").Want(t, 1, "shard 2 of 2 is doubled", "100 tests doubled")
	if err := report.Write(filepath.Join(dir, "red"), sampleRun(40)); err != nil {
		t.Fatal(err)
	}
	merge("red").Want(t, 1, "failed: "+failingTest)
	merge("1", "typo").Want(t, 2, "typo")

	var summary report.Summary
	if err := json.Unmarshal([]byte(merge("2", "--json").Want(t, 1, "shard 1 of 2 is missing").Stdout), &summary); err != nil {
		t.Fatal(err)
	}
	if summary.Totals.Tests != 100 || len(summary.MergeProblems()) == 0 {
		t.Errorf("totals %+v, problems %q", summary.Totals, summary.MergeProblems())
	}
	if left, _ := filepath.Glob(filepath.Join(dir, "out", "shard-node1-*")); left != nil {
		t.Errorf("files of the earlier merge are left: %q", left)
	}
}

func TestAMistypedFlagLeavesNoGreenMergeAndCostsNoInput(t *testing.T) {
	dir, env := harness.Dir(t), harness.Env(t)
	writeHalves(t, dir)
	run := func(args ...string) harness.Result {
		return harness.Run(t, dir, env, append([]string{"gpushard", "report"}, args...)...)
	}
	run("--jsno", "--merge", "--report-dir", "1", "1", "2").Want(t, 2, "--jsno")
	run("--merge", "--report-dir", "report", "1", "2").Want(t, 0, "200 tests in")
	run("--jsno", "--merge", "--report-dir", "report", "1", "2").Want(t, 2, "--jsno")
	left, err := report.Load(filepath.Join(dir, "report"))
	if err != nil || len(left.Tests) != 1 || !left.Tests[0].Status.IsFailure() {
		t.Errorf("the folder has %d tests, and not just a failure: %v", len(left.Tests), err)
	}
}

func TestFullDiskLeavesNoHalfFileAndNoOldSummary(t *testing.T) {
	if err := exec.Command("unshare", "-rm", "true").Run(); err != nil {
		t.Skipf("cannot mount a small disk without user namespaces: %v", err)
	}
	dir := harness.Dir(t)
	writeHalves(t, dir)
	const script = `mkdir out && mount -t tmpfs -o size=128k none out && cp 1/summary.json out || exit 99
		gpushard report --report-dir out --merge 1 2
		code=$?
		ls -A out && "$0" --noout out/*.xml && exit $code`
	got := harness.Run(t, dir, harness.Env(t), "unshare", "-rm", "sh", "-c", script, harness.Tool(t, "xmllint"))
	got.Want(t, 2, "cannot write "+dir+"/out/", "no space left on device", "--report-dir", "shard-node1-0.xml")
	if strings.Contains(got.Stdout, ".tmp") || strings.Contains(got.Stdout, report.SummaryFile) {
		t.Errorf("the folder holds:\n%s", got.Stdout)
	}
}
