package session

import (
	"cmp"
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

// Progress says what a run is doing: in a line at the foot of a terminal, and everywhere in a
// heartbeat, for CI services that end a silent job. It is safe for concurrent use.
type Progress struct {
	console *console.Console

	mu                  sync.Mutex
	total, done, failed int
	// since is set for tests so alike that their pace says when they will end.
	since    time.Time
	underWay map[string]activity
	drawing  int // the suites that have left the terminal's last line to us
}

// Begin counts a list of tests, and returns what to call before the tool prints its summary.
func (s *Session) Begin(tests int, draw bool) (end func()) {
	p := &s.Progress
	p.locked(func() {
		if p.underWay == nil {
			p.underWay = map[string]activity{}
			go p.watch(s.Context, s.Flags.Heartbeat)
		}
		if p.total += tests; draw {
			p.drawing++
		}
	})
	return func() {
		p.locked(func() {
			if draw {
				p.drawing--
				p.console.Progress("")
			}
		})
	}
}

// Estimate adds the time left to the progress line, from the pace of the tests since the first call.
func (p *Progress) Estimate() { p.locked(func() { p.since = cmp.Or(p.since, time.Now()) }) }

// Place says where the test with this name in the report is now, as in "on GPU 3".
func (p *Progress) Place(name, place string) {
	p.locked(func() {
		if p.underWay != nil { // a worker may wait for its GPU before any list has begun
			p.underWay[name] = activity{name, place, time.Now()}
		}
	})
}

// Leave says that nothing is being done for a test for now.
func (p *Progress) Leave(name string) { p.locked(func() { delete(p.underWay, name) }) }

// Done counts a test as finished.
func (p *Progress) Done(name string, failed bool) {
	p.locked(func() {
		delete(p.underWay, name)
		if p.done++; failed {
			p.failed++
		}
	})
}

func (p *Progress) locked(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *Progress) watch(ctx context.Context, heartbeat time.Duration) {
	redraw := time.Tick(redrawInterval)
	beat := time.Tick(heartbeat) // nil, and so silent, for 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-redraw:
			p.locked(func() {
				if p.drawing > 0 {
					p.console.Progress(p.describe())
				}
			})
		case <-beat:
			p.locked(func() {
				if len(p.underWay) > 0 {
					p.console.Printf("%s", p.describe())
				}
			})
		}
	}
}

// describe names the oldest test first, since that is the one that may be hung.
func (p *Progress) describe() string {
	var line strings.Builder
	fmt.Fprintf(&line, "%d of %d done", p.done, p.total)
	if p.failed > 0 {
		fmt.Fprintf(&line, ", %d failed", p.failed)
	}
	if !p.since.IsZero() && p.done > 0 {
		fmt.Fprintf(&line, ", ETA %s", (time.Since(p.since) / time.Duration(p.done) * time.Duration(p.total-p.done)).Round(time.Second))
	}
	separator := "; running "
	for _, a := range slices.SortedFunc(maps.Values(p.underWay), func(a, b activity) int { return a.since.Compare(b.since) }) {
		fmt.Fprintf(&line, "%s%s (%s %s)", separator, console.Printable(a.name), time.Since(a.since).Round(time.Second), a.place)
		separator = ", "
	}
	return line.String()
}
