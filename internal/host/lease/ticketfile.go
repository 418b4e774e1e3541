package lease

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
)

// A ticket's file has four lines: the doorbell's word and the format, the request, the pool, and
// the grant once there is one. Its owner writes the first three. Whoever holds the mutex adds the
// fourth, which counts only with its newline, so a writer that dies half way has granted nothing.
const (
	ticketSuffix = ".ticket"
	formatLine   = " gpushard ticket 1\n"
	maxNameBytes = 200
)

var errUnreadable = errors.New("unreadable ticket")

func ticketID(fileName string) (string, bool) {
	id, ok := strings.CutSuffix(fileName, ticketSuffix)
	return id, ok && len(id) == 16 && strings.Trim(id, "0123456789abcdef") == ""
}

// encodeRequest returns the lines that a ticket's owner writes.
func encodeRequest(ticket *Ticket) []byte {
	return append(append([]byte(bellSilent+formatLine), jsonLine(ticket)...), jsonLine(ticket.Pool)...)
}

func jsonLine(value any) []byte {
	data, _ := json.Marshal(value) // these types always encode
	return append(data, '\n')
}

// pools keeps decoded pools by their text, since all the waiters of a run have the same one.
type pools map[string][]GPU

// decodeTicket also returns the offset at which the grant belongs.
func decodeTicket(id string, data []byte, known pools) (*Ticket, int, error) {
	lines := bytes.SplitAfterN(data, []byte("\n"), 4)
	if len(lines) < 4 || len(lines[0]) != len(bellSilent+formatLine) || !bytes.HasSuffix(lines[0], []byte(formatLine)) {
		return nil, 0, errUnreadable
	}
	ticket := &Ticket{ID: id}
	if json.Unmarshal(lines[1], ticket) != nil || ticket.Slots < 1 || ticket.Count < 0 {
		return nil, 0, errUnreadable
	}
	grantOffset := len(data) - len(lines[3])
	if bytes.IndexByte(lines[3], '\n') >= 0 {
		ticket.Grant = &Grant{}
		if json.Unmarshal(lines[3], ticket.Grant) != nil || ticket.Holds() && len(ticket.Grant.GPUs) != ticket.Count {
			return nil, 0, errUnreadable
		}
		return ticket, grantOffset, nil
	}
	pool, ok := known[string(lines[2])]
	if !ok {
		if json.Unmarshal(lines[2], &pool) != nil {
			return nil, 0, errUnreadable
		}
		known[string(lines[2])] = pool
	}
	ticket.Pool = pool
	return ticket, grantOffset, nil
}
