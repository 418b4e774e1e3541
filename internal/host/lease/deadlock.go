package lease

import (
	"errors"
	"slices"
)

// ErrDeadlock means that a request could be granted only after a lease that it runs within had ended.
var ErrDeadlock = errors.New("deadlock")

// join gives a new ticket its place: the last, or the first if those ahead of it wait for a lease
// that it runs within. It fails if neither place would ever be served.
func (q *queue) join(ticket *Ticket) error {
	q.tickets, ticket.Order = append(q.tickets, ticket), q.nextOrder()
	if q.strands(ticket) {
		if ticket.Order = 0; q.strands(ticket) {
			return ErrDeadlock
		}
	}
	return nil
}

// strands reports whether a ticket would still wait when all that can end had ended. A holder
// cannot end while a ticket lives that runs within it.
func (q *queue) strands(own *Ticket) bool {
	// Without locks, a request within a lease competes only with others within it.
	if len(own.Within) == 0 || !slices.ContainsFunc(q.tickets, func(t *Ticket) bool { return t.Locks() != nil }) {
		return false
	}
	for tickets, before := slices.Clone(q.tickets), -1; len(tickets) != before; {
		served, awaited := map[string]bool{}, map[string]bool{}
		for _, decision := range Place(tickets, q.quarantined, Rotation{}) {
			served[decision.Ticket.ID] = decision.Grant != nil
		}
		if served[own.ID] {
			return false
		}
		for _, ticket := range tickets {
			for _, id := range ticket.Within {
				awaited[id] = true
			}
		}
		before = len(tickets)
		tickets = slices.DeleteFunc(tickets, func(t *Ticket) bool { return served[t.ID] || t.Grant != nil && !awaited[t.ID] })
	}
	return true
}
