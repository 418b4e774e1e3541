package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/frontend/sweep"
	"gpushard/internal/host/proc"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// A verifier that hangs keeps every timed run off its node, so unlike the other stages it has a limit.
const defaultVerifyTimeout = 10 * time.Minute

func init() { commands["sweep"] = newSweepCommand }

func newSweepCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "sweep (--configs FILE | --grid NAME=A,B) [--compile CMD] --run CMD [--verify CMD] --out FILE",
		Short: "Run many configurations over every GPU, and resume where it stopped",
		Long: `Run many configurations over every GPU. Run the same line again to resume.

Commands are shell lines. In them {} is a line of the configuration file, {name} a column, and
{...} or {name...} the same split into words. {arch}, {cus} and {chiplets} describe the GPU, and
{dir} is a folder that one configuration's stages share. A value is never evaluated.`,
		Example: `  gpushard sweep --configs problems.csv --grid tile=32,64,128 --out results.tsv \
    --compile 'build --arch {arch} -m {m} --tile {tile} -o {dir}/kernel' --run '{dir}/kernel' \
    --metric 'time: (\S+)' --best min --by m`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q; put each command in quotes, as in --run './kernel {}'", args[0])
			}
			return nil
		},
	}
	options := addSweepFlags(command.Flags())
	asJSON := command.Flags().Bool("json", false, "print the counts and the winners as JSON")
	flags := config.AddFlags(command.Flags(), config.RunFlags, config.Plain)
	command.RunE = func(*cobra.Command, []string) error {
		if command.Flags().Changed("sample") && options.Sample == 0 {
			return errors.New("--sample must be at least 1")
		}
		if err := options.Validate(); err != nil {
			return err
		}
		settings, err := flags.Load(a.env, ".")
		if err != nil {
			return err
		}
		return a.sweep(*options, settings, *asJSON)
	}
	return command
}

func addSweepFlags(set *pflag.FlagSet) *sweep.Options {
	o := &sweep.Options{VerifyTimeout: defaultVerifyTimeout}
	duration := func(into *time.Duration, name, usage string) {
		set.Func(name, usage, func(text string) (err error) {
			*into, err = config.ParseDuration(text)
			return err
		})
	}
	set.Func("configs", "`FILE` of lines, or CSV or TSV with a header; - is standard input", func(path string) error {
		if o.Configs != "" {
			return errors.New("a sweep reads one file; join them with cat, or sweep each in turn with the same --out")
		}
		o.Configs = path
		return nil
	})
	set.StringVar(&o.Format, "format", sweep.FormatAuto, "`KIND` of --configs: auto, lines or table")
	set.StringArrayVar(&o.Grids, "grid", nil, "a column and its values, as `NAME=A,B,C`; repeat it for a product")
	set.IntVar(&o.Sample, "sample", 0, "take `N` configurations at random")
	set.Uint64Var(&o.Seed, "seed", 0, "`NUMBER` that decides the sample")
	set.IntVar(&o.NumShards, "num-shards", 0, "split the configurations into `N` shards")
	set.IntVar(&o.RunShard, "run-shard", 0, "run shard `I`, counted from 1")
	set.StringVar(&o.Canonicalize, "canonicalize", "", "`CMD` that prints the same text for equal configurations")
	set.StringVar(&o.Compile, "compile", "", "`CMD` to run first, without a GPU")
	set.StringVar(&o.Run, "run", "", "`CMD` to run on a GPU")
	set.StringVar(&o.Verify, "verify", "", "`CMD` to run last, alone on the GPU's NUMA node")
	set.IntVar(&o.CompileJobs, "compile-jobs", 0, "compile `N` at once (default: the spare CPUs)")
	set.IntVar(&o.Ahead, "ahead", 0, "compile at most `N` ahead of the GPUs (default: enough to keep them busy)")
	duration(&o.CompileTimeout, "compile-timeout", "`DURATION` allowed for each compile (default: no limit)")
	duration(&o.VerifyTimeout, "verify-timeout", "`DURATION` allowed for each verify; 0 is no limit (default 10m)")
	set.StringVar(&o.Metric, "metric", "", "`REGEX` that reads a number from the run, which then has its GPU to itself")
	set.IntSliceVar(&o.NotApplicable, "not-applicable", nil, "exit `CODES` that mean a configuration does not apply")
	set.StringVar(&o.Best, "best", "", "print the row with the `min|max` metric")
	set.StringSliceVar(&o.By, "by", nil, "`COLUMNS` that make a problem; --best picks a row for each")
	set.StringVar(&o.Out, "out", "", "results `FILE`, from which a later sweep resumes")
	set.StringVar(&o.IfChanged, "if-changed", sweep.ChangedStop, "`ACTION` for rows made by other commands or GPUs: stop, keep or rerun")
	set.BoolVar(&o.RetryFailed, "retry-failed", false, "run failed rows again")
	set.BoolVar(&o.FailFast, "fail-fast", false, "stop at the first failure")
	return o
}

func (a *app) sweep(options sweep.Options, settings config.Settings, asJSON bool) (err error) {
	if settings.ReportDir == "" {
		name := "sweep-" + filepath.Base(options.Out) // sweeps may run side by side
		if options.NumShards > 0 {
			name += fmt.Sprintf("-%d-of-%d", options.RunShard, options.NumShards)
		}
		if settings.ReportDir, err = report.DefaultDir(a.env, ".", name); err != nil {
			return err
		}
	}
	// If this run is refused or killed, an earlier one's report must not pass for its own.
	if err := report.Clear(settings.ReportDir); err != nil {
		return err
	}
	r, err := runner.Open(runner.Options{Settings: settings, Env: a.env, Console: a.console, RunID: rand.Text()})
	if err != nil {
		return err
	}
	host := sweep.Host{Settings: settings, Runner: r, Env: a.env, Console: a.console, Redraws: console.Width(a.stderr, a.env) > 0}
	prepared, err := sweep.New(options, host, a.stdin)
	if err != nil {
		return err
	}

	ctx, release := untilSignal()
	defer release()
	outcome, err := prepared.Execute(ctx)
	code := result.ExitBadInput
	if outcome != nil {
		code, err = result.ExitFindings, errors.Join(err, a.reportSweep(outcome, options.Best != "", asJSON))
	}
	if stop, ok := errors.AsType[exitError](context.Cause(ctx)); ok {
		return exitError{stop.code, cmp.Or(err, stop.err)}
	}
	if err != nil || outcome.Failed {
		return exitError{code, err}
	}
	return nil
}

func (a *app) reportSweep(outcome *sweep.Outcome, best, asJSON bool) error {
	report.PrintTable(a.stderr, outcome.Record)
	err := report.Write(outcome.ReportDir, outcome.Record)
	if err == nil {
		a.console.Printf("results are in %s, and reports in %s", outcome.Out, outcome.ReportDir)
	}
	if asJSON {
		return errors.Join(err, a.printJSON(outcome))
	} else if best {
		return errors.Join(err, outcome.WriteBest(a.stdout))
	}
	return err
}

// untilSignal returns a context that the first stop signal ends, with an exitError as its cause.
// A second signal has its usual effect.
func untilSignal() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, proc.StopSignals()...)
	go func() {
		defer signal.Stop(signals)
		select {
		case received := <-signals:
			cancel(exitError{result.ExitSignalBase + int(received.(syscall.Signal)), errors.New("interrupted; run the same command again to resume")})
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
