package run_test

import (
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

// collective skips unless it has $WANT GPUs, and then exits with $CODE.
const collective = `echo "ran on $GPUSHARD_LEASED_GPUS."; IFS=, read -ra gpus <<<"$GPUSHARD_LEASED_GPUS"
if ((${#gpus[@]} < WANT)); then echo "SKIP: requires at least $WANT devices"; else exit $CODE; fi`

func TestASkipForWantOfGPUsIsRunAgainWithTheWholePool(t *testing.T) {
	h := newHost(t, "4xgfx942").with("WANT=2", "CODE=7")
	h.run(collective).Want(t, 7, "ran on 0.", "requires at least 2 devices", "ran on 0,1,2,3.")
	h.run(collective, "--no-widen").Want(t, 0)
	h.run(collective, "--count=0").Want(t, 0)

	h.with("CODE=0").run(collective, "--junit=out.xml").Want(t, 0, "ran on 0,1,2,3.")
	if xml := h.read("out.xml"); strings.Contains(xml, "<flaky") || strings.Contains(xml, "<skipped") {
		t.Errorf("the narrow attempt shows as a flake or a skip:\n%s", xml)
	}
	// The pool is too small, as it would be without gpushard.
	h.equal("runs", strings.Count(h.with("WANT=8").run(collective).Want(t, 0).Stdout, "ran on"), 2)
	h.equal("runs", strings.Count(h.run(collective, "--gpus=1").Want(t, 0).Stdout, "ran on"), 1)
}

func TestASkipForWantOfMemoryIsRunAgainUnshared(t *testing.T) {
	h := newHost(t, "1xgfx942").with("GPUSHARD_JOBS_PER_GPU=4")
	h.run(`[ -z "$XLA_PYTHON_CLIENT_PREALLOCATE" ] && exit 7; echo "skipped: not enough memory"`).Want(t, 7)
}

func TestANarrowPassThatCannotBeWidenedFails(t *testing.T) {
	h := newHost(t, "3xgfx942").with("WANT=3", "CODE=0")
	holder := h.hold("0")
	h.run(collective, "--wait=100ms").Want(t, 125, "3 whole GPUs")
	holder.finish()
	harness.Run(t, h.dir, h.env, "bash", "-c", `echo input | gpushard run -- bash -c "cat; $0"`, strings.ReplaceAll(collective, "\n", "; ")).Want(t, 125, "--count all")

	h.gpushard("quarantine", "add", "1").Want(t, 0)
	h.with("WANT=2").run(collective).Want(t, 0, "ran on 0,2.")
	h.run(collective).Want(t, 125, "1 of the pool's 3 GPUs in quarantine")
}
