package bep

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// MaxEventBytes bounds one event. A file may hold any number of them.
const MaxEventBytes = 256 << 20

// ErrNotEvents is the error for input that does not start as a build event file does.
var ErrNotEvents = errors.New("not a build event file; Bazel writes one when given --build_event_json_file")

// ReadFile reads the events in a file. Its errors begin with the path.
func ReadFile(path string) (*Build, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	build, err := Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return build, nil
}

// Read reads events in JSON, one to a line, or in binary. A torn last event is dropped and noted in Build.Torn.
func Read(input io.Reader) (*Build, error) {
	buffered := bufio.NewReaderSize(input, 64<<10)
	head, err := buffered.Peek(64)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	binary := startsAsBinary(head)
	if !binary && !bytes.HasPrefix(bytes.Join(bytes.Fields(head), nil), []byte(`{"id":{"`)) {
		return nil, ErrNotEvents
	}
	r := reader{build: &Build{TestLogs: map[string]string{}}, targets: map[string]*Target{}}
	lines := bufio.NewScanner(buffered)
	lines.Buffer(nil, MaxEventBytes)
	unit, toJSON := "line", func(line []byte) ([]byte, error) { return bytes.TrimSpace(line), nil }
	if binary {
		lines.Split(splitBinary)
		unit, toJSON = "record", binaryToJSON
	}
	var damage error
	for number := 1; lines.Scan(); number++ {
		line, err := toJSON(lines.Bytes())
		if err == nil && len(line) == 0 {
			continue
		}
		if damage != nil {
			return nil, damage
		}
		if bytes.HasPrefix(line, []byte(`{"id":{"namedSet"`)) {
			continue // lists of output files, which are most of a large build's bytes
		}
		var e event
		if err != nil || json.Unmarshal(line, &e) != nil {
			// The decoder's own message may quote the line, which may hold a secret.
			damage = fmt.Errorf("%s %d is not a build event", unit, number)
			continue
		}
		r.add(&e)
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return nil, fmt.Errorf("an event is longer than the limit of %d MiB", MaxEventBytes>>20)
	} else if err != nil {
		return nil, err
	}
	r.build.Torn = damage != nil
	for id, bin := range r.build.TestLogs {
		r.build.TestLogs[id] = filepath.Join(r.execRoot, filepath.Dir(bin), "testlogs")
	}
	return r.build, nil
}

type reader struct {
	build    *Build
	targets  map[string]*Target
	execRoot string
}

func (r *reader) add(e *event) {
	b := r.build
	switch {
	case e.Started != nil:
		b.ID, b.Version, b.Command = e.Started.UUID, e.Started.BuildToolVersion, e.Started.Command
		b.Workspace, b.Start = e.Started.WorkspaceDirectory, e.Started.StartTime
	case e.Finished != nil:
		b.End, b.ExitName, b.ExitCode = e.Finished.FinishTime, e.Finished.ExitCode.Name, e.Finished.ExitCode.Code
		b.Failure = cmp.Or(b.Failure, e.Finished.FailureDetail.Message)
	case e.Aborted != nil && (e.ID.Pattern != nil || e.ID.PatternSkipped != nil):
		b.Failure, b.PatternFailed = cmp.Or(b.Failure, e.Aborted.Description), true
	case e.WorkspaceStatus != nil:
		b.Status = map[string]string{}
		for _, item := range e.WorkspaceStatus.Item {
			b.Status[item.Key] = item.Value
		}
	case e.WorkspaceInfo != nil:
		r.execRoot = e.WorkspaceInfo.LocalExecRoot
	case e.Configuration != nil:
		b.TestLogs[e.ID.Configuration.ID] = e.Configuration.MakeVariable.BINDIR
	case e.Action != nil:
		if message := e.Action.FailureDetail.Message; e.Action.Type == "TestRunner" && message != "" {
			r.target(e.Action.Label).RunFailure = message
		}
	case e.Progress != nil:
		b.noteCacheErrors(e.Progress.Stderr)
	case e.StructuredCommandLine != nil:
		if e.StructuredCommandLine.CommandLineLabel == "canonical" {
			b.Options = e.StructuredCommandLine.options()
		}
	case e.BuildMetrics != nil:
		b.Runners = map[string]int{}
		for _, runner := range e.BuildMetrics.ActionSummary.RunnerCount {
			if runner.Name != "total" && runner.Name != "internal" {
				b.Runners[runner.Name] += runner.Count
			}
		}
	default:
		if id := e.ID.target(); id != nil {
			r.target(id.Label).add(e, id)
		}
	}
}

func (r *reader) target(label string) *Target {
	target := r.targets[label]
	if target == nil {
		target = &Target{Label: label}
		r.targets[label] = target
		r.build.Targets = append(r.build.Targets, target)
	}
	return target
}

func (t *Target) add(e *event, id *targetID) {
	t.IsTest = t.IsTest || e.ID.TestResult != nil || e.ID.TestSummary != nil
	switch {
	case e.Aborted != nil:
		if t.Aborted == "" {
			t.Aborted, t.AbortDetail = cmp.Or(e.Aborted.Reason, "UNKNOWN"), e.Aborted.Description
		}
	case e.Configured != nil:
		t.Configured, t.Tags, t.Rule = true, e.Configured.Tag, strings.TrimSuffix(e.Configured.TargetKind, " rule")
		// Bazel requires this ending of test rules' names, and forbids it to others.
		t.IsTest = t.IsTest || strings.HasSuffix(t.Rule, "_test")
	case e.Completed != nil:
		t.Built, t.BuildFailure = e.Completed.Success, e.Completed.FailureDetail.Message
		for _, child := range e.Children {
			if child.TestResult != nil && child.TestResult.Label == t.Label {
				t.Planned = append(t.Planned, child.TestResult.testID())
			}
		}
	case e.TestResult != nil:
		t.Results = append(t.Results, e.TestResult.convert(id))
	case e.TestSummary != nil:
		t.Status = e.TestSummary.OverallStatus
	}
}
