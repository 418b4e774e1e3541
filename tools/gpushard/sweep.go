package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpushard/internal/config"
	"gpushard/internal/engine/session"
	"gpushard/internal/frontend/sweep"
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
    --metric 'time: (\S+)' --best min --by m

  gpushard sweep --configs problems --out results.tsv --run 'tuning-driver {...}' \
    --results '^(?P<candidate>\S+)\t(?P<value>\S+)$' --best min --confirm 'check {...} {candidate}' \
    --best-format '{arch}\t{cus}\t{}\t{candidate}' > tuning.db`,
		Args: cobra.ArbitraryArgs,
	}
	options := addSweepFlags(command.Flags())
	flags := session.AddFlags(command.Flags(), config.RunFlags, config.Plain).WithHeartbeat(time.Minute).WithDryRun()
	command.Flags().Lookup("json").Usage = "print the counts and the winners, or a dry run's list, as JSON"
	inSession := func() session.Options {
		o := a.session("sweep", flags)
		o.Folder = options.ReportFolder()
		return o
	}
	refuse := func(reason error) error { return exitWith(session.Refuse(inSession(), result.ExitBadInput, reason)) }
	command.SetFlagErrorFunc(func(command *cobra.Command, err error) error { return refuse(flagError(command, err)) })
	command.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return refuse(fmt.Errorf("unexpected argument %q; put each command in quotes, as in --run './kernel {}'", args[0]))
		}
		if command.Flags().Changed("sample") && options.Sample == 0 {
			return refuse(errors.New("--sample must be at least 1"))
		}
		options.RetimeGiven = command.Flags().Changed("retime")
		if err := options.Validate(); err != nil {
			return refuse(err)
		}
		return exitWith(session.Run(inSession(), func(s *session.Session) (int, error) {
			outcome, code, err := sweep.Run(s, *options, a.stdin)
			return code, errors.Join(err, s.Answer(func() (err error) {
				if outcome != nil && flags.JSON {
					err = a.printJSON(outcome)
				} else if outcome != nil && outcome.BestText != "" {
					_, err = fmt.Fprint(a.stdout, outcome.BestText)
				}
				return err
			}))
		}))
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
	set.Func("metric", "`REGEX` that reads a number from the run, which then has its GPU to itself", func(expression string) error {
		if o.Metric != "" && expression != "" && expression != o.Metric {
			return errors.New("a sweep's row holds one number; give one --metric, or gate several with 'gpushard bench'")
		}
		o.Metric = expression
		return nil
	})
	set.StringVar(&o.Candidates, "candidates", "", "`CMD` that prints a problem's candidates, one a line, each of which runs as {candidate}")
	set.StringVar(&o.Results, "results", "", "`REGEX` with the groups candidate and value, which reads many results from one run")
	set.StringVar(&o.Confirm, "confirm", "", "`CMD` that checks each winner on a GPU; if it fails, the next best is tried")
	set.IntVar(&o.Retime, "retime", 0, "time close candidates `N` more times before choosing (default 5 with --confirm or {candidate}, else 0)")
	set.StringVar(&o.BestFormat, "best-format", "", "print each winner as this `TEMPLATE`, unquoted; it may use {metric}, {unit} and \\t")
	set.IntSliceVar(&o.NotApplicable, "not-applicable", nil, "exit `CODES` that mean a configuration does not apply")
	set.StringVar(&o.Best, "best", "", "print the row with the `min|max` metric")
	set.StringSliceVar(&o.By, "by", nil, "`COLUMNS` that make a problem; --best picks a row for each")
	set.StringVar(&o.Out, "out", "", "results `FILE`, from which a later sweep resumes")
	set.StringVar(&o.IfChanged, "if-changed", sweep.ChangedStop, "`ACTION` for rows made by other commands or GPUs: stop, keep or rerun")
	set.BoolVar(&o.RetryFailed, "retry-failed", false, "run failed rows again")
	set.BoolVar(&o.FailFast, "fail-fast", false, "stop at the first failure")
	return o
}
