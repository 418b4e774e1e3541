// Package sweep runs many configurations over a pool of GPUs: it compiles each ahead of time, runs
// it under a lease, verifies it, and records a row from which a later sweep can resume.
package sweep

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The values of Options.IfChanged.
const (
	ChangedStop  = "stop"
	ChangedKeep  = "keep"
	ChangedRerun = "rerun"
)

// The values of Options.Format.
const (
	FormatAuto  = "auto"
	FormatLines = "lines"
	FormatTable = "table"
)

// Options are the flags of `gpushard sweep`, which docs/sweep.md describes.
type Options struct {
	// Configs is a file, or "-" for standard input.
	Configs, Format string
	Grids           []string
	// Sample is 0 to take every configuration.
	Sample int
	Seed   uint64
	// NumShards and RunShard are both 0 for a whole sweep. RunShard counts from 1.
	NumShards, RunShard int

	Compile, Run, Verify, Canonicalize, Candidates, Confirm string
	// CompileTimeout and VerifyTimeout are 0 for no limit.
	CompileTimeout, VerifyTimeout time.Duration
	// CompileJobs and Ahead are 0 to suit the host.
	CompileJobs, Ahead int

	// At most one of Metric and Results is set.
	Metric, Results string
	NotApplicable   []int
	// Best is "min", "max" or empty.
	Best       string
	By         []string
	BestFormat string
	// Retime is how often each close contender is timed again. Without RetimeGiven the commands decide.
	Retime      int
	RetimeGiven bool

	Out, IfChanged        string
	RetryFailed, FailFast bool
}

// candidateColumn is the column that --candidates and --results add, after all others.
const candidateColumn = "candidate"

const defaultRetime, maxRetime = 5, 1000

func (o Options) tunes() bool { return o.Candidates != "" || o.Results != "" }

func (o Options) timed() bool { return o.Metric != "" || o.Results != "" }

// ReportFolder names the default report folder, so that sweeps with different results files keep their reports.
func (o Options) ReportFolder() string {
	name := "sweep-" + filepath.Base(o.Out)
	if o.NumShards > 0 {
		name += fmt.Sprintf("-%d-of-%d", o.RunShard, o.NumShards)
	}
	return name
}

// problemColumns returns By without arch, by which winners are always kept apart.
func (o Options) problemColumns() []string {
	var names []string
	for _, name := range o.By {
		if name = strings.TrimSpace(name); name != "arch" {
			names = append(names, name)
		}
	}
	return names
}

// Validate reports flags that are missing or contradict each other.
func (o Options) Validate() error {
	for _, choice := range []struct {
		flag, value string
		valid       []string
	}{
		{"--format", o.Format, []string{FormatAuto, FormatLines, FormatTable}},
		{"--if-changed", o.IfChanged, []string{ChangedStop, ChangedKeep, ChangedRerun}},
		{"--best", o.Best, []string{"min", "max"}},
	} {
		if choice.value != "" && !slices.Contains(choice.valid, choice.value) {
			return fmt.Errorf("%s %q: choose from %s", choice.flag, choice.value, strings.Join(choice.valid, ", "))
		}
	}
	switch {
	case o.Configs == "" && len(o.Grids) == 0:
		return errors.New("nothing to sweep; give --configs FILE or --grid name=a,b,c")
	case strings.TrimSpace(o.Run) == "":
		return errors.New("--run is missing; give the command that needs a GPU")
	case o.Out == "" || o.Out == "-":
		return errors.New("--out needs a file for the results, such as results.tsv")
	case o.Best != "" && !o.timed():
		return errors.New("--best needs --metric or --results, which read the numbers to compare")
	case o.Best == "" && (len(o.By) > 0 || o.Confirm != "" || o.BestFormat != "" || o.Retime > 0):
		return errors.New("--by, --confirm, --retime and --best-format need --best min or --best max")
	case o.Results != "" && (o.Metric != "" || o.Candidates != ""):
		return errors.New("--results reads the candidates and their numbers from one run; leave out --metric and --candidates")
	case o.Results != "" && o.Verify != "":
		return errors.New("--verify cannot tell which of a driver's results is wrong; check the winner with --confirm")
	case o.Retime < 0 || o.Retime > maxRetime:
		return fmt.Errorf("--retime must be from 0 to %d", maxRetime)
	case o.Confirm != "" && strings.TrimSpace(o.Confirm) == "" || o.Candidates != "" && strings.TrimSpace(o.Candidates) == "":
		return errors.New("--confirm and --candidates need a command")
	case min(o.Sample, o.CompileJobs, o.Ahead) < 0:
		return errors.New("--sample, --compile-jobs and --ahead cannot be negative")
	case slices.ContainsFunc(o.NotApplicable, func(code int) bool { return code < 1 || code > 255 }):
		return errors.New("--not-applicable takes exit codes from 1 to 255")
	case (o.NumShards != 0 || o.RunShard != 0) && (o.RunShard < 1 || o.RunShard > o.NumShards):
		return errors.New("give --num-shards N and --run-shard I together, with I from 1 to N")
	}
	return nil
}
