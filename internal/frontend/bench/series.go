package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/runner"
	"gpushard/internal/format/metric"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// shownOutput is how much of a run's output goes with an error about it.
const shownOutput = 2 << 10

// series is all the runs made under one lease.
type series struct {
	Options
	pattern  *metric.Pattern // nil for wall time
	baseline baseline
	console  *console.Console
	attempt  runner.Attempt

	// unit is that of the first value, or of the baseline. Every other value must agree.
	unit    string
	hasUnit bool
	// outcome and output are those of the latest run.
	outcome proc.Outcome
	output  *result.Capture
}

func (s *series) run(ctx context.Context) (Comparison, error) {
	defer s.console.Progress("")
	against, command := s.commandLines()
	reference, candidate := side{samples: s.baseline.Samples}, side{sample: s.sampler(ctx, "the command", command)}
	if s.Against != "" {
		reference.sample = s.sampler(ctx, "--against", against)
	}
	s.unit, s.hasUnit = s.baseline.Unit, s.baseline.Samples != nil
	for range s.Warmup {
		for _, sample := range []sampler{reference.sample, candidate.sample} {
			if sample == nil {
				continue
			}
			if _, err := sample(); err != nil {
				return Comparison{}, err
			}
		}
	}
	if s.Update {
		return s.record(candidate.sample)
	}
	return s.compare(reference, candidate)
}

func (s *series) sampler(ctx context.Context, which string, args []string) sampler {
	runs := 0
	return func() (float64, error) {
		runs++
		label := fmt.Sprintf("run %d of %s", runs-s.Warmup, which)
		if runs <= s.Warmup {
			label = "a warm-up run of " + which
		}
		s.console.Progress(label)
		value, err := s.measure(ctx, args)
		switch {
		case s.outcome != proc.Outcome{}:
			return 0, errors.New(label + " failed") // the runner says how
		case err != nil:
			return 0, fmt.Errorf("%s: %w", label, err)
		}
		return value, nil
	}
}

func (s *series) measure(ctx context.Context, args []string) (float64, error) {
	s.output = result.NewCapture(shownOutput)
	output := io.MultiWriter(s.attempt.Output, s.output)
	var scanner *metric.Scanner
	if s.pattern != nil {
		scanner = s.pattern.NewScanner()
		output = io.MultiWriter(output, scanner)
	}
	command := s.attempt.Command()
	command.Args, command.Stdout, command.Stderr = args, output, output
	command.Supervised = false // nothing else runs meanwhile, and a supervisor's start-up would be timed
	start := time.Now()
	s.outcome = proc.Run(ctx, command)
	value := metric.Value{Number: time.Since(start).Seconds(), Unit: "s"}
	if scanner != nil {
		var err error
		if value, err = scanner.Value(); err != nil {
			return 0, err
		}
	}
	return value.Base(), s.checkComparable(value)
}

func (s *series) checkComparable(value metric.Value) error {
	unit := ""
	if value.IsTime() {
		unit = "s"
	}
	if !s.hasUnit {
		s.unit, s.hasUnit = unit, true
	}
	switch {
	case !usable(value.Base()):
		return fmt.Errorf("--metric read %s, of which no percentage can be taken; print a positive number with more digits", value)
	case unit != s.unit:
		return fmt.Errorf("--metric read %s, and a time cannot be compared with a number that has no unit; print ns, us, ms or s always or never", value)
	}
	return nil
}
