package bench

import (
	"context"
	"errors"
	"fmt"
	"io"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/runner"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// shownOutput is how much of a run's output goes with an error about it.
const shownOutput = 2 << 10

// series is all the runs made under one lease.
type series struct {
	Options
	read    reader
	console *console.Console
	attempt runner.Attempt

	// outcome and output are those of the latest run.
	outcome proc.Outcome
	output  *result.Capture
}

// run gives each benchmark of the gate its verdict, unless a run fails or cannot be read.
func (s *series) run(ctx context.Context, g *gate) error {
	defer s.console.Progress("")
	against, command := s.commandLines()
	var reference sampler
	candidate := s.sampler(ctx, "the command", command)
	if s.Against != "" {
		reference = s.sampler(ctx, "--against", against)
	}
	for range s.Warmup {
		if reference != nil {
			if _, err := reference(); err != nil {
				return err
			}
		}
		if err := g.take(candidate.onlyErrors, false); err != nil {
			return err
		}
	}
	if s.Update {
		return g.record(candidate)
	}
	return g.compare(reference, candidate)
}

func (s *series) sampler(ctx context.Context, which string, args []string) sampler {
	runs := 0
	return func() ([]reading, error) {
		runs++
		label := fmt.Sprintf("run %d of %s", runs-s.Warmup, which)
		if runs <= s.Warmup {
			label = "a warm-up run of " + which
		}
		s.console.Progress(label)
		readings, err := s.measure(ctx, args)
		switch {
		case s.outcome != proc.Outcome{}:
			return nil, errors.New(label + " failed") // the runner says how
		case err != nil:
			return nil, fmt.Errorf("%s: %w", label, err)
		case len(readings) > maxBenchmarks:
			return nil, fmt.Errorf("%s gave more than the limit of %d benchmarks", label, maxBenchmarks)
		}
		return readings, nil
	}
}

func (s *series) measure(ctx context.Context, args []string) ([]reading, error) {
	s.output = result.NewCapture(shownOutput)
	output := io.MultiWriter(s.attempt.Output, s.output)
	command := s.attempt.Command()
	command.Args, command.Stdout, command.Stderr = args, output, output
	command.Supervised = false // nothing else runs meanwhile, and a supervisor's start-up would be timed
	finish, err := s.read(&command)
	if err != nil {
		return nil, err
	}
	s.outcome = proc.Run(ctx, command)
	s.outcome.Stopped = s.outcome.Stopped || ctx.Err() != nil
	return finish()
}
