package sweep

import (
	"context"
	"fmt"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/result"
)

const (
	redrawEvery = 200 * time.Millisecond
	// logEvery is how often progress is printed where there is no terminal to redraw.
	logEvery = time.Minute
	// maxAnnounced failures are printed as they come. A tuning sweep can have thousands.
	maxAnnounced = 20
	// maxOutputKept bounds the output of failures held for the reports. Later ones keep briefOutput each.
	maxOutputKept = 128 << 20
	briefOutput   = 1 << 10
)

// runPending runs the pending items, and returns the record of all items with what stopped it, if anything.
func (s *Sweep) runPending(ctx context.Context) (result.Run, error) {
	ctx, s.stop = context.WithCancelCause(ctx)
	defer s.stop(nil)
	pending := s.plan.pending(s.Options, s.results.Rows, s.recipe)
	run := s.runner.NewRun("sweep")
	run.Part, run.Tests = s.plan.part, s.testsBefore(pending)
	count := progress{total: len(s.plan.items), earlier: len(s.plan.items) - len(pending)}
	s.announce(count)

	compileJobs := min(s.CompileJobs, len(pending))
	if s.commands.compile == nil {
		compileJobs = 1 // which keeps the input's order
	}
	done := stages[*job]{
		compile: s.compile, run: s.run, verify: s.verify,
		compileJobs: compileJobs, runJobs: s.runJobs(), ahead: min(s.Ahead, len(pending)+1),
	}.process(ctx, pending, s.newJob)
	redraw, log := time.NewTicker(redrawEvery), time.NewTicker(logEvery)
	defer redraw.Stop()
	defer log.Stop()
	defer s.console.Progress("")
	var writeErr error
	outputKept := 0
	for {
		select {
		case <-redraw.C:
			s.console.Progress(count.line(time.Since(run.Start)))
		case <-log.C:
			if !s.redraws {
				s.console.Printf("%s", count.line(time.Since(run.Start)))
			}
		case j, more := <-done:
			if !more {
				if writeErr != nil {
					return run, fmt.Errorf("cannot record a result: %w", writeErr)
				}
				return run, context.Cause(ctx)
			}
			if writeErr == nil && j.test.Status != result.NotRun && j.test.Status != result.Infrastructure {
				if writeErr = s.record(j, &count); writeErr != nil {
					s.stop(writeErr)
				}
			}
			if len(j.test.Attempts) > 0 {
				run.Tests[j.index] = trimOutput(j.test, &outputKept)
			}
			if j.dir != "" {
				removeTree(j.dir)
			}
		}
	}
}

// testsBefore returns the record of each item before any has run.
func (s *Sweep) testsBefore(pending []int) []result.Test {
	tests := make([]result.Test, len(s.plan.items))
	for i, it := range s.plan.items {
		tests[i] = result.Test{Name: it.name, Status: result.NotRun, Simulated: s.pool.Host.Simulated}
		if len(pending) > 0 && pending[0] == i {
			tests[i].Message, pending = "the sweep was stopped first", pending[1:]
			continue
		}
		row := s.results.Rows[s.plan.latest[it.class]]
		tests[i].Status, tests[i].Cached = row.Status, true
		if row.Status != result.Passed {
			tests[i].Message = fmt.Sprintf("%s, in an earlier run: %s", row.Stage, row.Message)
		}
	}
	return tests
}

func (s *Sweep) announce(count progress) {
	line := console.Count(count.total, "configuration")
	if part := s.plan.part; part != nil {
		line = fmt.Sprintf("shard %d of %d: %s of %d", part.Number, part.Of, line, part.SuiteSize)
	}
	if s.plan.merged > 0 {
		line += fmt.Sprintf(" (%s left out)", console.Count(s.plan.merged, "repeat"))
	}
	if count.earlier > 0 {
		line += fmt.Sprintf(", %d already in %s", count.earlier, s.Out)
	}
	s.console.Printf("%s; %d to run on %s", line, count.total-count.earlier, console.Count(len(s.pool.Devices), s.pool.Devices[0].Arch+" GPU"))
}

func (s *Sweep) record(j *job, count *progress) error {
	if err := s.results.Append(j.row); err != nil {
		return err
	}
	s.plan.note(j.class, len(s.results.Rows)-1, true)
	if count.finished++; !j.row.Status.IsFailure() {
		return nil
	}
	if count.failed++; count.failed <= maxAnnounced {
		s.console.Printf("%.200s: %s", console.Printable(j.name), j.test.Message)
	} else if count.failed == maxAnnounced+1 {
		s.console.Printf("further failures go only to %s and the reports", s.Out)
	}
	return nil
}

func trimOutput(test result.Test, kept *int) result.Test {
	test = test.Brief()
	for i := range test.Attempts {
		if *kept > maxOutputKept {
			test.Attempts[i].Output = result.CutMiddle(test.Attempts[i].Output, briefOutput)
		}
		*kept += len(test.Attempts[i].Output)
	}
	return test
}
