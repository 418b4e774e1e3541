package bazel

import (
	"strings"
	"time"

	"gpushard/internal/format/bep"
	"gpushard/internal/result"
)

// lookLimit bounds how long a look at the leases may delay a signal.
const lookLimit = time.Second

// running returns, by label, an attempt for each of the run's tests that holds GPUs now.
// Bazel keeps no result file of a test that it interrupts, so the leases are the only witness.
func (l *Local) running() map[string][]result.Attempt {
	attempts := map[string][]result.Attempt{}
	for _, ticket := range l.tickets() {
		if !ticket.Holds() {
			continue
		}
		attempt := result.Attempt{
			Status: result.NotRun, Message: "it was running when the run was interrupted",
			Share: 1 / float64(max(ticket.Slots, 1)), Queued: ticket.Queued, Start: ticket.Grant.At, End: time.Now(),
		}
		for _, device := range l.granted(ticket) {
			attempt.GPUs = append(attempt.GPUs, device.Record())
		}
		attempts[ticket.Name] = append(attempts[ticket.Name], attempt)
	}
	return attempts
}

// recordsOf returns a command's records. One that a signal cut short names the GPUs that it was on.
func recordsOf(build *bep.Build, running map[string][]result.Attempt) []result.Test {
	if build == nil {
		return nil
	}
	tests := Tests(build)
	unfinished := map[string][]*result.Test{}
	for i, test := range tests {
		if test.Status == result.NotRun && len(test.Attempts) == 0 {
			unfinished[labelOf(test)] = append(unfinished[labelOf(test)], &tests[i])
		}
	}
	for label, attempts := range running {
		// A lease does not say which shard or run it is for.
		if candidates := unfinished[label]; len(candidates) == 1 && len(attempts) == 1 {
			candidates[0].Attempts, candidates[0].Message = attempts, attempts[0].Message
		}
	}
	return tests
}

func labelOf(test result.Test) string { return labelIn(test.Name) }

// labelIn leaves out the shard and run of a test's name.
func labelIn(name string) string {
	label, _, _ := strings.Cut(name, " (")
	return label
}
