package bench

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The values of Options.Format.
const (
	FormatText   = "text"
	FormatGoogle = "google-benchmark"
)

// Options is what the user asked for.
type Options struct {
	Rule
	Command []string
	// Name tells apart benchmarks that share a baseline file. When empty, reports show the command.
	Name string
	// Metrics are the --metric expressions, or with FormatGoogle the names of fields.
	Metrics []string
	Format  string
	// Against is a shell command line. Exactly one of it and Baseline is set.
	Against  string
	Baseline string
	Update   bool
	// Warmup is the number of unmeasured runs of each command.
	Warmup int
}

// Validate names the flags that are wrong or cannot go together.
func (o Options) Validate() error {
	hasAgainst := strings.TrimSpace(o.Against) != ""
	switch {
	case len(o.Command) == 0:
		return errors.New("no command to measure; put it after --")
	case o.Format != FormatText && o.Format != FormatGoogle:
		return fmt.Errorf("--format %q: choose from %s, %s", o.Format, FormatText, FormatGoogle)
	case o.Update && o.Baseline == "":
		return errors.New("--update needs --baseline FILE to write to")
	case o.Against != "" && o.Baseline != "":
		return errors.New("--against and --baseline are two things to compare with; give one")
	case !hasAgainst && o.Baseline == "":
		return errors.New("nothing to compare with; give --baseline FILE or --against CMD")
	case o.MaxRuns < FewestRuns || o.MaxRuns > MostRuns:
		return fmt.Errorf("--max-runs must be from %d, the fewest that can give a verdict, to %d", FewestRuns, MostRuns)
	case o.Warmup < 0 || o.Warmup > MostRuns:
		return fmt.Errorf("--warmup must be from 0 to %d", MostRuns)
	case o.HigherIsBetter && len(o.Metrics) == 0:
		return errors.New("--higher-is-better needs --metric, since a longer wall time is never better")
	case o.HigherIsBetter && o.Threshold >= 1:
		return errors.New("with --higher-is-better nothing can fall by 100% or more; lower --threshold")
	}
	return nil
}

// AddMetric takes one --metric. An empty one forgets those before it.
func (o *Options) AddMetric(text string) error {
	if text == "" {
		o.Metrics = nil
	} else if !slices.Contains(o.Metrics, text) {
		o.Metrics = append(o.Metrics, text)
	}
	return nil
}

// metrics returns what a baseline files the numbers under. Wall time has the empty name.
func (o Options) metrics() []string {
	switch {
	case len(o.Metrics) > 0:
		return o.Metrics
	case o.Format == FormatGoogle:
		return []string{"real_time"}
	}
	return []string{""}
}

func (o Options) mode() string {
	switch {
	case o.Update:
		return "update"
	case o.Baseline != "":
		return "baseline"
	}
	return "against"
}

// commandLines returns what to start for each side. --against needs a shell, so when wall time is
// compared the command gets one too, and its start-up weighs the same on both.
func (o Options) commandLines() (against, command []string) {
	against = []string{"/bin/sh", "-c", o.Against}
	if o.Against == "" || o.metrics()[0] != "" {
		return against, o.Command
	}
	return against, append([]string{"/bin/sh", "-c", `"$@"`, "sh"}, o.Command...)
}
