package sweep

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"gpushard/internal/engine/runner"
	"gpushard/internal/frontend/sweep/space"
	"gpushard/internal/result"
)

const maxCandidatesBytes = 64 << 20 // for each problem

// unlisted is a problem whose candidates could not be had. It costs the other problems nothing.
type unlisted struct {
	values []string
	reason error
}

// listCandidates replaces each problem of the input with a configuration for each of its candidates.
// It is done on every resume, so that a candidate which is no longer offered cannot win.
func (s *Sweep) listCandidates(ctx context.Context) error {
	problems := s.input.configs
	lists, failures := make([][]string, len(problems)), make([]error, len(problems))
	var total atomic.Int64
	err := s.forEach(ctx, len(problems), func(ctx context.Context, i int) error {
		lists[i], failures[i] = s.candidatesOf(ctx, problems[i].Values)
		if total.Add(int64(len(lists[i]))) > space.MaxConfigs {
			return fmt.Errorf("--candidates gave more than the limit of %d configurations; split the problems", space.MaxConfigs)
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.input.configs = make([]space.Config, 0, total.Load())
	for i, problem := range problems {
		if failures[i] != nil {
			s.unlisted = append(s.unlisted, unlisted{problem.Values, fmt.Errorf("--candidates: %w", failures[i])})
		}
		for _, candidate := range lists[i] {
			s.input.configs = append(s.input.configs, space.Config{Values: s.input.withCandidate(problem.Values, candidate), Line: problem.Line})
		}
	}
	_, err = parseCommands(s.Options, s.input, s.pool.Devices) // the candidates must be fit for their places too
	return err
}

func (s *Sweep) candidatesOf(ctx context.Context, problem []string) (candidates []string, err error) {
	ctx, cancel := within(ctx, s.CompileTimeout)
	defer cancel()
	text, err := s.textOf(ctx, s.commands.candidates, problem, nil, maxCandidatesBytes)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%w after %s", runner.ErrOutOfTime, s.CompileTimeout)
	} else if err != nil {
		return nil, err
	}
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		if err := space.CheckValue(line); err != nil {
			return nil, err
		}
		candidates = append(candidates, line)
	}
	if candidates == nil {
		return nil, errors.New("it printed no candidate")
	}
	return candidates, nil
}

func (s *Sweep) recordUnlisted() {
	for _, problem := range s.unlisted {
		name, now, status := s.input.name(problem.values), time.Now(), result.Failed
		if errors.Is(problem.reason, runner.ErrOutOfTime) {
			status = result.TimedOut
		}
		s.announceFailure(name, problem.reason.Error())
		s.session.Record.Add(result.Test{Name: name, Status: status, Extra: true, Attempts: []result.Attempt{{
			Status: status, Cause: result.CauseTest, Message: problem.reason.Error(), Queued: now, Start: now, End: now,
		}}})
	}
}
