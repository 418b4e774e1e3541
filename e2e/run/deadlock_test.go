package run_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// In these tests --wait only keeps a deadlock from hanging them.
const deadlockPatience = "GPUSHARD_WAIT=20s"

func TestNestedRunsThatWaitForEachOtherEnd(t *testing.T) {
	t.Parallel()
	const a, b, gpus = "--count=0 --locks=a", "--count=0 --locks=b", "--count=all"
	for name, nestings := range map[string][][2]string{
		"two locks":       {{a, b}, {b, a}},
		"a lock and GPUs": {{a, gpus}, {gpus, a}},
		"three in a ring": {{a, b}, {b, gpus}, {gpus, a}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, "2xgfx942").with(deadlockPatience)
			script := ""
			for i, flags := range nestings {
				script += fmt.Sprintf(`gpushard run --report-dir=%d %s -- sh -c 'echo >>in; until [ $(wc -l <in) = %d ]; do sleep 0.01; done
					env -u ROCR_VISIBLE_DEVICES -u HIP_VISIBLE_DEVICES -u CUDA_VISIBLE_DEVICES gpushard run %s -- true' & `, i, flags[0], len(nestings), flags[1])
			}
			harness.Run(t, h.dir, h.env, "sh", "-c", script+"wait").Want(t, 0, "would never end", "outermost test")
			var statuses []result.Status
			for i := range nestings {
				run, err := report.Load(filepath.Join(h.dir, fmt.Sprint(i)))
				if err != nil {
					t.Fatal(err)
				}
				statuses = append(statuses, run.Tests[0].Status)
			}
			if failed := slices.DeleteFunc(slices.Clone(statuses), func(s result.Status) bool { return s == result.Passed }); len(failed) != 1 {
				t.Errorf("the runs ended as %v, want all but one to pass", statuses)
			}
		})
	}
}

func TestANestedRunOvertakesOneThatWaitsForItsOuterTest(t *testing.T) {
	h := newHost(t, "1xgfx942").with(deadlockPatience)
	harness.Run(t, h.dir, h.env, "sh", "-c", `
		gpushard run --locks=a -- sh -c 'echo >in; until grep -qs waiting log; do sleep 0.01; done; gpushard run --locks=b --wait=10s -- true' &
		until [ -s in ]; do sleep 0.01; done
		gpushard run --count=0 --locks=a,b -- true 2>log && wait $!`).Want(t, 0)
}

func TestALockOfAnOuterTestIsNotAwaitedWhenTheEnvironmentIsCleared(t *testing.T) {
	h := newHost(t, "1xgfx942").with(deadlockPatience)
	h.run("env -u GPUSHARD_HELD_LOCKS gpushard run --locks=a -- true; exit $?", "--locks=a").Want(t, 125, "would never end", "GPUSHARD_* variables")
}
