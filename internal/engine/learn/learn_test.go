package learn_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/config"
	"gpushard/internal/engine/history"
	"gpushard/internal/engine/learn"
	"gpushard/internal/result"
)

const gib = 1 << 30

func planner(known history.Timings) *learn.Planner {
	return &learn.Planner{Known: known, Class: "c", GPUMemory: 80 * gib, JobsPerGPU: 8, Densest: 16, Cores: 16, HostLimit: 100 * gib, Measures: true}
}

// after returns the history of runs of the test "t", each a pass with that usage.
func after(runs ...result.Usage) history.Timings {
	known, start := history.Timings{}, time.Now().Add(-time.Hour)
	for _, usage := range runs {
		start = start.Add(time.Minute)
		attempt := result.Attempt{Status: result.Passed, Start: start, End: start.Add(10 * time.Second), Usage: usage}
		known.Merge(known.After([]result.Test{{Name: "t", Status: result.Passed, Attempts: []result.Attempt{attempt}}}, "c"))
	}
	return known
}

func held(bytes uint64) result.Usage { return result.Usage{UsedGPU: new(true), PeakGPUMemory: &bytes} }

func inWorker(before, peak uint64) result.Usage {
	usage := held(peak)
	usage.Worker, usage.Inherited = true, before
	return usage
}

func TestWhatIsLearned(t *testing.T) {
	type needs = config.Needs
	type learned = config.Learned
	idle, one := result.Usage{UsedGPU: new(false)}, needs{Count: 1}
	for name, c := range map[string]struct {
		known  history.Timings
		stated needs
		want   learned
		memory uint64
	}{
		"nothing":                 {known: after(result.Usage{}), stated: one, want: learned{Unproven: true}},
		"large, with a margin":    {known: after(held(20 * gib)), stated: one, want: learned{Memory: 22 * gib}},
		"more than there is":      {known: after(held(1<<64 - 1)), stated: one, want: learned{Memory: 80 * gib}},
		"a low reading halves":    {known: after(held(40*gib), held(gib)), stated: one, want: learned{Memory: 22 * gib}},
		"small, more densely":     {known: after(held(1 << 20)), stated: one, want: learned{Memory: gib, JobsPerGPU: 16}},
		"small, near its timeout": {known: after(held(1 << 20)), stated: needs{Count: 1, Timeout: 30 * time.Second}, want: learned{Memory: gib}},
		"small, the user's slots": {known: after(held(1 << 20)), stated: needs{Count: 1, JobsPerGPU: 2}, want: learned{Memory: gib}},
		"the user's memory":       {known: after(held(20 * gib)), stated: needs{Count: 1, Memory: gib}, memory: gib},
		"no GPU, then unknown":    {known: after(idle, result.Usage{}), stated: one, want: learned{Spare: true}},
		"a GPU in some runs":      {known: after(result.Usage{UsedGPU: new(true)}, idle), stated: one},
		"grew its worker":         {known: after(inWorker(gib, 21*gib)), stated: one, memory: 22 * gib},
		"inherited its memory":    {known: after(inWorker(30*gib, 30*gib)), stated: one},
		"reused a worker's cache": {known: after(inWorker(gib, 21*gib), inWorker(21*gib, 21*gib)), stated: one, memory: 22 * gib},
		"host memory":             {known: after(result.Usage{PeakHostMemory: new(uint64(10 * gib))}), want: learned{HostMemory: 11 * gib, HostLimit: 100 * gib}},
	} {
		got, _ := planner(c.known).Apply("t", c.stated, nil)
		want := c.stated
		want.Learned, want.Memory = c.want, c.memory
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestOtherHardwareTeachesNothing(t *testing.T) {
	p := planner(after(held(20 * gib)))
	p.Class = "other"
	if got, why := p.Apply("t", config.Needs{Count: 1}, nil); got.Learned.Memory != 0 || why != nil {
		t.Errorf("got %+v because %v", got, why)
	}
}

func TestWorkersFitEvenWithTheLargestTests(t *testing.T) {
	known := history.Timings{}
	for name, size := range map[string]uint64{"a": 40, "b": 40, "c": 20, "d": 1} {
		known[name] = history.Timing{Uses: []history.Use{{Class: "c", Worker: true, HostMemory: size * gib}}}
	}
	if got := planner(known).Workers(); got != 2 {
		t.Errorf("got %d workers", got)
	}
	if got := planner(nil).Workers(); got != 0 {
		t.Errorf("with no history, got a limit of %d", got)
	}
}

func TestAnUnmeasuredTestBooksTypicalHostMemory(t *testing.T) {
	known := history.Timings{}
	for name, size := range map[string]uint64{"a": 1, "b": 10, "c": 40} {
		known[name] = history.Timing{Uses: []history.Use{{Class: "c", HostMemory: size * gib}}}
	}
	known["too short to sample"] = history.Timing{Uses: []history.Use{{Class: "c"}}}
	for name, want := range map[string]uint64{"new": 11 * gib, "c": 44 * gib, "too short to sample": 0} {
		if got, _ := planner(known).Apply(name, config.Needs{Count: 1}, nil); got.Learned.HostMemory != want {
			t.Errorf("%s: got %+v", name, got.Learned)
		}
	}
}

func TestTheWholePoolIsGivenOnlyWhereAskingCannotFail(t *testing.T) {
	known := history.Timings{"t": {Uses: []history.Use{{Class: "c", Widened: time.Now().UnixMilli()}}}}
	for _, c := range []struct {
		wait     time.Duration
		degraded bool
		want     int
	}{{want: config.CountAll}, {wait: time.Second, want: 1}, {degraded: true, want: 1}} {
		p := planner(known)
		p.Degraded = c.degraded
		if got, _ := p.Apply("t", config.Needs{Count: 1, Wait: c.wait}, nil); got.Count != c.want {
			t.Errorf("%+v: got a count of %d", c, got.Count)
		}
	}
}
