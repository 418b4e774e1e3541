package store

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// The tests run on synctest's clock, so they take no time and their figures are exact.
func TestBudget(t *testing.T) {
	const ms = time.Millisecond
	paced := Pace{Request: 250 * ms, BytesPerSecond: 1000}
	type work = func(context.Context, *callClock) error
	taking := func(d time.Duration, err error) work {
		return func(ctx context.Context, _ *callClock) error {
			select {
			case <-time.After(d):
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	moving := func(chunks, bytes int, then time.Duration) work {
		return func(ctx context.Context, clock *callClock) error {
			for i := 0; i < chunks && taking(100*ms, nil)(ctx, clock) == nil; i++ {
				clock.moved(bytes)
			}
			return errors.Join(ctx.Err(), taking(then, nil)(ctx, clock))
		}
	}
	for _, test := range []struct {
		name           string
		pace           Pace
		calls          []work
		rounds, atOnce int
		spent          bool
		took           time.Duration
	}{
		{"with no pace all waiting counts", Pace{}, []work{taking(300*ms, nil)}, 100, 1, true, Patience},
		{"calls that wait together count once", Pace{}, []work{taking(time.Second, nil)}, 3, 50, false, 3 * time.Second},
		{"a cache that keeps pace is kept", paced, []work{taking(200*ms, ErrNotFound)}, 100, 1, false, 20 * time.Second},
		{"hiccups are forgiven", paced, []work{taking(500*ms, nil), taking(0, nil)}, 100, 1, false, 50 * time.Second},
		{"a slow cache is dropped", paced, []work{taking(1750*ms, ErrNotFound)}, 100, 8, true, Patience + 750*ms},
		{"a hung cache is dropped", paced, []work{taking(time.Hour, nil)}, 100, 8, true, Patience + 250*ms},
		{"failures earn no time", paced, []work{taking(200*ms, errRefused)}, 100, 1, true, Patience},
		{"a long transfer that moves is kept", paced, []work{moving(600, 200, 0)}, 1, 1, false, time.Minute},
		{"a stall after a fast start is dropped", paced, []work{moving(10, 1e6, time.Hour)}, 1, 1, true, Patience + 1250*ms},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				warnings, start := 0, time.Now()
				budget := NewBudget(NewClient(Endpoint{directory: "unused"}), test.pace, func(error) { warnings++ })
				for range test.rounds {
					for _, call := range test.calls {
						var group sync.WaitGroup
						for range test.atOnce {
							group.Go(func() { budget.use(t.Context(), "work", call) })
						}
						group.Wait()
					}
				}
				if took := time.Since(start); took != test.took || budget.Spent() != test.spent || (warnings == 1) != test.spent {
					t.Errorf("took %v with %d warnings, spent %t; want %v, spent %t", took, warnings, budget.Spent(), test.took, test.spent)
				}
			})
		})
	}
}
