package pytest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/report"
)

func distinct(lines []string) int { return len(slices.Compact(sorted(lines))) }

func TestWorkersLastAndHavePortsOfTheirOwn(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
@pytest.mark.parametrize("i", range(10))
def test_a(i):
    note(os.getpid(), os.environ["MASTER_PORT"], *gpus())
    touch("on" + gpus()[0]); wait("on0"); wait("on1")
`})
	p.run().Want(t, 0, "10 passed")
	workers := slices.Compact(sorted(p.notes()))
	if len(workers) != 2 || distinct(strings.Fields(strings.Join(workers, " "))) != 6 {
		t.Errorf("want two workers with a port and a GPU each, got %q", workers)
	}
}

func TestNoMoreWorkersStartThanThereIsWorkFor(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
note("collected")
def test_a(): assert os.environ["MASTER_PORT"] == "29500"
@pytest.mark.skip
def test_b(): pass
`})
	p.env = p.env.With("MASTER_PORT", "29500")
	p.run("--jobs-per-gpu=8").Want(t, 0, "1 passed, 1 skipped")
	p.same("the controller and its workers", 2, len(p.notes()))
}

func TestLongestGoFirst(t *testing.T) {
	p := newProject(t, 8, map[string]string{
		"test_a.py": "def test_short(): note('short')\ndef test_long(): note('long')\ndef test_new(): note('new')",
		"history":   `{"version": 1, "tests": {"test_a.py::test_short": {"seconds": 1}, "test_a.py::test_long": {"seconds": 9}}}`,
	})
	p.run("--history=history", "-n1").Want(t, 0)
	p.same("order", []string{"new", "long", "short"}, p.notes())
}

func TestItemsStayTogether(t *testing.T) {
	const items = "@pytest.mark.parametrize('i', range(4))\ndef test_a(i): note(%s, os.getpid()); touch('on' + gpus()[0]); wait('on0'); wait('on1')\n"
	grouped := "pytestmark = pytest.mark.xdist_group(__name__)\n" + fmt.Sprintf(items, "__name__")
	plain := fmt.Sprintf(items, "__name__")
	t.Parallel()
	for name, c := range map[string]struct {
		version int
		file    string
		args    []string
	}{
		"loadfile":                {9, plain, []string{"-n", "2", "--dist", "loadfile"}},
		"loadscope without xdist": {8, plain, []string{"--dist=loadscope"}},
		"xdist_group":             {7, grouped, []string{"-n2", "--dist=loadgroup"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, c.version, map[string]string{"test_a.py": c.file, "test_b.py": c.file})
			p.run(c.args...).Want(t, 0, "8 passed")
			p.same("pairs of file and worker", 2, distinct(p.notes()))
		})
	}
}

func TestAWorkerWithOtherWorkLeavesACostlyFixtureAlone(t *testing.T) {
	p := newProject(t, 8, map[string]string{
		"test_a.py": `
@pytest.fixture(scope="module")
def model(): note("loaded"); wait("other"); time.sleep(1)
@pytest.mark.parametrize("i", range(6))
def test_a(model, i): pass
`,
		"test_b.py": "def test_b(): touch('other')",
	})
	p.run().Want(t, 0, "7 passed")
	p.same("set-ups", []string{"loaded"}, p.notes())
}

func TestWorkersYieldBetweenItems(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
@pytest.mark.parametrize("i", range(2000))
def test_a(i):
    touch("running")
    if exists("visited"): pytest.exit("seen", returncode=0)
    time.sleep(0.05)
`})
	p.env = p.env.With("GPUSHARD_SIMULATE", "1xgfx942")
	run := p.start("gpushard", "pytest", "-q")
	p.await("running", "")
	harness.Run(t, p.dir, p.env.Without("GPUSHARD_REPORT_DIR"), "gpushard", "run", "--", "touch", "visited").Want(t, 0)
	p.finish(run).Want(t, 0, "seen")
}

func TestShardsCoverTheSuiteAndMerge(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
@pytest.mark.xdist_group("g")
@pytest.mark.parametrize("i", range(2))
def test_grouped(i): note("grouped", os.environ["SHARD"])
def test_other(): note("other", os.environ["SHARD"])
`})
	for _, shard := range []string{"1", "2", "3"} { // the third has no item
		p.env = p.env.With("SHARD", shard)
		p.run("--num-shards=3", "--run-shard="+shard, "--report-dir=shard"+shard, "--").Want(t, 0)
	}
	p.same("ran", []string{"grouped 1", "grouped 1", "other 2"}, p.notes())
	merge := []string{"gpushard", "report", "--merge", "--report-dir=report", "shard1", "shard3"}
	harness.Run(t, p.dir, p.env, merge...).Want(t, 1)
	harness.Run(t, p.dir, p.env, append(merge, "shard2")...).Want(t, 0)
	p.same("merged tests", 3, len(p.tests()))
}

// With --lf the failure would be dealt to the first shard, and the second would pass with no item.
func TestTheCommandToRerunAShardRunsItsFailure(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": "def test_1(): pass\ndef test_2(): assert 0"})
	p.run("--num-shards=2", "--run-shard=2", "--").Want(t, 1)
	last, err := report.Load(p.path("report"))
	if err != nil {
		t.Fatal(err)
	}
	p.run(last.Rerun[2:]...).Want(t, 1, "1 failed")
}

func TestALockKeepsItemsApart(t *testing.T) {
	p := newProject(t, 8, map[string]string{
		"gpushard.toml": "[[test]]\nmatch = 'test_a.py::test_port'\nlocks = ['29500']\n",
		"test_a.py":     "@pytest.mark.parametrize('i', range(6))\ndef test_port(i): note('in'); time.sleep(0.1); note('out')",
	})
	p.run().Want(t, 0, "6 passed")
	p.same("turns", slices.Repeat([]string{"in", "out"}, 6), p.notes())
}

func TestARunInsideAnItemDoesNotWaitForThatItemsLock(t *testing.T) {
	p := newProject(t, 8, map[string]string{
		"gpushard.toml": "[[test]]\nmatch = 'test_a.py::test_locked'\nlocks = ['a']\n",
		"test_a.py": `
def test_locked(): assert os.system("gpushard run --locks=a --wait=5s -- true") == 0
def test_next(): assert "GPUSHARD_HELD_LOCKS" not in os.environ
`,
	})
	p.run("-n1").Want(t, 0, "2 passed")
}
