// Package bench is a timing gate that allows for noise. It repeats a command on an exclusive GPU
// until it can tell a pass from a regression, or says that the runs are too noisy to tell.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/base/secret"
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/session"
	"gpushard/internal/format/metric"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/proc"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// bench is one command's benchmarks, and what is known of them so far.
type bench struct {
	Options
	session *session.Session
	read    reader
	// recorded holds the baseline's entries for this hardware and these metrics.
	recorded []baseline
	result   Result
	// unmeasured says why the latest series gave no verdicts, with the output of the run that ended it.
	unmeasured error
	lastOutput string
}

// Run measures, writes its own files to the report folder, and with Update the baseline. With no result
// nothing ran. A command that fails is an Errored result, and no error.
func Run(s *session.Session, options Options) (*Result, int, error) {
	b := &bench{Options: options, session: s}
	job, err := b.prepare()
	if err != nil {
		return nil, result.ExitBadInput, err
	}
	test := s.Runner.Run(s.Context, job)
	s.Record.Add(test)
	if last := test.Deciding(); !last.Final && last.Status != result.Passed || last.Status == result.NotRun {
		b.commandFailed(test)
	}
	if s.ReportDir != "" {
		if err := b.result.writeFiles(s.ReportDir); err != nil {
			return &b.result, result.ExitBadInput, err
		}
		if len(b.result.Benchmarks) > 1 {
			s.Console.Printf("plot: %s", filepath.Join(s.ReportDir, PageFile))
		}
	}
	return &b.result, b.result.ExitCode, nil
}

// ClearReports keeps an earlier verdict from being taken for this one's.
func (o Options) ClearReports(dir string) error {
	baseline, _ := filepath.Abs(o.Baseline)
	dir, _ = filepath.Abs(dir)
	own := []string{JSONFile, MarkdownFile, PageFile}
	if filepath.Dir(baseline) == dir && slices.Contains(append(own, report.SummaryFile), filepath.Base(baseline)) {
		return fmt.Errorf("the report would replace the baseline %s", o.Baseline)
	}
	for _, name := range own {
		_ = os.Remove(filepath.Join(dir, name))
	}
	return nil
}

// prepare finds every fault that it can before any wait for a GPU.
func (b *bench) prepare() (runner.Job, error) {
	s, name := b.session, cmp.Or(b.Name, b.commandText())
	needs, _, err := s.Needs(config.Subject{Name: name, Env: s.Env})
	if err != nil {
		return runner.Job{}, err
	}
	needs.Exclusive = true
	s.Settings.Needs = needs // the pool is chosen for this one job
	if err := cmp.Or(s.OpenPool(), s.NoPool); err != nil {
		return runner.Job{}, err
	}
	b.result = Result{FormatVersion: resultFormat, Name: name, Mode: b.mode(), Rule: b.Rule}
	if b.result.Hardware, err = b.hardware(s.Runner.Pool(), needs.Count); err != nil {
		return runner.Job{}, err
	}
	if b.read, b.result.isSuite, err = newReader(b.Options, b.warn); err != nil {
		return runner.Job{}, err
	}
	if !b.result.isSuite {
		b.result.Metric = b.metrics()[0]
	}
	return runner.Job{Name: name, Env: s.Env, Needs: needs, Timed: true, Execute: b.execute}, b.loadBaseline()
}

// hardware describes what a lease from the pool will give, which a baseline must know beforehand.
func (b *bench) hardware(pool gpu.Pool, count int) (Hardware, error) {
	if count == config.CountAll {
		count = len(pool.Devices)
	}
	if count == 0 || len(pool.Devices) == 0 {
		return Hardware{}, errors.New("a benchmark needs a GPU, so --count cannot be 0")
	}
	class := pool.Class(b.session.Env)
	if pool.Devices = pool.Devices[:1]; b.Baseline != "" && pool.Class(b.session.Env) != class {
		return Hardware{}, fmt.Errorf("a baseline is for one model of GPU, and the pool has %s; choose with --gpus", class)
	}
	return Hardware{Arch: class.Arch, Model: class.Model, GPUs: count, Simulated: class.Simulated}, nil
}

