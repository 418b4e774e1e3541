package lit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"gpushard/internal/base/console"
)

const redrawInterval = 200 * time.Millisecond

// activity is a test that is under way.
type activity struct {
	name  string
	place string // such as "on GPU 3"
	since time.Time
}

// monitor says what all of a run's lits are doing: in a progress line on a terminal, and
// everywhere in a heartbeat, for CI services that end a silent job.
type monitor struct {
	console *console.Console

	mu                  sync.Mutex
	total, done, failed int
	underWay            map[*test]activity
	drawing             int // the lits that have left the terminal's last line to us
}

func (m *monitor) watch(ctx context.Context, heartbeat time.Duration) {
	redraw := time.Tick(redrawInterval)
	beat := time.Tick(heartbeat) // nil, and so silent, for 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-redraw:
			m.update(func() {
				if m.drawing > 0 {
					m.console.Progress(m.describe())
				}
			})
		case <-beat:
			m.update(func() {
				if len(m.underWay) > 0 {
					m.console.Printf("%s", m.describe())
				}
			})
		}
	}
}

func (m *monitor) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

// begin counts a lit's tests, and returns what to call before that lit prints its summary.
func (m *monitor) begin(tests int, draw bool) (end func()) {
	m.update(func() { m.total += tests })
	if !draw {
		return func() {}
	}
	m.update(func() { m.drawing++ })
	return func() {
		m.update(func() {
			m.drawing--
			m.console.Progress("")
		})
	}
}

func (m *monitor) place(t *test, place string) {
	m.update(func() { m.underWay[t] = activity{t.Name, place, time.Now()} })
}

func (m *monitor) finish(t *test, failed bool) {
	m.update(func() {
		delete(m.underWay, t)
		m.done++
		if failed {
			m.failed++
		}
	})
}

// describe names the oldest test first, since that is the one that may be hung.
func (m *monitor) describe() string {
	var line strings.Builder
	fmt.Fprintf(&line, "%d of %d done", m.done, m.total)
	if m.failed > 0 {
		fmt.Fprintf(&line, ", %d failed", m.failed)
	}
	separator := "; running "
	for _, a := range slices.SortedFunc(maps.Values(m.underWay), func(a, b activity) int { return a.since.Compare(b.since) }) {
		fmt.Fprintf(&line, "%s%s (%s %s)", separator, console.Printable(a.name), time.Since(a.since).Round(time.Second), a.place)
		separator = ", "
	}
	return line.String()
}
