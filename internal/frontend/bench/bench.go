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
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/base/secret"
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/format/metric"
	"gpushard/internal/host/gpu"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// Bench is one benchmark and where it runs.
type Bench struct {
	Options
	// Settings must have a ReportDir.
	Settings config.Settings
	Env      environ.Env
	Console  *console.Console
}

// Run measures, writes the report folder, and with Update the baseline. An error means bad input
// or a report that cannot be written; a command that fails is an Errored result.
func (b Bench) Run(ctx context.Context) (Result, error) {
	if err := b.clearReports(); err != nil {
		return Result{}, err
	}
	name := cmp.Or(b.Name, b.commandText())
	needs, err := b.Settings.NeedsFor(name, b.Env)
	if err != nil {
		return Result{}, err
	}
	needs.Exclusive = true
	b.Settings.Needs = needs // the pool is chosen for this one job
	r, err := runner.Open(runner.Options{Settings: b.Settings, Env: b.Env, Console: b.Console})
	if err != nil {
		return Result{}, err
	}
	hardware, err := b.hardware(r.Pool(), needs.Count)
	if err != nil {
		return Result{}, err
	}
	key := baselineKey{Name: b.Name, Hardware: hardware, Metric: b.Metric}
	s, err := b.prepare(key)
	if err = cmp.Or(err, r.Check()); err != nil {
		return Result{}, err
	}

	outcome := Result{FormatVersion: resultFormat, Name: name, Mode: b.mode(), Rule: b.Rule, Metric: b.Metric, Hardware: hardware}
	var unmeasured error
	run := r.NewRun("bench")
	test := r.Run(ctx, runner.Job{
		Name: name, Env: b.Env, Needs: needs, Timed: true,
		// A retry starts the series afresh, since samples from two GPUs cannot be mixed.
		Execute: func(ctx context.Context, attempt runner.Attempt) runner.Verdict {
			s.attempt = attempt
			outcome.Comparison, unmeasured = s.run(ctx)
			return runner.Verdict{Outcome: s.outcome}
		},
	})
	outcome.Unit, outcome.ExitCode = s.unit, outcome.Verdict.exitCode()
	ranToTheEnd := test.Status == result.Passed || test.Status == result.Flaky
	if !ranToTheEnd || unmeasured != nil {
		outcome.fail(test, ranToTheEnd, unmeasured, s.output)
	} else if b.Update && outcome.Verdict == Pass {
		entry := baseline{key, b.commandText(), s.unit, time.Now().UTC().Truncate(time.Second), outcome.Candidate.Samples}
		if err := updateBaseline(b.Baseline, entry); err != nil {
			outcome.Verdict, outcome.Reason, outcome.ExitCode = Errored, err.Error(), result.ExitBadInput
		}
	}
	if ranToTheEnd {
		outcome.annotate(&test)
	}
	run.Tests, run.Interrupted = []result.Test{test}, test.Status == result.NotRun
	r.FinishRun(&run)
	return outcome, errors.Join(outcome.writeFiles(b.Settings.ReportDir), report.Write(b.Settings.ReportDir, run))
}

// clearReports keeps an earlier verdict from being taken for this one's.
func (b Bench) clearReports() error {
	baseline, _ := filepath.Abs(b.Baseline)
	dir, _ := filepath.Abs(b.Settings.ReportDir)
	for _, name := range []string{JSONFile, MarkdownFile, report.SummaryFile} {
		if baseline == filepath.Join(dir, name) {
			return fmt.Errorf("the report would replace the baseline %s; give --baseline or --report-dir another path", b.Baseline)
		}
	}
	_ = os.Remove(filepath.Join(dir, JSONFile))
	_ = os.Remove(filepath.Join(dir, MarkdownFile))
	return report.Clear(dir)
}

// hardware describes what a lease from the pool will give, which a baseline must know beforehand.
func (b Bench) hardware(pool gpu.Pool, count int) (Hardware, error) {
	if count == config.CountAll {
		count = len(pool.Devices)
	}
	if count == 0 || len(pool.Devices) == 0 {
		return Hardware{}, errors.New("a benchmark needs a GPU, so --count cannot be 0")
	}
	class := pool.Class(b.Env)
	if pool.Devices = pool.Devices[:1]; b.Baseline != "" && pool.Class(b.Env) != class {
		return Hardware{}, fmt.Errorf("a baseline is for one model of GPU, and the pool has %s; choose with --gpus", class)
	}
	return Hardware{Arch: class.Arch, Model: class.Model, GPUs: count, Simulated: class.Simulated}, nil
}

// prepare finds every fault that it can before any wait for a GPU.
func (b Bench) prepare(key baselineKey) (*series, error) {
	s := &series{Options: b.Options, console: b.Console}
	var err error
	if b.Metric != "" {
		if s.pattern, err = metric.Compile(b.Metric); err != nil {
			return nil, err
		}
	}
	if err := makeWritable(b.Settings.ReportDir); err != nil || b.Baseline == "" {
		return s, err
	}
	file, err := readBaselines(b.Baseline)
	if err != nil {
		return nil, err
	}
	entry, err := file.find(b.Baseline, key)
	if b.Name == "" && entry.Command != "" && entry.Command != b.commandText() {
		b.Console.Warnf("the baseline in %s was recorded from another command, %.200q; give each benchmark that shares the file its own --name",
			b.Baseline, entry.Command)
	}
	if b.Update {
		return s, makeWritable(filepath.Dir(b.Baseline))
	}
	s.baseline = entry
	return s, err
}

func (o Options) commandText() string { return strings.Join(secret.Args(o.Command), " ") }

func makeWritable(dir string) error {
	err := os.MkdirAll(dir, 0o777)
	if err = cmp.Or(err, unix.Access(dir, unix.W_OK)); err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	return nil
}

// fail makes the result an error. A command that cannot start or be measured is bad input.
func (r *Result) fail(test result.Test, commandsPassed bool, unmeasured error, output *result.Capture) {
	last := test.Deciding()
	r.Comparison, r.ExitCode = Comparison{Verdict: Errored, Reason: cmp.Or(test.Message, last.Message)}, result.ExitFindings
	if commandsPassed || last.ExitCode == result.ExitNotFound || last.ExitCode == result.ExitCannotExecute {
		r.ExitCode = result.ExitBadInput
	}
	if unmeasured == nil || test.Status == result.NotRun {
		return
	}
	if commandsPassed {
		r.Reason = unmeasured.Error()
	} else {
		r.Reason = unmeasured.Error() + ": " + r.Reason
	}
	if text := strings.TrimRight(output.String(), "\n"); text != "" {
		r.Reason += "\nits output was:\n" + secret.Text(text)
	}
}

// annotate gives the verdict to a test whose commands all passed. The runner is not told of it,
// since a slow command is no reason to retry or to suspect the GPU.
func (r Result) annotate(test *result.Test) {
	last := &test.Attempts[len(test.Attempts)-1]
	last.Output += "\n" + r.Text()
	if r.Verdict != Pass {
		last.Message, _, _ = strings.Cut(r.Headline(), "\n")
		test.Status, last.Status, last.Cause, last.ExitCode = result.Failed, result.Failed, result.CauseTest, r.ExitCode
	}
}
