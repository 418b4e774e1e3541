package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gpushard/internal/base/secret"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// Summary is the content of summary.json: a run, and the figures worked out from it.
type Summary struct {
	FormatVersion int    `json:"format_version"`
	Totals        Totals `json:"totals"`
	// GPUs has a row for each GPU that was in the pool or ran something.
	GPUs []Row `json:"gpus"`
	// NoGPU counts the tests of shard-none.xml.
	NoGPU Tally `json:"no_gpu"`
	// Advice is what would shorten the run, the largest saving first.
	Advice []Advice `json:"advice"`
	// Commands takes the place of the run's, and adds their counts.
	Commands []CommandRow `json:"commands,omitempty"`
	Findings
	result.Run

	// failures has the groups of one test too.
	failures []FailureGroup
}

// Totals counts a run's tests. Passed, Flaky, Failures, Skipped and NotRun add up to Tests.
type Totals struct {
	Tests       int        `json:"tests"`
	Passed      int        `json:"passed"`
	Flaky       int        `json:"flaky"`
	Failures    int        `json:"failures"`
	Skipped     int        `json:"skipped"`
	NotRun      int        `json:"not_run"`
	Cached      int        `json:"cached"`
	WallSeconds float64    `json:"wall_seconds"`
	BusySeconds float64    `json:"busy_seconds"`
	Cases       CaseTotals `json:"cases"`
}

// Tally counts the tests of one shard file.
type Tally struct {
	Tests    int `json:"tests"`
	Failures int `json:"failures"`
	Flaky    int `json:"flaky"`
}

// Row is what one GPU did.
type Row struct {
	result.GPU
	Tally
	// Attempts counts everything that ran here, even for tests that belong to another GPU's file.
	Attempts int `json:"attempts"`
	// BusySeconds is the time for which at least one attempt ran here.
	BusySeconds float64 `json:"busy_seconds"`
	// File is the name of the shard file, and empty for a GPU that ran nothing.
	File string `json:"file,omitempty"`
}

// Summarize works out a run's figures. Its tests are as result.Test.Brief gives them.
func Summarize(run result.Run) Summary {
	s := summarize(run)
	for i, test := range s.Tests {
		if test.Cases == nil {
			s.Tests[i].Cases = junit.CountCases(test)
		}
	}
	s.finish()
	return s
}

func secretsOf(run result.Run) secret.Values { return secret.ValuesIn(run.Command).With(run.Secrets) }

// storable returns a copy of the run with no secret and no unknown status.
func storable(run result.Run) result.Run {
	secrets := secretsOf(run)
	run.Command, run.Rerun = secrets.Args(run.Command), secrets.Args(run.Rerun)
	run.Tests, run.Quarantined = append([]result.Test{}, run.Tests...), slices.Clone(run.Quarantined)
	for i, test := range run.Tests {
		run.Tests[i] = test.Checked().Hidden(secrets)
	}
	run.Commands = slices.Clone(run.Commands)
	for i, command := range run.Commands {
		run.Commands[i].Args = secrets.With(secret.ValuesIn(command.Args)).Args(command.Args)
	}
	for i, q := range run.Quarantined {
		run.Quarantined[i].Evidence = secrets.Hide(q.Evidence)
	}
	return run
}

// summarize works out all that does not depend on the tests' cases. The tests keep their XML and output until finish.
func summarize(run result.Run) Summary {
	run = storable(run)
	s := Summary{FormatVersion: result.FormatVersion, Run: run, Commands: commandRows(run)}
	s.Pool = append([]result.GPU{}, run.Pool...)
	rows, spans := map[place]*Row{}, map[place][]span{}
	row := func(gpu result.GPU) *Row {
		if rows[placeOf(gpu)] == nil {
			rows[placeOf(gpu)] = &Row{GPU: gpu}
		}
		return rows[placeOf(gpu)]
	}
	for _, gpu := range run.Pool {
		row(gpu)
	}
	for _, test := range run.Tests {
		s.Simulated = cmp.Or(s.Simulated, test.Simulated)
		s.Totals.add(test)
		if gpu, ok := home(test); ok {
			row(gpu).add(test)
		} else {
			s.NoGPU.add(test)
		}
		for _, attempt := range attemptsOfThisRun(test) {
			s.cover(attempt)
			for _, gpu := range attempt.GPUs {
				row(gpu).Attempts++
				if !attempt.OffGPU() {
					spans[placeOf(gpu)] = append(spans[placeOf(gpu)], span{attempt.Start, attempt.End})
				}
			}
		}
	}
	s.GPUs = []Row{}
	var allBusy time.Duration
	for _, at := range slices.SortedFunc(maps.Keys(rows), place.compare) {
		busy := union(spans[at])
		allBusy += busy
		if rows[at].BusySeconds = seconds(busy); rows[at].Attempts > 0 {
			rows[at].File = shardName(rows[at].GPU)
		}
		s.GPUs = append(s.GPUs, *rows[at])
	}
	s.Totals.BusySeconds, s.Totals.WallSeconds = seconds(allBusy), seconds(span{s.Start, s.End}.length())
	s.Advice = advise(s)
	if !slices.ContainsFunc(s.Tests, result.Test.NeedsRerun) {
		s.Rerun = nil
	}
	return s
}

// cover widens the run's times to hold an attempt, for front ends that could not learn them.
func (s *Summary) cover(attempt result.Attempt) {
	for _, at := range []time.Time{attempt.Queued, attempt.Start, attempt.End} {
		s.Start, s.End = earlier(s.Start, at), later(s.End, at)
	}
}

func (t *Totals) add(test result.Test) {
	t.Tests++
	if test.Cached {
		t.Cached++
	}
	switch {
	case test.Status == result.Passed:
		t.Passed++
	case test.Status == result.Flaky:
		t.Flaky++
	case test.Status == result.Skipped:
		t.Skipped++
	case test.Status.IsFailure():
		t.Failures++
	default:
		t.NotRun++
	}
}

func (t *Tally) add(test result.Test) {
	t.Tests++
	if test.Status.IsFailure() {
		t.Failures++
	} else if test.Status == result.Flaky {
		t.Flaky++
	}
}

// place tells the GPUs of one report apart.
type place struct {
	host  string
	index int
}

func placeOf(gpu result.GPU) place { return place{gpu.Host, gpu.Index} }

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.host, other.host), cmp.Compare(p.index, other.index))
}

func attemptsOfThisRun(test result.Test) []result.Attempt {
	if test.Cached {
		return nil
	}
	return test.Attempts
}

// home returns the GPU that a test is credited to: the first of the last attempt that had any.
func home(test result.Test) (result.GPU, bool) {
	for _, attempt := range slices.Backward(attemptsOfThisRun(test)) {
		if len(attempt.GPUs) > 0 {
			return attempt.GPUs[0], true
		}
	}
	return result.GPU{}, false
}
