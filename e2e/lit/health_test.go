package lit_test

import (
	"fmt"
	"testing"

	"gpushard/internal/result"
)

func TestOneSickGPUOfEightIsQuarantinedAndTheRunIsGreen(t *testing.T) {
	t.Parallel()
	tests := map[string]string{}
	for i := range 200 {
		tests[fmt.Sprint(i)] = `test $GPUSHARD_LEASED_GPUS != 3 || { echo GPU Hang; false; }`
	}
	s := newSuite(t, 19, tests)
	s.run("--gpu-simulate=8xgfx942", "-s").Want(t, 0, "Passed With Retry", "retrying on another GPU")
	run := s.report()
	s.wantEqual(200, len(run.Tests))
	if len(run.Quarantined) != 1 || run.Quarantined[0].GPU.Index != 3 {
		t.Errorf("quarantined %+v", run.Quarantined)
	}
}

func TestAHangOnEveryGPUStaysRedAndQuarantinesNothing(t *testing.T) {
	t.Parallel()
	const hang = "echo GPU Hang; false"
	s := newSuite(t, 19, map[string]string{"a": hang, "b": hang, "c": hang, "d": hang})
	s.run().Want(t, 1, "Failed: 4")
	s.wantEqual([]result.Quarantine(nil), s.report().Quarantined)
}

func TestAHungTestsProcessesAreInItsOutput(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"a": "sleep 600"})
	for _, timeout := range []string{"--timeout=2", "--gpu-timeout=2"} {
		s.run(timeout, "-v").Want(t, 1, "when its time ran out", "(sleep), child of")
	}
}
