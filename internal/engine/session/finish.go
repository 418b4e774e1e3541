package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpushard/internal/engine/history"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// gitPatience bounds the question of which commit this is, which a report can do without.
const gitPatience = 2 * time.Second

// respelled is an error whose text names flags as the tool at hand does.
type respelled struct {
	error
	text string
}

func (e respelled) Error() string { return e.text }
func (e respelled) Unwrap() error { return e.error }

// finish settles the exit code, and writes the report and the history.
func (s *Session) finish(code int, err error) (int, error) {
	s.Record.mu.Lock()
	defer s.Record.mu.Unlock()
	if signal := s.Signal(); signal != 0 && (code == 0 || !s.OwnSignals) {
		code = result.ExitSignalBase + int(signal)
	}
	err = cmp.Or(err, s.checkRerun(code == 0))
	if err = s.respell(cmp.Or(err, s.Record.problem)); err != nil {
		code = cmp.Or(code, result.ExitOwnFailure)
	}
	if s.Flags.DryRun {
		if s.Outer != nil && s.Outer.DryRun {
			return code, errors.Join(err, s.handOver(result.Run{}))
		} else if s.Outer != nil {
			_ = s.handOver(result.Run{}) // it has no results to lose
		}
		if code == 0 {
			if err = s.printDryRun(); err != nil {
				code = result.ExitOwnFailure
			}
		}
		return code, err
	}
	run := s.completeRecord()
	tests, hasTests := run.Tests, len(run.Tests) > 0
	s.markFailures(tests)
	if hasTests && s.Outer == nil && s.Record.ranEverything() && s.Rerun == nil && !run.Interrupted {
		s.warnOfUnusedSettings(run)
	}
	// CI reads a test that did not run as skipped, so without this it would publish a broken run as green.
	if code != 0 && !slices.ContainsFunc(run.Tests, func(t result.Test) bool { return t.Status.IsFailure() }) {
		run.Tests = append(run.Tests, s.ownFailure(code, err))
	}
	if writeErr := s.publish(run, hasTests); writeErr != nil {
		code, err = cmp.Or(code, result.ExitOwnFailure), errors.Join(err, s.respell(writeErr))
	}
	if s.Outer != nil {
		if handErr := s.handOver(run); handErr != nil {
			s.Console.Warnf("%v", handErr) // the script's report says so too
		}
	}
	if s.planner != nil && hasTests && !s.Record.unmeasured {
		s.History.Save(context.WithoutCancel(s.Context), tests, history.ClassOf(s.Runner.Pool()))
	}
	// A pager may take its time, unless the run has to end.
	if !s.OwnSignals && !s.Record.timedOut.Load() {
		s.Console.Flush(s.Context)
	}
	return code, err
}

func (s *Session) respell(err error) error {
	if err == nil {
		return nil
	}
	return respelled{err, s.Flags.Spelling.Respell(err.Error())}
}

func (s *Session) completeRecord() result.Run {
	run := s.Record.run
	run.Tool, run.Start, run.End = s.Tool, s.start, time.Now()
	run.Host, _ = os.Hostname() // a report can do without
	run.Command, run.SettingsFile = s.Command, s.Settings.File
	run.Interrupted = run.Interrupted || s.Signal() != 0
	var checkable bool
	if run.Part, checkable = s.Record.part(); !checkable {
		s.Console.Warnf("the commands of this run had different --num-shards or --run-shard, so a merge cannot check it")
	}
	if s.Rerun != nil {
		run.Part = nil // it is only some of its shard
	}
	if run.Rerun == nil {
		run.Rerun = s.commandToRerun()
	}
	if s.Record.taken != nil { // a suite's tests end in any order
		slices.SortFunc(run.Tests, func(a, b result.Test) int { return cmp.Compare(a.Name, b.Name) })
	}
	if s.Runner != nil && (s.ReportDir != "" || s.Table != nil) {
		s.Runner.Describe(&run)
	}
	return run
}

// OwnFailureName names the record of a failure that is no test's.
func OwnFailureName(tool string) string { return "(" + tool + ")" }

func (s *Session) ownFailure(code int, err error) result.Test {
	own := result.Test{Name: OwnFailureName(s.Tool), Extra: true}
	if own.Status, own.Message = explainOwnFailure(code, err); s.Signal() != 0 {
		own.Status, own.Message = result.Infrastructure, "the run was "+context.Cause(s.Context).Error()
	}
	return own
}

// explainOwnFailure blames gpushard for an error, and without one, the command for its exit code.
func explainOwnFailure(code int, err error) (result.Status, string) {
	if err != nil {
		return result.Infrastructure, "gpushard could not complete the run: " + err.Error()
	}
	return result.Failed, fmt.Sprintf("the command exited with code %d, though no test failed", code)
}

// publish writes the report before it prints anything, since nobody may be reading.
func (s *Session) publish(run result.Run, hasTests bool) (err error) {
	var summary report.Summary
	if s.ReportDir != "" {
		run.Commit = s.commit()
		summary, err = report.Publish(s.ReportDir, run)
	} else if s.Table != nil {
		summary = report.Summarize(run)
	}
	if !hasTests && run.Part == nil && run.Commands == nil {
		return err
	}
	if s.Table != nil {
		summary.Rerun = nil
		s.Console.Above(func() { summary.PrintTable(s.Table) })
		defer s.Console.Above(func() { report.PrintRerun(s.Table, run) }) // it is the last line, after the one that names the report
	}
	if s.ReportDir != "" && err == nil && !s.Unannounced {
		s.Console.Printf("report: %s", filepath.Join(s.ReportDir, report.PageFile))
	}
	return err
}

func (s *Session) commit() string {
	ctx, cancel := context.WithTimeout(context.Background(), gitPatience)
	defer cancel()
	git := exec.CommandContext(ctx, "git", "rev-parse", "HEAD")
	git.Dir, git.Env, git.WaitDelay = s.Dir, s.Env, gitPatience
	if out, err := git.Output(); err == nil {
		return strings.TrimSpace(string(out))
	}
	return ""
}
