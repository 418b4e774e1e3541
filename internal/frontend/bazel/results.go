package bazel

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpushard/internal/base/secret"
	"gpushard/internal/format/bep"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// Tests returns a record for each shard and run of each test of a build, in order of label.
// The verdict is always Bazel's; the wrapper's XML adds the GPUs, the waits and the cause.
func Tests(build *bep.Build) []result.Test {
	targets := slices.SortedFunc(slices.Values(build.Targets), func(a, b *bep.Target) int { return strings.Compare(a.Label, b.Label) })
	var tests []result.Test
	for _, target := range targets {
		actions := testActions(build, target)
		for _, action := range actions {
			tests = append(tests, action.test())
		}
		// A test that was built and has no actions was left out by a filter.
		if len(actions) == 0 && !target.Built && (target.IsTest || !target.Configured) {
			tests = append(tests, withoutResult(target.Label, target))
		}
	}
	// Without --keep_going, a broken library stops tests that do not depend on it, and is itself no test.
	if broken := firstUnbuilt(targets); broken != nil {
		for i := range tests {
			if tests[i].Message == stoppedFirst {
				tests[i].Message += ": " + broken.Label + " failed to build"
			}
		}
	}
	return tests
}

const stoppedFirst = "Bazel stopped before the test had a result"

// withoutResult explains a test that Bazel did not run to an end.
func withoutResult(name string, target *bep.Target) result.Test {
	test := result.Test{Name: name, Status: result.NotRun}
	switch {
	case target.BuildFailure != "" || target.Status == "FAILED_TO_BUILD":
		test.Status, test.Message = result.Failed, withDetail("failed to build", target.BuildFailure)
	case target.Aborted == "ANALYSIS_FAILURE" || target.Aborted == "LOADING_FAILURE":
		test.Status, test.Message = result.Failed, withDetail("Bazel could not analyse the target", target.AbortDetail)
	case strings.Contains(target.RunFailure, "TEST_SHARD_STATUS_FILE"):
		test.Status, test.Message = result.Failed, "the test has a shard_count, but did not touch TEST_SHARD_STATUS_FILE to say that it divides its cases"
	case target.RunFailure != "":
		test.Status, test.Message = result.Infrastructure, withDetail("Bazel could not execute the test", target.RunFailure)
	case target.Aborted == "SKIPPED" && !target.Built:
		test.Status, test.Message = result.Skipped, withDetail("skipped by Bazel", target.AbortDetail)
	case target.Aborted == "USER_INTERRUPTED":
		test.Message = "the run was interrupted"
	default:
		test.Message = withDetail(stoppedFirst, target.AbortDetail)
	}
	return test
}

func withDetail(message, detail string) string {
	if line, _, _ := strings.Cut(detail, "\n"); line != "" {
		return fmt.Sprintf("%s: %.500s", message, secret.Text(line))
	}
	return message
}

// testAction is one shard and run of a test.
type testAction struct {
	target *bep.Target
	name   string
	// logDir is where Bazel puts the action's files on this host.
	logDir string
	// buildEnd is zero if the events stop short of it.
	buildEnd time.Time
	attempts []bep.TestResult
}

func testActions(build *bep.Build, target *bep.Target) []testAction {
	byID := map[bep.TestID][]bep.TestResult{}
	for _, id := range target.Planned {
		byID[id] = nil
	}
	for _, attempt := range target.Results {
		byID[attempt.TestID] = append(byID[attempt.TestID], attempt)
	}
	shards, runs, configurations := 1, 1, map[string]bool{}
	for id := range byID {
		shards, runs, configurations[id.Configuration] = max(shards, id.Shard), max(runs, id.Run), true
	}
	ids := slices.SortedFunc(maps.Keys(byID), func(a, b bep.TestID) int {
		return cmp.Or(strings.Compare(a.Configuration, b.Configuration), a.Shard-b.Shard, a.Run-b.Run)
	})
	actions := make([]testAction, len(ids))
	for i, id := range ids {
		var parts []string
		if shards > 1 {
			parts = append(parts, fmt.Sprintf("shard %d of %d", id.Shard, shards))
		}
		if runs > 1 {
			parts = append(parts, fmt.Sprintf("run %d of %d", id.Run, runs))
		}
		folder := strings.ReplaceAll(strings.Join(parts, " "), " ", "_")
		if len(configurations) > 1 {
			parts = append(parts, fmt.Sprintf("configuration %.7s", id.Configuration))
		}
		action := testAction{target: target, name: target.Label, buildEnd: build.End, attempts: byID[id]}
		if len(parts) > 0 {
			action.name += " (" + strings.Join(parts, ", ") + ")"
		}
		if logs := build.TestLogs[id.Configuration]; logs != "" {
			action.logDir = filepath.Join(logs, labelPath(target.Label), folder)
		}
		slices.SortStableFunc(action.attempts, func(a, b bep.TestResult) int { return a.Attempt - b.Attempt })
		actions[i] = action
	}
	return actions
}

