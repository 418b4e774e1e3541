package suite

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gpushard/internal/config"
	"gpushard/internal/engine/history"
)

// testsNamed makes a test of each word. One that starts with c needs no GPU, and one that ends in ! is in a group of 1.
func testsNamed(words string) (tests []*Test) {
	for name := range strings.FieldsSeq(words) {
		t := &Test{Name: name, Needs: config.Needs{Count: 1}}
		if name[0] == 'c' {
			t.Needs.Count = 0
		}
		if strings.HasSuffix(name, "!") {
			t.Group, t.GroupLimit = "one", 1
		}
		tests = append(tests, t)
	}
	return tests
}

func startAll(q *queue) string {
	var names []string
	for t := q.next(); t != nil; t = q.next() {
		names = append(names, t.Name)
	}
	return strings.Join(names, " ")
}

func TestQueueStartsWhatHasRoom(t *testing.T) {
	for _, c := range []struct {
		name, tests string
		limits      limits
		first       string
		// then is what starts when the first test ends.
		then  string
		width int
	}{
		{"slots", "g1 g2 g3 g4", limits{slots: 2, cores: 8}, "g1 g2", "g3", 2},
		{"the user's cap", "g1 c1 g2 c2", limits{slots: 4, cores: 8, workers: 2}, "g1 c1", "g2", 2},
		{"CPU tests leave cores for the slots", "c1 c2 c3 g1 g2", limits{slots: 2, cores: 4}, "c1 c2 g1 g2", "c3", 4},
		{"a CPU test runs with no spare core", "g1 g2 c1 c2", limits{slots: 2, cores: 1}, "g1 g2 c1", "", 3},
		{"cores come free as GPU tests run out", "g1 c1 c2 c3", limits{slots: 8, cores: 3}, "g1 c1 c2", "c3", 3},
		{"a group holds back only its own", "g1! c1! g2! g3 g4", limits{slots: 2, cores: 4}, "g1! g3", "c1! g4", 4},
	} {
		tests := testsNamed(c.tests)
		q := newQueue(tests, c.limits)
		width, first := q.width(), startAll(q)
		q.finish(tests[0])
		if then := startAll(q); first != c.first || then != c.then || width != c.width {
			t.Errorf("%s: started %q, then %q, with width %d", c.name, first, then, width)
		}
	}
}

func TestATestThatWaitsForAGPULendsItsCore(t *testing.T) {
	q := newQueue(testsNamed("g1 g2 c1 c2 c3 c4"), limits{slots: 2, cores: 3})
	first := startAll(q)
	q.blocked = 2
	if then := startAll(q); first != "g1 g2 c1" || then != "c2 c3" {
		t.Errorf("started %q, then %q", first, then)
	}
}

func TestStagesAreBounded(t *testing.T) {
	tests := testsNamed("g1 g2 g3 g4 g5 g6")
	q := newQueue(tests, limits{slots: 4, cores: 4, workers: 1, preparers: 2, ahead: 3})
	want := func(started, preparing string) {
		t.Helper()
		ran := startAll(q)
		var names []string
		for test := q.nextToPrepare(); test != nil; test = q.nextToPrepare() {
			names = append(names, test.Name)
		}
		if got := strings.Join(names, " "); ran != started || got != preparing {
			t.Fatalf("started %q and prepared %q, want %q and %q", ran, got, started, preparing)
		}
	}
	check := func(test *Test) {
		q.finish(test)
		q.checking++
	}
	want("", "g1 g2")
	q.prepared(tests[1], true)
	want("g2", "g3") // the first to be ready goes first
	q.prepared(tests[2], true)
	want("", "g4")
	q.prepared(tests[0], true)
	want("", "") // three are ahead
	q.prepared(tests[3], false)
	want("", "g5")
	check(tests[1])
	want("g3", "g6")
	check(tests[2])
	want("", "") // two are being checked
	q.checking--
	want("g1", "")
}

func TestPlannedShardsPartTheSuiteEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seconds := rapid.SliceOfN(rapid.IntRange(1, 1000), 1, 60).Draw(t, "seconds")
		shards := rapid.IntRange(1, 70).Draw(t, "shards")
		names, plan := make([]string, len(seconds)), history.Timings{}
		for i, took := range seconds {
			names[i] = fmt.Sprint(i)
			plan[names[i]] = history.Timing{Seconds: float64(took)}
		}
		runs, loads := make([]int, len(names)), make([]int, shards)
		for shard := range shards {
			for _, i := range plannedShard(names, plan, shard+1, shards) {
				runs[i]++
				loads[shard] += seconds[i]
			}
		}
		if slices.Min(runs) != 1 || slices.Max(runs) != 1 || slices.Max(loads)-slices.Min(loads) > slices.Max(seconds) {
			t.Fatalf("runs %v, loads %v", runs, loads)
		}
	})
}

func TestOnlyAKnownSuiteCountsAsShort(t *testing.T) {
	for want, suites := range map[bool][][]time.Duration{
		true:  {{time.Millisecond, 1500 * time.Millisecond}},
		false: {{time.Millisecond, 3 * time.Second}, {time.Millisecond, 0}, {}},
	} {
		for _, times := range suites {
			var s Suite
			for _, usual := range times {
				s.tests = append(s.tests, &Test{usual: usual})
			}
			if got := s.UsuallyUnder(time.Second); got != want {
				t.Errorf("UsuallyUnder(1s) of %v = %v", times, got)
			}
		}
	}
}