// execute runs a whole series. A retry starts afresh, since samples from two GPUs cannot be mixed.
func (b *bench) execute(ctx context.Context, attempt runner.Attempt) runner.Verdict {
	runs := &series{Options: b.Options, read: b.read, console: b.session.Console, attempt: attempt}
	g := newGate(b.Rule, b.result.isSuite, b.recorded)
	if b.Update {
		g = newGate(b.Rule, b.result.isSuite, nil)
	}
	b.unmeasured = runs.run(ctx, g)
	b.lastOutput = secret.ValuesIn(attempt.Env).Hide(strings.TrimRight(runs.output.String(), "\n"))
	switch {
	case runs.outcome != proc.Outcome{}:
		return runner.Verdict{Outcome: runs.outcome}
	case b.unmeasured != nil:
		b.result.fail(result.ExitBadInput, b.withOutput(b.unmeasured.Error()))
	default:
		b.conclude(g)
	}
	fmt.Fprint(attempt.Output, "\n", b.result.Text())
	verdict := runner.Verdict{Cases: b.result.cases()}
	if b.result.ExitCode != 0 { // a slow command is no reason to retry or to suspect the GPU
		verdict.Status, verdict.ExitCode, verdict.Final = result.Failed, b.result.ExitCode, true
		verdict.Message, _, _ = strings.Cut(b.result.Headline(), "\n")
	}
	return verdict
}

func (b *bench) conclude(g *gate) {
	if b.result.MaxRuns = g.MaxRuns; g.MaxRuns > b.MaxRuns {
		b.warn(fmt.Sprintf("--max-runs was raised to %d, the fewest that can give %s a verdict", g.MaxRuns, console.Count(g.comparisons, "benchmark")))
	}
	secrets := secret.ValuesIn(b.session.Env)
	for _, judged := range g.benchmarks {
		judged.Reason = secrets.Hide(judged.Reason)
		if judged.printedUnit != "" {
			b.warn(fmt.Sprintf("the baseline has no unit, and is taken to be in %s; record it again with --update", judged.printedUnit))
		}
		if metric.IsRate(judged.Unit) && !judged.HigherIsBetter {
			b.warn("the metric is a rate, and a fall in it passes; add --higher-is-better if a fall is the regression")
		}
	}
	b.result.conclude(g.benchmarks, len(b.Metrics) > 1)
	if b.result.Verdict == New {
		b.result.fail(result.ExitBadInput, "--against gave a number for none of the benchmarks, so nothing was compared")
	} else if b.Update {
		if err := b.saveBaseline(g); err != nil {
			b.result.fail(result.ExitBadInput, err.Error())
		}
	}
}

// commandFailed makes the result an error. A command that cannot start is bad input.
func (b *bench) commandFailed(test result.Test) {
	last := test.Deciding()
	code, reason := result.ExitFindings, cmp.Or(test.Message, last.Message)
	if last.ExitCode == result.ExitNotFound || last.ExitCode == result.ExitCannotExecute {
		code = result.ExitBadInput
	}
	if b.unmeasured != nil && test.Status != result.NotRun {
		reason = b.withOutput(b.unmeasured.Error() + ": " + reason)
	}
	b.result.fail(code, reason)
}

func (b *bench) withOutput(reason string) string {
	if b.lastOutput == "" {
		return reason
	}
	return reason + "\nits output was:\n" + b.lastOutput
}

// warn says a thing once, and keeps it for the reports.
func (b *bench) warn(message string) {
	if message = secret.ValuesIn(b.session.Env).Hide(message); !slices.Contains(b.result.Warnings, message) {
		b.result.Warnings = append(b.result.Warnings, message)
		b.session.Console.Warnf("%s", message)
	}
}

func (o Options) commandText() string { return strings.Join(secret.ValuesIn().Args(o.Command), " ") }
