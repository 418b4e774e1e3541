package session

import (
	"runtime"
	"sync"

	"gpushard/internal/engine/history"
	"gpushard/internal/engine/learn"
	"gpushard/internal/host/usage"
	"gpushard/internal/result"
)

// hostPart is how much of the available memory is booked. The rest is for the tests not yet measured.
const hostPart = 0.85

// startLearning has a run that keeps a history measure its tests. It needs the pool.
func (s *Session) startLearning() {
	if s.History == nil || s.Settings.NoLearn {
		return
	}
	r, pool := s.Runner, s.Runner.Pool()
	s.meter = usage.NewMeter(pool.Host)
	r.Measure(s.meter)
	s.OnClose(s.meter.Close)
	s.planner = sync.OnceValue(func() *learn.Planner {
		return &learn.Planner{
			Known: s.History.Known(s.Context), Class: history.ClassOf(pool), GPUMemory: r.GPUMemory(),
			JobsPerGPU: r.JobsPerGPU(), Densest: r.WorkersPerGPU(), Cores: min(runtime.NumCPU(), runtime.GOMAXPROCS(0)),
			HostLimit: uint64(hostPart * float64(usage.AvailableMemory())), Measures: pool.Host.Simulated == "" && len(pool.Devices) > 0,
			CountIsSet: s.Settings.Count != 1 || s.Flags.Given("count") || s.Env.Get("GPUSHARD_COUNT") != "", Capped: s.Settings.MaxJobs > 0,
			Degraded: len(r.Quarantined()) > 0,
		}
	})
}

// Planner returns what turns the history into needs. It knows nothing if the run does not learn.
func (s *Session) Planner() *learn.Planner {
	if s.planner == nil {
		return &learn.Planner{}
	}
	return s.planner()
}

// markFailures says of each failure whether earlier runs had it too.
func (s *Session) markFailures(tests []result.Test) {
	if s.planner == nil {
		return
	}
	for i, test := range tests {
		if test.Status.IsFailure() && test.Status != result.Infrastructure && len(test.Attempts) > 0 {
			tests[i].Novelty = s.planner().Known[test.Name].Novelty()
		}
	}
}
