package lease

import "strings"

// lockPrefix starts the ID of a named lock. No GPU's ID does.
const lockPrefix = "lock:"

// Lock returns a named lock as a GPU, to be requested whole. The queue then gives a request all of
// its locks at once and in turn, and a gpushard that knows nothing of locks grants them correctly.
func Lock(name string) GPU { return GPU{ID: lockPrefix + name} }

func isLock(id string) bool { return strings.HasPrefix(id, lockPrefix) }

// Locks returns the IDs of the named locks that a ticket holds or waits for.
func (t *Ticket) Locks() (ids []string) {
	for _, gpu := range t.Pool {
		ids = append(ids, gpu.ID)
	}
	if t.Holds() {
		ids = t.Grant.GPUs
	}
	if len(ids) == 0 || !isLock(ids[0]) {
		return nil
	}
	return ids
}
