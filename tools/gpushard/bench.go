package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"gpushard/internal/config"
	"gpushard/internal/engine/session"
	"gpushard/internal/frontend/bench"
	"gpushard/internal/result"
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
  gpushard bench --baseline attention.json --update -- ./attention
  gpushard bench --format google-benchmark --against ./old/kernels -- ./new/kernels`,
	}
	var b bench.Options
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.Func("metric", "read a number and its unit with this `REGEX`, one for each name if it has a group called name; repeatable (default: wall time)", b.AddMetric)
	flags.StringVar(&b.Format, "format", bench.FormatText, "`KIND` of output: text, or google-benchmark, where --metric names a field such as cpu_time")
	threshold := flags.String("threshold", "5%", "the largest slowdown that passes, as a `PERCENTAGE`")
	flags.StringVar(&b.Baseline, "baseline", "", "compare with this hardware's samples in `FILE`")
	flags.BoolVar(&b.Update, "update", false, "record those samples instead")
	flags.StringVar(&b.Against, "against", "", "compare with this shell command line `CMD`, in turns on the same GPU")
	flags.IntVar(&b.MaxRuns, "max-runs", bench.DefaultMaxRuns, "measure each command at most `N` times")
	flags.IntVar(&b.Warmup, "warmup", 1, "first run each command `N` times unmeasured")
	flags.BoolVar(&b.HigherIsBetter, "higher-is-better", false, "the metric is a rate, so a fall is the regression")
	flags.StringVar(&b.Name, "name", "", "the benchmark's `NAME` in reports and in a shared baseline file")
	asJSON := flags.Bool("json", false, "print JSON")
	settings := session.AddFlags(flags, config.RunFlags&^config.SlotFlags, config.Plain)
	inSession := func() session.Options {
		options := a.session("bench", settings)
		options.Table, options.Clear = nil, b.ClearReports
		return options
	}
	refuse := func(command *cobra.Command, reason error) error {
		return exitWith(session.Refuse(inSession(), result.ExitBadInput, flagError(command, reason)))
	}
	command.SetFlagErrorFunc(refuse)
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		b.Command = args
		b.Threshold, err = bench.ParseThreshold(*threshold)
		if err = cmp.Or(err, b.Validate()); err != nil {
			return refuse(command, err)
		}
		return exitWith(session.Run(inSession(), func(s *session.Session) (int, error) {
			outcome, code, err := bench.Run(s, b)
			if outcome != nil {
				err = cmp.Or(err, s.Answer(func() error { return a.printBench(outcome, *asJSON) }))
			}
			return code, err
		}))
	}
	return command
}

func (a *app) printBench(outcome *bench.Result, asJSON bool) (err error) {
	if outcome.Verdict == bench.Errored && len(outcome.Benchmarks) <= 1 {
		a.console.Printf("%s", strings.TrimSuffix(outcome.Text(), "\n"))
	} else if !asJSON {
		_, err = fmt.Fprint(a.stdout, outcome.Text())
	}
	if asJSON {
		err = a.printJSON(outcome)
	}
	return err
}
