package bep

import (
	"strings"
	"time"
)

// event holds the fields of Bazel's BuildEvent that a Build is made from. Each is in schema.go too.
type event struct {
	ID       eventID
	Children []eventID
	Aborted  *struct{ Reason, Description string }
	Started  *struct {
		UUID, BuildToolVersion, Command, WorkspaceDirectory string
		StartTime                                           time.Time
	}
	Finished *struct {
		FinishTime time.Time
		ExitCode   struct {
			Name string
			Code int
		}
		FailureDetail struct{ Message string }
	}
	Progress              *struct{ Stderr string }
	StructuredCommandLine *commandLine
	BuildMetrics          *struct {
		ActionSummary struct {
			RunnerCount []struct {
				Name  string
				Count int
			}
		}
	}
	WorkspaceStatus *struct {
		Item []struct{ Key, Value string }
	}
	WorkspaceInfo *struct{ LocalExecRoot string }
	Configuration *struct{ MakeVariable struct{ BINDIR string } }
	Configured    *struct {
		TargetKind string
		Tag        []string
	}
	Completed *struct {
		Success       bool
		FailureDetail struct{ Message string }
	}
	TestResult *testResult
	Action     *struct {
		Label, Type   string
		FailureDetail struct{ Message string }
	}
	TestSummary *struct{ OverallStatus string }
}

type eventID struct {
	TargetConfigured, TargetCompleted, TestResult, TestSummary *targetID
	Configuration                                              struct{ ID string }
	Pattern, PatternSkipped                                    *struct{}
}

type targetID struct {
	Label, Aspect       string
	Configuration       struct{ ID string }
	Shard, Run, Attempt int
}

// target returns the target that the event is about, or nil. An aspect's events are about none.
func (id eventID) target() *targetID {
	for _, target := range []*targetID{id.TargetConfigured, id.TargetCompleted, id.TestResult, id.TestSummary} {
		if target != nil && target.Aspect == "" {
			return target
		}
	}
	return nil
}

func (id *targetID) testID() TestID {
	return TestID{Configuration: id.Configuration.ID, Shard: id.Shard, Run: id.Run}
}

type commandLine struct {
	CommandLineLabel string
	Sections         []struct {
		SectionLabel string
		OptionList   struct{ Option []Option }
	}
}

// options leaves out what the client passes to the server: its environment and the rc files' raw lines.
func (c *commandLine) options() []Option {
	var options []Option
	for _, section := range c.Sections {
		if section.SectionLabel != "command options" {
			continue
		}
		for _, option := range section.OptionList.Option {
			if option.Name != "client_env" && option.Name != "default_override" && option.Name != "rc_source" {
				options = append(options, option)
			}
		}
	}
	return options
}

type testResult struct {
	Status, StatusDetails string
	CachedLocally         bool
	TestAttemptStart      time.Time
	TestAttemptDuration   string
	TestActionOutput      []struct{ Name, URI string }
	ExecutionInfo         struct {
		Strategy       string
		CachedRemotely bool
	}
}

func (r *testResult) convert(id *targetID) TestResult {
	duration, _ := time.ParseDuration(r.TestAttemptDuration) // absent when zero
	outputs := make(map[string]string, len(r.TestActionOutput))
	for _, output := range r.TestActionOutput {
		outputs[output.Name] = output.URI
	}
	info := r.ExecutionInfo
	return TestResult{
		TestID:   id.testID(),
		Attempt:  id.Attempt,
		Status:   r.Status,
		Detail:   r.StatusDetails,
		Cached:   r.CachedLocally || info.CachedRemotely || strings.HasSuffix(info.Strategy, "cache hit"),
		Strategy: info.Strategy,
		Start:    r.TestAttemptStart,
		Duration: duration,
		Outputs:  outputs,
	}
}