func labelPath(label string) string {
	repository, rest, _ := strings.Cut(label, "//")
	if repository = strings.TrimLeft(repository, "@"); repository != "" {
		repository = "external/" + repository
	}
	return filepath.Join(repository, strings.Replace(rest, ":", "/", 1))
}

func (a testAction) test() result.Test {
	if len(a.attempts) == 0 {
		return withoutResult(a.name, a.target)
	}
	var test result.Test
	var attempts []result.Attempt
	for i, attempt := range a.attempts {
		test = a.readAttempt(attempt, a.xmlPath(attempt, i == len(a.attempts)-1))
		attempts = append(attempts, test.Attempts...)
	}
	test.Name, test.Attempts = a.name, attempts
	if test.Log = a.attempts[len(a.attempts)-1].OutputPath("test.log"); test.Log == "" && a.logDir != "" {
		test.Log = filepath.Join(a.logDir, "test.log")
	}
	// The second case is --runs_per_test_detects_flakes, under which one run's pass excuses another's failure.
	if test.Status == result.Passed && len(a.attempts) > 1 || test.Status.IsFailure() && a.target.Status == "FLAKY" {
		test.Status = result.Flaky
	}
	return test
}

// xmlPath returns an attempt's JUnit file if this host has it.
func (a testAction) xmlPath(attempt bep.TestResult, final bool) string {
	path := attempt.OutputPath("test.xml")
	if path == "" && a.logDir != "" {
		// Unless told not to, Bazel names the remote cache's copy even of a file that it wrote here.
		if path = filepath.Join(a.logDir, "test.xml"); !final {
			path = filepath.Join(a.logDir, "test_attempts", fmt.Sprintf("attempt_%d.xml", attempt.Attempt))
		}
	}
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

// readAttempt joins Bazel's account of one attempt with the wrapper's, which may hold several of its own.
func (a testAction) readAttempt(attempt bep.TestResult, xmlPath string) result.Test {
	remote := attempt.Strategy == "remote"
	test, recorded := junit.ReadRecord(xmlPath)
	// The attempt's own times cannot tell a later run's file: its start precedes the wait in Bazel's queue, and its duration omits it.
	if recorded && !attempt.Cached && !remote && !a.buildEnd.IsZero() && test.Last().Queued.After(a.buildEnd) {
		recorded, xmlPath = false, ""
	}
	if !recorded {
		test = result.Test{JUnitPath: xmlPath}
	}
	if len(test.Attempts) == 0 {
		end := attempt.Start.Add(attempt.Duration)
		test.Attempts = []result.Attempt{{Status: test.Status, Queued: attempt.Start, Start: attempt.Start, End: end}}
	}
	if test.Cached = attempt.Cached; test.Cached || remote {
		for i := range test.Attempts {
			test.Attempts[i].GPUs, test.Attempts[i].Share = nil, 0 // none of this run's
		}
	}
	if remote && test.Message == "" {
		test.Message = "ran on a remote worker"
	}
	if status, message := verdict(attempt, test.Status); status != test.Status {
		last := &test.Attempts[len(test.Attempts)-1]
		test.Status, last.Status, last.Message = status, status, message
	}
	return test
}

// verdict keeps the wrapper's status where it says more than Bazel's and does not contradict it.
func verdict(attempt bep.TestResult, wrappers result.Status) (result.Status, string) {
	switch attempt.Status {
	case "PASSED", "FLAKY":
		if wrappers == result.Flaky || wrappers == result.Skipped {
			return wrappers, ""
		}
		return result.Passed, ""
	case "TIMEOUT":
		if wrappers == result.Infrastructure {
			return wrappers, ""
		}
		return result.TimedOut, "Bazel's timeout ended the test"
	case "FAILED":
		if wrappers.IsFailure() {
			return wrappers, ""
		}
		return result.Failed, withDetail("Bazel reports a failure", attempt.Detail)
	case "REMOTE_FAILURE":
		return result.Infrastructure, withDetail("remote execution failed", attempt.Detail)
	case "FAILED_TO_BUILD":
		return result.Failed, withDetail("failed to build", attempt.Detail)
	}
	return result.NotRun, withDetail("Bazel stopped the test", attempt.Detail)
}
