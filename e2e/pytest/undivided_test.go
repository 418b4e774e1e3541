package pytest_test

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"gpushard/internal/result"
)

func TestDebuggerRunsUndivided(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": "def test_1():\n    answer = 41\n    assert 0\ndef test_2(): note(len(gpus()))"})
	debugged := p.start("sh", "-c", `printf 'p answer + 1\nc\n' | gpushard pytest --pdb`)
	p.finish(debugged).Want(t, 1, "(Pdb) 42", "1 failed, 1 passed", "with --pdb the items run in one process")
	p.same("GPUs", []string{"2"}, p.notes())
	p.wantStatuses(map[string]result.Status{"pytest --pdb": result.Failed})
}

func TestAnUndividedRunSaysWhatItGoesWithout(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": "def test_a(): pass", "gpushard.toml": rules})
	p.run("--timeout=1h", "--", "--stepwise").Want(t, 0, "no [[test]] rule applies", "no workaround applies", "timeout does not apply")
}

// With a lease each, the first rank would wait for ever in test_collective.
func TestRanksOfALauncherShareOneLease(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
rank = int(os.environ["LOCAL_RANK"])
def test_collective(): touch(f"rank{rank}"); wait(f"rank{1 - rank}")
def test_lease(): note(os.environ["GPUSHARD_LEASE"])
`})
	p.env = p.env.With("TORCHELASTIC_RUN_ID", "job").With("TMPDIR", p.dir)
	var ranks []*exec.Cmd
	for rank := range 2 {
		p.env = p.env.With("LOCAL_RANK", strconv.Itoa(rank))
		ranks = append(ranks, p.start("gpushard", "pytest", "-p", "no:cacheprovider"))
	}
	for _, rank := range ranks {
		p.finish(rank).Want(t, 0, "2 passed")
	}
	if leases := p.notes(); len(leases) != 2 || leases[0] != leases[1] || strings.Count(leases[0], ",") != 1 {
		t.Errorf("want one lease of both GPUs, got %q", leases)
	}
}
