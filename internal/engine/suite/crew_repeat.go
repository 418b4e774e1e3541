package suite

import (
	"context"

	"gpushard/internal/engine/runner"
	"gpushard/internal/result"
)

// Repeat runs a test that already has its result, for the state that it leaves in the worker.
// It records nothing. next is the test that will follow.
func (t *Turn) Repeat(ctx context.Context, earlier, next *Test, execute func(context.Context, *Turn, runner.Attempt) runner.Verdict) result.Test {
	m := t.member
	defer m.session.Progress.Leave(earlier.Name)
	again := &Turn{member: m, Test: &Test{Name: earlier.Name, Index: earlier.Index, Needs: earlier.Needs, Workarounds: t.Test.Workarounds}}
	again.Next, again.WholePool = next, t.WholePool
	m.locked(func() { again.needs = m.kind.leaseFor(earlier.Needs) })
	return again.Run(ctx, func(ctx context.Context, attempt runner.Attempt) runner.Verdict { return execute(ctx, again, attempt) })
}
