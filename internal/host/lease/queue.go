package lease

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// queue is the live tickets, as read with the mutex held.
type queue struct {
	tickets []*Ticket
	// grantOffsets says where each ticket's grant belongs in its file.
	grantOffsets map[string]int
	// unreadable names live tickets that are damaged or of a newer format.
	unreadable  []string
	obstacles   map[string]Obstacle
	quarantined map[string]bool
	// awake is the ticket of the caller that is reading the queue, whose bell need not ring.
	awake string
}

// readQueue reads every ticket, and removes those whose lock nobody holds.
func (s *session) readQueue() (*queue, error) {
	names, err := s.list()
	if err != nil {
		return nil, s.dir.explain(err)
	}
	q := &queue{grantOffsets: map[string]int{}, obstacles: map[string]Obstacle{}, quarantined: map[string]bool{}}
	for _, entry := range readQuarantine(s.fd, time.Now()) {
		q.quarantined[entry.GPU] = true
	}
	known := pools{}
	for _, name := range names {
		id, ok := ticketID(name)
		if !ok {
			continue
		}
		data, alive, err := s.readTicket(name)
		if err != nil {
			return nil, s.dir.explain(err)
		}
		if !alive {
			discard(s.fd, name)
			continue
		}
		if ticket, offset, err := decodeTicket(id, data, known); err != nil {
			q.unreadable = append(q.unreadable, name)
		} else {
			q.tickets, q.grantOffsets[id] = append(q.tickets, ticket), offset
		}
	}
	return q, nil
}

func (s *session) list() (names []string, err error) {
	if _, err := unix.Seek(s.fd, 0, 0); err != nil {
		return nil, err
	}
	buffer := make([]byte, 16<<10)
	for {
		n, err := unix.ReadDirent(s.fd, buffer)
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

func (s *session) readTicket(name string) (data []byte, alive bool, err error) {
	fd, size, err := openShared(s.fd, name)
	if errors.Is(err, errForeign) {
		return nil, s.isLocked(name), nil
	}
	if errors.Is(err, unix.ENOENT) {
		return nil, false, nil // released since the listing
	}
	if err != nil {
		return nil, false, err
	}
	defer unix.Close(fd)
	if unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB) == nil {
		return nil, false, nil
	}
	return readAll(fd, size), true, nil
}

// isLocked tells a live ticket whose mode was changed from something planted under a ticket's name.
func (s *session) isLocked(name string) bool {
	fd, err := unix.Openat(s.fd, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return errors.Is(unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

func (q *queue) nextOrder() uint64 {
	var last uint64
	for _, ticket := range q.tickets {
		last = max(last, ticket.Order)
	}
	return last + 1
}

// settle reads the queue and grants what can be granted.
func (s *session) settle() (*queue, error) {
	q, err := s.readQueue()
	if err == nil {
		s.grantAll(q)
	}
	return q, err
}

// grantAll grants on behalf of every waiter, so one that is stopped blocks only its own share.
func (s *session) grantAll(q *queue) {
	state := readState(s.fd)
	now := time.Now()
	if len(q.unreadable) > 0 {
		for _, ticket := range q.tickets {
			q.obstacles[ticket.ID] = Unreadable
		}
	} else {
		for _, decision := range Place(q.tickets, q.quarantined, state.Rotation) {
			ticket := decision.Ticket
			if decision.Grant == nil {
				q.obstacles[ticket.ID] = decision.Obstacle
				continue
			}
			decision.Grant.At = now
			if s.deliver(q, ticket.ID, decision.Grant) == nil {
				ticket.Grant = decision.Grant
			} else {
				q.obstacles[ticket.ID] = Unreadable
			}
		}
	}
	state.Settled, state.NobodyWaits = now.UnixNano(), len(q.obstacles)+len(q.unreadable) == 0
	writeState(s.fd, state)
}

func (s *session) deliver(q *queue, id string, grant *Grant) error {
	fd, size, err := openShared(s.fd, id+ticketSuffix)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	line, offset := jsonLine(grant), q.grantOffsets[id]
	if size > int64(offset+len(line)) {
		if err := unix.Ftruncate(fd, int64(offset)); err != nil { // the rest of a torn grant
			return err
		}
	}
	if err := writeAll(fd, line, int64(offset)); err != nil {
		return err
	}
	if id != q.awake {
		ring(fd)
	}
	return nil
}
