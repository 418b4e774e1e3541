package bazel

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/runner"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/health"
	"gpushard/internal/host/lease"
	"gpushard/internal/host/proc"
)

// A test is known to be unkillable 17 s after its timeout. These two share what is left of the 30 s.
const (
	// stuckSeconds is how long a run must have had no test left but unkillable ones to be stopped.
	stuckSeconds = 6
	// stuckPatience lets such a Bazel write out its events. It will not end by itself.
	stuckPatience = 2 * time.Second
)

// tickets returns the run's holders and waiters, or none if the lease directory cannot be read in time.
func (l *Local) tickets() []*lease.Ticket {
	if len(l.Pool.Devices) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookLimit)
	defer cancel()
	tickets, _ := lease.Dir{Path: l.LeaseDir}.Tickets(ctx)
	return slices.DeleteFunc(tickets, func(t *lease.Ticket) bool { return t.Run != l.RunID })
}

// granted returns the GPUs of a ticket that holds some.
func (l *Local) granted(ticket *lease.Ticket) []gpu.Device {
	return slices.DeleteFunc(slices.Clone(l.Pool.Devices), func(d gpu.Device) bool { return !slices.Contains(ticket.Grant.GPUs, d.ID) })
}

// stopWhenStuck ends the run as SIGTERM would once only unkillable tests are left of it. Bazel
// waits for every process of a test, and so would never finish.
func (l *Local) stopWhenStuck(ctx context.Context, messages *console.Console) {
	for stuckFor := 0; stuckFor < stuckSeconds; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if stuckFor++; !l.onlyUnkillableLeft() {
			stuckFor = 0
		}
	}
	messages.Printf("stopping Bazel, which waits for a test that SIGKILL did not end; see 'gpushard quarantine list'")
	_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
}

// patience returns how long a Bazel that is told to stop now is worth waiting for.
func (l *Local) patience() time.Duration {
	if l.onlyUnkillableLeft() {
		return stuckPatience
	}
	return stopPatience
}

func (l *Local) onlyUnkillableLeft() bool {
	if len(l.Pool.Devices) == 0 {
		return false
	}
	entries, _ := lease.Dir{Path: l.LeaseDir}.Quarantined()
	entries = slices.DeleteFunc(entries, func(q lease.Quarantine) bool { return !strings.HasPrefix(q.Evidence, proc.UnkillableMark) })
	if len(entries) == 0 {
		return false
	}
	tickets := l.tickets()
	return len(tickets) > 0 && !slices.ContainsFunc(tickets, func(t *lease.Ticket) bool {
		return !t.Holds() || !slices.ContainsFunc(entries, func(q lease.Quarantine) bool { return slices.Contains(t.Grant.GPUs, q.GPU) })
	})
}

// endTests kills the tests that an interrupted Bazel has left. Bazel kills their wrappers outright,
// so the GPUs of those that cannot be killed are quarantined from here.
func (l *Local) endTests(messages *console.Console) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*lookLimit)
	defer cancel()
	var ending sync.WaitGroup
	defer ending.Wait()
	for _, ticket := range l.tickets() {
		ending.Go(func() {
			evidence := runner.KillUnderLease(ticket.ID)
			if evidence != "" && ticket.Holds() {
				health.Monitor{Leases: lease.Dir{Path: l.LeaseDir}, Console: messages, QuarantineFor: l.QuarantineFor}.Condemn(ctx, l.granted(ticket), evidence)
			}
		})
	}
}
