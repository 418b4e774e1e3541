package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/compile"
	"gpushard/internal/cache/explain"
	"gpushard/internal/config"
	"gpushard/internal/result"
)

func init() { commands["cache explain"] = newCacheExplainCommand }

func newCacheExplainCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "explain [--against OLD] [NEW]",
		Short: "Say why a build missed the cache, and what fixes it",
		Long: `Say why a build missed the cache, and what fixes it.

NEW and OLD are report folders of 'gpushard bazel' or of a 'gpushard exec' that ran
ninja, or Bazel's execution logs in any format. NEW defaults to this checkout's last
such run, and OLD to the run before NEW or, in a fresh container, the last one that
the cache remembers.`,
		Example: `  gpushard cache explain
  gpushard cache explain --against monday.log tuesday.log
  gpushard cache explain --format markdown --max-waste 20% >> "$GITHUB_STEP_SUMMARY"`,
		Args: cobra.MaximumNArgs(1),
	}
	request := explain.Request{Env: a.env}
	set := command.Flags()
	flags := config.AddFlags(set, config.CacheFlag, config.Plain)
	set.StringVar(&request.Old.Path, "against", "", "the report folder or log `OLD` to compare with")
	set.StringVar(&request.New.Events, "events", "", "the `FILE` of NEW's --build_event_json_file, when NEW is a log")
	set.StringVar(&request.Old.Events, "against-events", "", "the `FILE` of OLD's --build_event_json_file, when OLD is a log")
	format := set.String("format", "text", "the output's `FORMAT`: text, markdown or json")
	asJSON := set.Bool("json", false, "the same as --format json")
	minHitRate := set.String("min-hit-rate", "0", "exit 1 if the hit rate is under `RATE`, such as 80% or 0.8")
	maxWaste := set.String("max-waste", "100%", "exit 1 if over `RATE` of the actions missed and could have hit, such as 20% or 0.2")

	command.RunE = func(command *cobra.Command, args []string) error {
		if *asJSON && set.Changed("format") && *format != "json" {
			return fmt.Errorf("--json and --format %s cannot go together", *format)
		} else if *asJSON {
			*format = "json"
		}
		if *format != "text" && *format != "markdown" && *format != "json" {
			return fmt.Errorf("--format is text, markdown or json, not %q", *format)
		}
		wanted, err := parseRate("--min-hit-rate", *minHitRate)
		if err != nil {
			return err
		}
		allowed, err := parseRate("--max-waste", *maxWaste)
		if err != nil {
			return err
		}
		if len(args) > 0 {
			request.New.Path = args[0]
		}
		if len(args) > 0 && args[0] == "" || set.Changed("against") && request.Old.Path == "" {
			return errors.New("the name of a build is empty; give a report folder or an execution log")
		}
		if request.Dir, err = os.Getwd(); err != nil {
			return err
		}
		settings, err := flags.Load(a.env, request.Dir)
		if err != nil {
			return err
		}
		request.Cache = settings.Cache
		if !a.env.Has("GOGC") {
			debug.SetGCPercent(20) // fingerprints hold few pointers, so collecting often costs little
		}
		explanation, isNinja, err := compile.Explain(request)
		if !isNinja {
			explanation, err = request.Explain(command.Context())
		}
		if err == nil {
			err = a.printExplanation(explanation, *format)
		}
		if rate := explanation.HitRate(); err == nil && rate+1e-9 < wanted {
			return exitError{result.ExitFindings, fmt.Errorf("the hit rate is %.4g%%, under --min-hit-rate %.4g%%", 100*rate, 100*wanted)}
		}
		if rate := explanation.WasteRate(); err == nil && rate > allowed+1e-9 {
			return exitError{result.ExitFindings, fmt.Errorf("%d of %s (%.4g%%) missed and could have hit, over --max-waste %.4g%%",
				explanation.WastedMisses, console.Count(explanation.Spawns, "action"), 100*rate, 100*allowed)}
		}
		return err
	}
	return command
}

func (a *app) printExplanation(explanation explain.Explanation, format string) error {
	for _, warning := range explanation.Warnings {
		a.console.Warnf("%s", console.Printable(warning))
	}
	switch format {
	case "json":
		return a.printJSON(explanation)
	case "markdown":
		explanation.WriteMarkdown(a.stdout)
	default:
		explanation.WriteText(a.stdout)
	}
	return nil
}

// parseRate takes a number up to 1 as a fraction, and a larger one or one with % as a percentage.
func parseRate(flag, text string) (float64, error) {
	number, isPercentage := strings.CutSuffix(text, "%")
	rate, err := strconv.ParseFloat(number, 64)
	if isPercentage || rate > 1 {
		rate /= 100
	}
	if err == nil && rate >= 0 && rate <= 1 {
		return rate, nil
	}
	return 0, fmt.Errorf("%s is a share such as 80%% or 0.8, not %q", flag, text)
}
