package workaround

import (
	"context"
	"crypto/sha256"
	"fmt"

	"gpushard/internal/config"
	"gpushard/internal/host/lease"
	"gpushard/internal/result"
)

const maxNamedFailures = 20

// trialResult is what the affected tests did in one run without the workaround.
type trialResult struct {
	// Ran counts the tests that reached a verdict, and Unfinished those that did not.
	Ran        int `json:"ran"`
	Unfinished int `json:"unfinished"`
	// Failures describes the first few tests that failed.
	Failures []string `json:"failures"`
}

// trialRecord lies in the lease directory, the one place that tests reach from any sandbox.
func trialRecord(trial config.Trial) lease.Record[trialResult] {
	return lease.Record[trialResult]{Name: fmt.Sprintf("trial-%.8x", sha256.Sum256([]byte(trial.ID))), Version: 1}
}

// RecordTrial files the verdict of a test that the workaround on trial affects.
func RecordTrial(ctx context.Context, leases lease.Dir, trial config.Trial, test result.Test) error {
	skipped := test.Status == result.Skipped || test.Status == result.Passed && ranNoCase(test)
	return trialRecord(trial).Edit(ctx, leases, func(r *trialResult) {
		deciding := test.Deciding()
		// A test that ran and blamed its setup counts as a failure, since that is what many workarounds mend.
		unstarted := deciding.Cause == result.CauseSetup && (deciding.ExitCode == result.ExitNotFound || deciding.ExitCode == result.ExitCannotExecute)
		switch {
		case skipped:
		case test.Status == result.NotRun, test.Status == result.Infrastructure, unstarted:
			r.Unfinished++
		default:
			r.Ran++
			if test.Status.IsFailure() && len(r.Failures) < maxNamedFailures {
				r.Failures = append(r.Failures, test.Name+": "+deciding.Describe())
			}
		}
	})
}

// collectTrial returns what was filed for a trial, and removes it.
func collectTrial(leases lease.Dir, trial config.Trial) (trialResult, error) {
	defer trialRecord(trial).Remove(leases)
	return trialRecord(trial).Read(leases)
}
