package ctest

import (
	"context"
	"fmt"
	"slices"

	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/suite"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// runUndivided gives a ctest whose tests cannot be reached the whole pool, as one test.
func (c *call) runUndivided(mode string) (int, error) {
	if c.options.Shards > 0 {
		return result.ExitBadInput, fmt.Errorf("--num-shards cannot divide a ctest with %s; remove one of them", mode)
	}
	whole := suite.Shard(c.Session, []string{"ctest " + mode}, 0, 0)
	declared := config.Declaration{Source: "ctest " + mode, Set: map[string]string{"count": "all"}}
	var err error
	if whole[0].Needs, whole[0].Why, err = c.Needs(config.Subject{Name: whole[0].Name, Declared: []config.Declaration{declared}, Env: c.Env}); err != nil {
		return result.ExitBadInput, err
	}
	one, err := suite.New(c.Session, whole, suite.Options{})
	if err != nil {
		return result.ExitOwnFailure, err
	}
	c.Console.Warnf("with %s, ctest's tests cannot have a lease each, so ctest runs as one test, and no rule or workaround for them applies", mode)
	code := 0
	_ = one.Run(c.Context, func(_ context.Context, _ *suite.Test, run func(runner.Job) result.Test) {
		ran := run(runner.Job{
			Args: slices.Concat([]string{c.options.Ctest}, c.options.Args), Env: c.Env,
			Execute: func(ctx context.Context, attempt runner.Attempt) runner.Verdict {
				command := attempt.Command()
				command.Dir, command.Stdin = c.Dir, c.options.Stdin
				c.connect(&command, nil, attempt.Output)
				return runner.Verdict{Outcome: proc.Run(ctx, command)}
			},
		})
		code = ran.Deciding().ExitCode
	})
	return code, nil
}
