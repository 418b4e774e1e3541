// Package bep reads the file that Bazel 6 to 9 write for --build_event_json_file or --build_event_binary_file.
package bep

import (
	"net/url"
	"slices"
	"time"
)

// Build is what the events say of one Bazel command. The client's environment is left out.
type Build struct {
	// ID is the invocation's UUID, and Version is Bazel's.
	ID, Version string
	Command     string
	Workspace   string
	// TestLogs maps a configuration's ID to its local testlogs folder.
	TestLogs   map[string]string
	Start, End time.Time
	// ExitName, such as SUCCESS or INTERRUPTED, is empty if the events end before the build did.
	ExitName string
	ExitCode int
	// Failure is Bazel's first account of why the command failed, where that is no target's doing.
	Failure string
	// PatternFailed says that a target pattern could not be loaded, so Targets may lack some.
	PatternFailed bool
	// Torn marks a file that ends in the middle of an event.
	Torn bool
	// Options are the command's effective options in order, with configs expanded. Values may be secrets.
	Options []Option
	// Runners counts spawns by how they ran, such as "linux-sandbox" or "remote cache hit".
	// Bazel's "total" and "internal" are left out. It is nil if the events end before the counts.
	Runners map[string]int
	// CacheErrors are the distinct complaints about a cache in Bazel's progress text.
	CacheErrors []CacheError
	// Status has the keys and values of the workspace status files.
	Status map[string]string
	// Targets are the top-level ones, in the order of their first event.
	Targets []*Target
}

// Option is one of Bazel's options under its canonical name. A boolean's value is "1" or "0",
// unless the user spelled it out, as in --flag=false.
type Option struct {
	Name  string `json:"optionName"`
	Value string `json:"optionValue"`
}

// Option returns the last value given to an option, named without dashes, and whether it was given.
func (b *Build) Option(name string) (string, bool) {
	for _, option := range slices.Backward(b.Options) {
		if option.Name == name {
			return option.Value, true
		}
	}
	return "", false
}

// Target is a top-level target.
type Target struct {
	Label  string
	IsTest bool
	// Configured says that Bazel analysed the target, and so that IsTest and Tags are known.
	Configured bool
	Tags       []string
	// Rule is the name of the target's rule, such as cc_test.
	Rule string
	// Built says that everything the target needs was built. BuildFailure says why not, if Bazel did.
	Built        bool
	BuildFailure string
	// RunFailure says why Bazel could not execute the test at all, as when its sandbox does not start.
	RunFailure string
	// Aborted is Bazel's reason for giving the target up, such as ANALYSIS_FAILURE, SKIPPED or USER_INTERRUPTED.
	Aborted, AbortDetail string
	// Status is Bazel's verdict over all shards and runs, and empty if it gave none.
	Status string
	// Results has an entry for each attempt at each shard and run, in the order of the events.
	Results []TestResult
	// Planned lists the shards and runs that Bazel announced, whether or not they have a result.
	Planned []TestID
}

// TestID names a test action within its target. Shard and Run count from 1.
type TestID struct {
	Configuration string
	Shard, Run    int
}

// TestResult is one attempt at a test action.
type TestResult struct {
	TestID
	// Attempt counts from 1.
	Attempt int
	// Status is Bazel's: PASSED, FLAKY, TIMEOUT, FAILED, INCOMPLETE, REMOTE_FAILURE and so on.
	Status, Detail string
	// Cached marks a result from any cache: the output base's own, a disk cache or a remote one.
	Cached bool
	// Strategy is how it ran, such as "linux-sandbox" or "remote".
	Strategy string
	Start    time.Time
	Duration time.Duration
	// Outputs maps names such as test.xml and test.log to URIs.
	Outputs map[string]string
}

// OutputPath returns the local path that the events give for an output, or "" if they give none.
// With minimal downloads the file need not exist.
func (r TestResult) OutputPath(name string) string {
	uri, err := url.Parse(r.Outputs[name])
	if err != nil || uri.Scheme != "file" {
		return ""
	}
	return uri.Path
}
