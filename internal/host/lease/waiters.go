package lease

import (
	"context"
	"slices"

	"golang.org/x/sys/unix"
)

// Waiters returns the tickets that wait for one of the lease's GPUs. It is cheap when nobody waits.
// A directory that cannot be read has none.
func (l *Lease) Waiters(ctx context.Context) (waiters []*Ticket) {
	fd, err := l.dir.open()
	if err != nil {
		return nil
	}
	nobody := readState(fd).NobodyWaits
	if _ = unix.Close(fd); nobody {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, mutexPatience)
	defer cancel()
	s, err := l.dir.lock(ctx, l.ticket.Name)
	if err != nil {
		return nil
	}
	defer s.unlock()
	q, err := s.settle()
	if err != nil {
		return nil
	}
	for _, ticket := range q.tickets {
		obstacle := q.obstacles[ticket.ID]
		wanted := slices.ContainsFunc(ticket.Pool, func(gpu GPU) bool { return slices.Contains(l.GPUs(), gpu.ID) })
		if ticket.Grant == nil && wanted && obstacle != HostFull && ticket.Outer == l.ticket.Outer && (obstacle != RunCapped || ticket.Run == l.ticket.Run) {
			waiters = append(waiters, ticket)
		}
	}
	return waiters
}
