package bazel

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"gpushard/internal/cache/jit"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/session"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// Request is a Bazel command as the user gave it.
type Request struct {
	// Options need no Tool or Dir.
	session.Options
	Program Program
	Line    bazelrc.CommandLine
	// Prefix is what stood before Bazel's own words, as in ["gpushard", "bazel", "--gpus=0-3"].
	Prefix []string
}

// Test runs Bazel's test or coverage command under the wrapper, and reports however it ends.
func Test(r Request) (int, error) {
	var cache *CacheRecording
	defer func() { cache.PrintLine() }()
	return r.inSession(nil, func(c *Command, s *session.Session) (int, error) {
		defer s.Record.Update(c.hideSecrets)
		var err error
		if !s.Flags.DryRun {
			defer c.prepareProgram()()
			cache, err = c.UseCache(s)
		}
		if err = cmp.Or(err, s.OpenHistory()); err != nil {
			return refusal(err)
		}
		tests, err := c.plan(s)
		if err == nil && s.Rerun != nil {
			var selected bool
			if tests, selected = c.narrowTo(s.Rerun, tests); !selected {
				return 0, nil // the session fails a run that has none of the failures
			}
		}
		if err == nil && s.Flags.DryRun {
			list(s, tests)
			return 0, nil
		}
		if err == nil {
			err = c.wrap(s, tests)
		}
		if err = cmp.Or(err, context.Cause(s.Context)); err != nil {
			return refusal(err)
		}
		return c.test(s, tests, cache, r.Prefix)
	})
}

func (c *Command) test(s *session.Session, tests []plannedTest, cache *CacheRecording, prefix []string) (int, error) {
	c.Flags = append(c.Flags, recordFlags(c.Version, c.Options)...)
	outcome, err := c.run(c.Line)
	if err != nil {
		return refusal(err)
	}
	use := cache.Finish(outcome, s.ReportDir)
	if outcome.ExitCode != 0 { // the command that reruns the failures is then the last line
		cache.PrintLine()
	}
	if outcome, err = c.recheck(s, outcome, tests); err != nil {
		s.Record.Fail(err)
	} else if outcome.ExitCode == 0 && outcome.Build == nil {
		s.Record.Fail(errors.New("no test's result is known, since Bazel's build events could not be read"))
	}
	if c.asksForEveryTest(tests) {
		s.Record.RanWholeSuite()
	}
	s.Record.Update(func(run *result.Run) {
		run.Tests, run.Interrupted, run.Cache = outcome.WithOwnFailure(), outcome.Interrupted, use
		run.Configs = bazelrc.ParseFlags(c.Line.Flags).Values("config")
		if outcome.onlyTestsFailed() {
			run.Rerun = slices.Concat(prefix, c.lineFor(failedLabels(outcome.Tests)).Args())
		}
	})
	return outcome.ExitCode, nil
}

func failedLabels(tests []result.Test) (labels []string) {
	for _, test := range tests {
		if test.Status.IsFailure() {
			labels = append(labels, labelOf(test))
		}
	}
	return slices.Compact(labels)
}

// Build runs Bazel's build command with a cache, and says how it fared. It needs no GPU.
func Build(r Request) (int, error) {
	r.NoReport = true // any test reports in the folder stay, since a build makes none to replace them
	return r.inSession(nil, func(c *Command, s *session.Session) (code int, err error) {
		dir := s.Settings.ReportDir
		if dir == "" {
			if dir, err = report.DefaultDir(s.Env, c.Workspace, s.Tool); err != nil {
				return refusal(err)
			}
		}
		cache, err := c.UseCache(s)
		if err = cmp.Or(err, context.Cause(s.Context)); err != nil {
			return refusal(err)
		}
		outcome, err := c.run(c.Line)
		if err != nil {
			return refusal(err)
		}
		cache.Finish(outcome, dir)
		cache.PrintLine()
		return outcome.ExitCode, nil
	})
}

// Fragment returns the flags that Test would add, as a list and as an rc file. They outlive this
// process, so their files get a folder of their own, which only a call with the same identity rewrites.
func Fragment(r Request, identity []string) (flags []string, rc string, err error) {
	r.NoReport = true
	_, err = r.inSession(append([]string{}, identity...), func(c *Command, s *session.Session) (int, error) {
		if s.Settings.JITCache {
			s.Settings.JITCache = false
			s.Console.Warnf("jit-cache does not apply to these flags, since no run fetches and saves the caches; use 'gpushard bazel'")
		}
		tests, err := c.plan(s)
		if err == nil {
			err = c.wrap(s, tests)
		}
		if err != nil {
			return refusal(err)
		}
		flags, rc = c.allFlags(), c.rcText()
		return 0, nil
	})
	return flags, rc, err
}

// Refuse leaves the failed report of a command that cannot be started.
func Refuse(r Request, reason error) (int, error) {
	workspace, _ := bazelrc.FindWorkspace(r.Program.Dir)
	r.Tool, r.Dir, r.NoReport = "bazel", cmp.Or(workspace, r.Program.Dir), r.NoReport || !RunsTests(r.Line.Command)
	code, _ := refusal(reason)
	return session.Refuse(r.Options, code, reason)
}

func refusal(reason error) (int, error) {
	if _, stopped := errors.AsType[runner.SignalError](reason); stopped || errors.Is(reason, ErrInterrupted) {
		return ExitInterrupted, reason
	}
	return result.ExitBadInput, reason
}

// inSession waits for the output base before it takes the report folder, which the run before may still have.
func (r Request) inSession(fragment []string, body func(*Command, *session.Session) (int, error)) (int, error) {
	r.Program.Env = jit.Leave(r.Program.Env) // --action_env and --test_env could carry an outer run's paths into keys
	c, err := open(r.Program, r.Line, r.Console, fragment)
	if err != nil {
		return Refuse(r, err)
	}
	defer c.state.lock.Close()
	env, err := c.settingsEnv(jit.Leave(r.Env))
	if err = cmp.Or(c.refuseLateFlags(r.Flags), err); err != nil {
		return Refuse(r, err)
	}
	r.Tool, r.Dir, r.Env, r.OwnSignals = "bazel", c.Workspace, env, true // the exit code is Bazel's, after a signal too
	r.BazelOptions, r.Command = c.Options, c.shown(r.Command)
	return session.Run(r.Options, func(s *session.Session) (int, error) {
		s.CatchSignals()
		return body(c, s)
	})
}
