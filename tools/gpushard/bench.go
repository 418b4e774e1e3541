package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"gpushard/internal/config"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/frontend/bench"
	"gpushard/internal/report"
)

func init() { commands["bench"] = newBenchCommand }

func newBenchCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "bench [flags] (--baseline FILE [--update] | --against CMD) -- CMD...",
		Short: "Gate on a command's time, allowing for noise",
		Long: `Repeat a command on an exclusive GPU until it is clear whether it got slower.

Exits 0 on a pass, 1 on a regression or a failing command, 2 on bad input or a missing baseline,
and 3 when the runs are too noisy to tell.`,
		Example: `  gpushard bench --metric 'kernel: (\S+ ms)' --threshold 5% --against ./old/attention -- ./new/attention
  gpushard bench --baseline attention.json --update -- ./attention`,
	}
	b := bench.Bench{Env: a.env, Console: a.console}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&b.Metric, "metric", "", "read each run's number, and its unit, with this `REGEX` (default: wall time)")
	threshold := flags.String("threshold", "5%", "the largest slowdown that passes, as a `PERCENTAGE`")
	flags.StringVar(&b.Baseline, "baseline", "", "compare with this hardware's samples in `FILE`")
	flags.BoolVar(&b.Update, "update", false, "record those samples instead")
	flags.StringVar(&b.Against, "against", "", "compare with this shell command line `CMD`, in turns on the same GPU")
	flags.IntVar(&b.MaxRuns, "max-runs", bench.DefaultMaxRuns, "measure each command at most `N` times")
	flags.IntVar(&b.Warmup, "warmup", 1, "first run each command `N` times unmeasured")
	flags.BoolVar(&b.HigherIsBetter, "higher-is-better", false, "the metric is a rate, so a fall is the regression")
	flags.StringVar(&b.Name, "name", "", "the benchmark's `NAME` in reports and in a shared baseline file")
	asJSON := flags.Bool("json", false, "print JSON")
	settings := config.AddFlags(flags, config.RunFlags&^config.SlotFlags, config.Plain)
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		b.Command = args
		b.Threshold, err = bench.ParseThreshold(*threshold)
		if err = cmp.Or(err, b.Validate()); err != nil {
			return flagError(command, err)
		}
		if b.Settings, err = loadBenchSettings(a, settings); err != nil {
			return err
		}
		return runBench(a, b, *asJSON)
	}
	return command
}

func loadBenchSettings(a *app, flags *config.Flags) (config.Settings, error) {
	dir, err := os.Getwd()
	if err != nil {
		return config.Settings{}, err
	}
	settings, err := flags.Load(a.env, dir)
	if err == nil && settings.ReportDir == "" {
		workspace, _ := bazelrc.FindWorkspace(dir)
		settings.ReportDir, err = report.DefaultDir(a.env, cmp.Or(workspace, dir), "bench")
	}
	return settings, err
}

func runBench(a *app, b bench.Bench, asJSON bool) error {
	ctx, release := untilSignal()
	defer release()
	outcome, err := b.Run(ctx)
	switch {
	case outcome.Verdict == "":
		return err
	case outcome.Verdict == bench.Errored:
		fmt.Fprint(a.stderr, "gpushard: ", outcome.Text())
	case !asJSON:
		fmt.Fprint(a.stdout, outcome.Text())
	}
	if asJSON {
		err = cmp.Or(err, a.printJSON(outcome))
	}
	if err != nil {
		return err
	}
	a.console.Printf("reports are in %s", b.Settings.ReportDir)
	if stop, ok := errors.AsType[exitError](context.Cause(ctx)); ok {
		return exitError{code: stop.code}
	}
	return exitError{code: outcome.ExitCode}
}
