package lit

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/result"
)

// screen works out what each selected test needs, and asks lit which of the demanding ones are
// unsupported. Those must not drain the pool, or fail for want of GPUs that they would never use.
func (s *session) screen(m message) (err error) {
	if err := m.decode(&s.selection); err != nil {
		return err
	}
	demanding := []int{}
	for i, t := range s.selection.Tests {
		t.index, t.env = i, s.selection.Environments[t.Environment]
		if t.needs, err = s.Settings.NeedsFor(t.Name, t.env); err != nil {
			return fmt.Errorf("%s: %w", t.Name, err)
		}
		if s.selection.DryRun {
			t.needs.Count = 0
		}
		if t.needsGPU() && (s.noPool != nil || t.needs.Count != 1 || t.needs.Exclusive || t.needs.Memory > 0) {
			demanding = append(demanding, i)
		}
	}
	// With no pool, one test that needs it settles the matter.
	return s.channel.send("screen", map[string]any{"tests": demanding, "all_or_none": s.noPool != nil}, nil)
}

// prepare works out when each selected test goes, and tells lit how many workers that makes.
func (s *session) prepare(m message) error {
	var unsupported []int
	if err := m.decode(&unsupported); err != nil {
		return err
	}
	tests := s.selection.Tests
	for _, i := range unsupported {
		tests[i].needs.Count = 0
	}
	room := limits{slots: s.runner.Slots(), cores: min(runtime.NumCPU(), runtime.GOMAXPROCS(0)), workers: s.selection.Workers}
	for _, t := range tests {
		if t.needsGPU() && s.noPool != nil {
			return s.noPool
		}
		// A rule may let some tests take a smaller share than the default.
		room.slots = max(room.slots, t.needs.JobsPerGPU*len(s.runner.Pool().Devices))
		t.jobName = s.jobName(t)
	}
	if s.Settings.MaxJobs > 0 {
		room.slots = min(room.slots, s.Settings.MaxJobs)
	}
	if _, err := s.reportDir(); err != nil {
		return err
	}
	s.nameForReport(tests)
	if !s.selection.KeepOrder {
		longestFirst(tests, s.timings.known(), s.plan)
	}
	s.queue = newQueue(tests, room)
	s.progress = s.selection.Terminal && !s.selection.Quiet && console.Width(s.Stderr, s.Env) > 0
	return s.channel.send("ready", map[string]any{"workers": s.queue.width(), "progress": s.progress}, nil)
}

// jobName is the name that workarounds are matched against.
func (s *session) jobName(t *test) string {
	for _, w := range s.Settings.Workarounds {
		if t.FirstShard != "" && (w.Matches(t.Name) || w.Matches(t.FirstShard)) {
			return t.FirstShard
		}
	}
	return t.Name
}

// nameForReport gives each test a name that no other test of the run, or of another shard, has.
func (s *session) nameForReport(tests []*test) {
	s.record.update(func() {
		s.record.verbose = s.record.verbose || !s.selection.Quiet
		s.record.dryRun = s.record.dryRun || s.selection.DryRun
		if s.shardNames == nil {
			s.record.parts[[2]int{}] = true
		}
		for _, t := range tests {
			if names := s.shardNames[t.Name]; len(names) > 0 {
				s.shardNames[t.Name], t.Name = names[1:], names[0]
			} else {
				t.Name = s.record.unique(t.Name)
			}
		}
	})
}

// runTests starts each test when the queue has room for it, and then tells lit why it is over.
func (s *session) runTests(ctx context.Context) {
	if limit := s.selection.MaxSeconds; limit > 0 {
		defer time.AfterFunc(time.Duration(limit)*time.Second, func() { s.stop(errMaxTime) }).Stop()
	}
	endProgress := s.monitor.begin(len(s.selection.Tests), s.progress)
	// Jobs change the queue only through these, so that it needs no lock.
	updates := make(chan func(*queue))
	nextTurn := make(chan struct{})
	close(nextTurn)
	for {
		for ctx.Err() == nil {
			t := s.queue.next()
			if t == nil {
				break
			}
			j := &job{session: s, test: t, updates: updates, passTurn: func() {}}
			if t.needsGPU() {
				passed := make(chan struct{})
				j.turn, j.passTurn, nextTurn = nextTurn, sync.OnceFunc(func() { close(passed) }), passed
			}
			go j.run(ctx)
		}
		if s.queue.underWay() == 0 {
			break
		}
		(<-updates)(s.queue)
	}
	endProgress()
	for _, w := range s.idle {
		_ = w.channel.Close()
	}
	reason := ""
	if s.recordUnstarted(ctx) || errors.Is(context.Cause(ctx), errMaxFailures) {
		reason = context.Cause(ctx).Error()
	}
	_ = s.channel.send("end", map[string]string{"reason": reason}, nil)
}

// recordUnstarted records the tests that never left the queue, and reports whether the run was cut short.
func (s *session) recordUnstarted(ctx context.Context) (cutShort bool) {
	s.record.update(func() {
		for _, l := range s.queue.lanes {
			for _, t := range l.tests {
				s.record.tests = append(s.record.tests, s.notRun(ctx, t))
				s.cutShort = true
			}
		}
		s.record.interrupted = s.record.interrupted || s.cutShort
		cutShort = s.cutShort
	})
	return cutShort
}

func (s *session) notRun(ctx context.Context, t *test) result.Test {
	return result.Test{Name: t.Name, Status: result.NotRun, Message: whyStopped(ctx), Simulated: s.runner.Pool().Host.Simulated}
}

func whyStopped(ctx context.Context) string {
	return fmt.Sprintf("the run was stopped (%v)", context.Cause(ctx))
}
