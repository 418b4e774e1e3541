package lease

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	// checkEvery is how often a ticket's owner looks for what rings no bell: a holder that was
	// killed, a quarantine that expired, and damage to its own file.
	checkEvery  = 500 * time.Millisecond
	remindEvery = time.Minute
)

// ErrQuarantined means that too few GPUs of the pool are in service for the request.
var ErrQuarantined = errors.New("too few healthy GPUs")

// Wait describes what a request is waiting for.
type Wait struct {
	Obstacle Obstacle
	// Holders are the tickets that hold what it wants, and Ahead counts earlier waiters.
	Holders []*Ticket
	Ahead   int
	// Unreadable names the files behind that obstacle.
	Unreadable []string
}

// Acquire queues a request for GPUs of the pool and returns once it is granted, with the cause of
// ctx if that ends first. onWait, if not nil, is called when it has to wait, and then once a minute.
func (d Dir) Acquire(ctx context.Context, request Request, pool []GPU, onWait func(Wait)) (*Lease, error) {
	request.Name = strings.ToValidUTF8(request.Name[:min(len(request.Name), maxNameBytes)], "")
	request.Slots = max(request.Slots, 1)
	l := &Lease{dir: d, ticket: &Ticket{
		ID: randomID(), Request: request, Pool: pool,
		PID: os.Getpid(), UID: os.Geteuid(), Queued: time.Now(),
	}}
	q, err := l.enqueue(ctx)
	if err == nil && l.ticket.Grant == nil {
		err = l.await(ctx, q, onWait)
	}
	if err == nil && l.ticket.Grant.Refused {
		err = ErrQuarantined
	}
	if err != nil {
		l.Release()
		return nil, err
	}
	l.guard()
	return l, nil
}

func (l *Lease) enqueue(ctx context.Context) (*queue, error) {
	// A caller that will not wait for a GPU still waits out the moment for which others hold the mutex.
	patient, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(mutexPatience, func() { cancel(context.Cause(ctx)) }) })()
	s, err := l.dir.lock(patient, l.ticket.Name)
	if err != nil {
		return nil, err
	}
	defer s.unlock()
	q, err := s.readQueue()
	if err != nil {
		return nil, err
	}
	if err := q.join(l.ticket); err != nil {
		return nil, err
	}
	l.request = encodeRequest(l.ticket)
	if err := l.write(s); err != nil {
		return nil, err
	}
	q.grantOffsets[l.ticket.ID], q.awake = len(l.request), l.ticket.ID
	s.grantAll(q)
	return q, nil
}

func (l *Lease) await(ctx context.Context, q *queue, onWait func(Wait)) error {
	var told time.Time
	for {
		if onWait != nil && q != nil && time.Since(told) >= remindEvery {
			onWait(l.describeWait(q))
			told = time.Now()
		}
		l.sleep(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		grant, intact := l.readBack()
		if grant != nil {
			l.ticket.Grant = grant
			return nil
		}
		q = nil
		reminderDue := onWait != nil && time.Since(told) >= remindEvery
		if !intact || reminderDue || !l.dir.settledWithin(checkEvery*4/5) {
			var err error
			if q, err = l.repairAndSettle(ctx); err != nil || l.ticket.Grant != nil {
				return err
			}
			// A quarantine may have left it only GPUs that wait for it.
			if reminderDue && len(q.unreadable) == 0 && q.strands(l.ticket) {
				return ErrDeadlock
			}
		}
	}
}

// sleep returns when the doorbell rings, ctx ends or it is time for a check.
func (l *Lease) sleep(ctx context.Context) {
	fd := int(l.File().Fd())
	bell := mapDoorbell(fd)
	defer bell.close()
	rung := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		ring(fd)
		close(rung)
	})
	bell.wait(checkEvery)
	if !stop() {
		<-rung
	}
}

func (l *Lease) describeWait(q *queue) Wait {
	own := l.ticket
	wait := Wait{Obstacle: q.obstacles[own.ID], Unreadable: q.unreadable}
	for _, other := range q.tickets {
		switch {
		case other.Grant == nil && other.Order < own.Order:
			wait.Ahead++
		case !other.Holds() || other.ID == own.Outer:
		case wait.Obstacle == RunCapped && other.Run == own.Run,
			wait.Obstacle == NodeBusy && other.NodeHold != "",
			wait.Obstacle != RunCapped && slices.ContainsFunc(other.Grant.GPUs, l.inPool):
			wait.Holders = append(wait.Holders, other)
		}
	}
	return wait
}

func (l *Lease) inPool(id string) bool {
	return slices.ContainsFunc(l.ticket.Pool, func(gpu GPU) bool { return gpu.ID == id })
}

// Tickets returns the host's holders and waiters, in the order they came.
func (d Dir) Tickets(ctx context.Context) ([]*Ticket, error) {
	s, err := d.lock(ctx, "reading the queue")
	if err != nil {
		return nil, err
	}
	defer s.unlock()
	q, err := s.settle()
	if err != nil {
		return nil, err
	}
	tickets := slices.DeleteFunc(q.tickets, func(t *Ticket) bool { return t.Grant != nil && t.Grant.Refused })
	slices.SortFunc(tickets, compareOrder)
	return tickets, nil
}
