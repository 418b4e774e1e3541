// Package result defines the record that every front end produces and every report is made from.
package result

import (
	"time"

	"gpushard/internal/base/secret"
)

// FormatVersion is the version of the JSON form of these records.
const FormatVersion = 1

// Status is the verdict on a test or on one attempt at it.
type Status string

// The verdicts. Only a whole test can be Flaky.
const (
	Passed   Status = "passed"
	Flaky    Status = "flaky" // passed after a retry
	Failed   Status = "failed"
	TimedOut Status = "timed_out"
	Crashed  Status = "crashed" // ended by a signal that gpushard did not send or forward
	Skipped  Status = "skipped" // ran, and declared itself unsupported or not applicable
	NotRun   Status = "not_run" // never started, or cut short when the run was stopped
	// Infrastructure means that gpushard could not run the test: no lease in time, or no healthy GPU.
	Infrastructure Status = "infrastructure"
)

// IsFailure reports whether the status counts as a failure in reports.
func (s Status) IsFailure() bool {
	return s == Failed || s == TimedOut || s == Crashed || s == Infrastructure
}

// Cause says whose fault a failed attempt was.
type Cause string

// The causes of a failure.
const (
	CauseDevice   Cause = "device"
	CauseCrowding Cause = "crowding"
	CauseSetup    Cause = "setup"
	CauseTest     Cause = "test"
)

// GPU identifies a device in a record.
type GPU struct {
	Index int    `json:"index"`
	ID    string `json:"id"`
	Arch  string `json:"arch"`
	PCI   string `json:"pci,omitempty"`
	// Host is set only in merged reports, where it keeps GPUs with the same index apart.
	Host string `json:"host,omitempty"`
}

// Attempt is one execution of a test's command, with the wait for its lease.
type Attempt struct {
	Status Status `json:"status"`
	// GPUs is empty when the attempt needed no lease or never got one.
	GPUs []GPU `json:"gpus,omitempty"`
	// Share is the fraction of each GPU's slots that the attempt held, up to 1.
	Share float64 `json:"share,omitempty"`
	// Spare marks an attempt that ran outside the slots, as it was expected to use no GPU.
	Spare bool  `json:"spare,omitempty"`
	Usage Usage `json:"usage,omitzero"`
	// Queued is when the lease was asked for. Start equals End if the command never started.
	Queued time.Time `json:"queued"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
	// ExitCode is what `gpushard run` exits with: 128 plus the signal's number when Signal is set.
	ExitCode int `json:"exit_code"`
	Signal   int `json:"signal,omitempty"`
	// Cause and Message are set on failures. Message is one line.
	Cause   Cause  `json:"cause,omitempty"`
	Message string `json:"message,omitempty"`
	// Group names the subset of cases that ran when a workaround split the test. Attempts with the
	// same Group are retries of each other, and the last of them decides.
	Group       string   `json:"group,omitempty"`
	Workarounds []string `json:"workarounds,omitempty"`
	// Shortfalls are the cases that skipped for want of devices or memory, one for each reason.
	// TooNarrow marks an attempt that does not count, since the rest of the pool might have run them.
	Shortfalls []Shortfall `json:"shortfalls,omitempty"`
	TooNarrow  bool        `json:"too_narrow,omitempty"`
	// Output is stdout and stderr, cut in the middle when long. It may hold any bytes.
	Output string `json:"output,omitempty"`
	// FrameworkXML is what the test's framework wrote as JUnit XML, possibly torn; nil if nothing.
	FrameworkXML []byte `json:"-"`
	// FrameworkParsed takes the place of FrameworkXML for a large file. Package junit sets and reads it.
	FrameworkParsed any `json:"-"`
	// Secrets are the values to hide in whatever is stored of the attempt.
	Secrets secret.Values `json:"-"`
	// Metric is the number that a timed attempt measured.
	Metric *float64 `json:"metric,omitempty"`

	// ToolRetried marks a pass that took a retry by the test's own tool, Final a failure that no
	// retry may overturn, and EmptyGroup a group that the tool found no case in.
	ToolRetried, Final, EmptyGroup bool `json:"-"`
	// FailedAsExpected marks a Skipped attempt that did run.
	FailedAsExpected bool `json:"-"`
	// Detail is the front end's own, for telling its tool the result.
	Detail any `json:"-"`
}

// Wait is the time spent waiting for the lease.
func (a Attempt) Wait() time.Duration { return a.Start.Sub(a.Queued) }

// Duration is the time for which the command ran.
func (a Attempt) Duration() time.Duration { return a.End.Sub(a.Start) }

// Test is the outcome of one test: a Bazel test's shard and run, a lit test or a sweep row.
type Test struct {
	// Name is unique in a run.
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Message explains a status that no attempt explains, such as why the test did not run.
	Message string `json:"message,omitempty"`
	// Command is the Number of the script's command that ran it, or 0.
	Command int `json:"command,omitempty"`
	// Novelty is set on a failure, in a run that keeps a history.
	Novelty Novelty `json:"novelty,omitempty"`
	// Cached marks a result from an earlier run, which is never credited to a GPU of this one.
	Cached bool `json:"cached,omitempty"`
	// Extra marks work that is not on the list which shards divide, such as the check of a sweep's winner.
	Extra bool `json:"extra,omitempty"`
	// Simulated is the --simulate specification, when the GPUs were pretend ones.
	Simulated string `json:"simulated,omitempty"`
	// Attempts are in the order they ran. The test belongs to the last one's first GPU.
	Attempts []Attempt `json:"attempts,omitempty"`
	// Log is the path of the file that holds the test's whole output, if its tool keeps one.
	Log string `json:"log,omitempty"`
	// Cases counts the cases of the test's framework. When it is nil, reports count them from the XML.
	Cases *Cases `json:"cases,omitempty"`
	// JUnitPath names a finished JUnit file whose cases stand for this test in the shard files.
	// When it is empty or unreadable, the cases are made from the attempts.
	JUnitPath string `json:"-"`
}

// Last returns the final attempt, or a zero one if there was none.
func (t Test) Last() Attempt {
	if len(t.Attempts) == 0 {
		return Attempt{}
	}
	return t.Attempts[len(t.Attempts)-1]
}

// Deciding returns the attempt behind the test's verdict: the final attempt of the first group
// that did not pass, or else the last attempt of all.
func (t Test) Deciding() Attempt {
	for i, attempt := range t.Attempts {
		final := i == len(t.Attempts)-1 || t.Attempts[i+1].Group != attempt.Group
		if final && attempt.Status != Passed && attempt.Status != Skipped {
			return attempt
		}
	}
	return t.Last()
}
