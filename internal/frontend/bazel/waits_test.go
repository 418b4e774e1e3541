package bazel

import (
	"slices"
	"strings"
	"testing"
	"time"

	"gpushard/internal/format/bep"
	"gpushard/internal/result"
)

func TestAWaitIsBlamedOnTheTestThatBazelCouldNotQueue(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(int64(second), 0) }
	ran := func(name string, gpus int, share float64, start, end int) result.Test {
		attempt := result.Attempt{GPUs: make([]result.GPU, gpus), Share: share, Queued: at(start), Start: at(start), End: at(end)}
		return result.Test{Name: name, Status: result.Passed, Attempts: []result.Attempt{attempt}}
	}
	victim := ran("//:victim", 1, 0.25, 15, 20)
	victim.Status, victim.Attempts[0].Queued = result.TimedOut, at(10)
	tests := []result.Test{
		victim, ran("//:pair (shard 1 of 2)", 2, 1, 9, 15), ran("//:pair (shard 2 of 2)", 2, 1, 9, 15), ran("//:earlier", 2, 1, 0, 5),
		ran("//:small", 1, 0.25, 9, 15), ran("//:tagged", 2, 1, 9, 15), ran("//:rule", 2, 1, 9, 15),
		{Name: "//:not_run"},
	}
	build := &bep.Build{Targets: []*bep.Target{{Label: "//:tagged", Tags: []string{"resources:gpu:2"}}, {Label: "//:rule", Rule: "_gpu_test"}}}
	victims := slices.DeleteFunc(slices.Clone(tests), func(test result.Test) bool { return !lostTimeWaiting(test) })
	for byTag, want := range map[bool][]string{
		true:  {"//:pair resources:gpu:2"},
		false: {"//:pair exclusive-if-local", "//:tagged exclusive-if-local"},
	} {
		var got []string
		for _, advice := range unqueued(build, tests, victims, 0.25, byTag) {
			words := strings.Fields(advice)
			got = append(got, words[0]+" "+words[len(words)-1])
		}
		if !slices.Equal(got, want) {
			t.Errorf("queueing by tag is %t: got %q, want %q", byTag, got, want)
		}
	}
}
