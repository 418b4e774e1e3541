package session

import (
	"strings"
	"time"

	"github.com/spf13/pflag"

	"gpushard/internal/config"
)

// Flags are the settings' flags of one command, and those that only a session reads.
type Flags struct {
	*config.Flags
	set *pflag.FlagSet

	HistoryFile, PlanFile string
	// CacheFlags are Bazel's flags for reaching the cache.
	CacheFlags    []string
	CacheReadOnly bool
	// Heartbeat is the time between lines that name the running tests, or 0 for none.
	Heartbeat    time.Duration
	DryRun, JSON bool
	RerunFailed  bool

	// wordsBeforeDashes counts our words, when --rerun-failed would be the tool's without a -- after them.
	wordsBeforeDashes *int
}

// AddFlags defines --settings and the flags of the groups on a flag set.
func AddFlags(set *pflag.FlagSet, groups config.Group, spelling config.Spelling) *Flags {
	return &Flags{Flags: config.AddFlags(set, groups, spelling), set: set}
}

// WithSuite adds the flags of a front end that hands its tests to a suite.
func (f *Flags) WithSuite() *Flags {
	name, cache := f.Spelling.Flag, f.Spelling.Respell("--cache")
	f.set.StringVar(&f.HistoryFile, name("history"), "", "the `FILE` of what tests took (default one in the user's cache)")
	f.set.StringVar(&f.PlanFile, name("plan"), "", "balance --num-shards by this `FILE`, the same copy of a history for every shard")
	f.set.BoolVar(&f.CacheReadOnly, name("cache-read-only"), false, "read from "+cache+", and upload nothing")
	f.set.StringArrayVar(&f.CacheFlags, name("cache-flag"), nil, "a Bazel `FLAG` for reaching "+cache+", such as --credential_helper=PATH; repeatable")
	return f.WithHeartbeat(30 * time.Second).WithDryRun().WithRerun()
}

// Has reports whether the command has a flag of this name.
func (f *Flags) Has(name string) bool { return f.set.Lookup(name) != nil }

// WithHeartbeat adds --heartbeat.
func (f *Flags) WithHeartbeat(usual time.Duration) *Flags {
	f.set.DurationVar(&f.Heartbeat, f.Spelling.Flag("heartbeat"), usual, "name the running tests after each `DURATION`; 0 never does")
	return f
}

// WithDryRun adds --dry-run and --json.
func (f *Flags) WithDryRun() *Flags {
	f.set.BoolVar(&f.DryRun, f.Spelling.Flag("dry-run"), false, "list each test with what it would get and why, and run none")
	f.set.BoolVar(&f.JSON, f.Spelling.Flag("json"), false, "print the dry run's list as JSON")
	return f
}

// Split parts a command line into our flags and the tool's words. Ours come first. A flag that the
// tool has too, as toolHas says of its name, is the tool's unless a -- ends ours.
func (f *Flags) Split(args []string, toolHas func(name string) bool) (ours, tools []string) {
	end, firstShared := 0, len(args)
	for end < len(args) && args[end] != "--" {
		name, _, hasValue := strings.Cut(strings.TrimPrefix(args[end], "--"), "=")
		flag := f.set.Lookup(name)
		if flag == nil || !strings.HasPrefix(args[end], "--") {
			break
		}
		if toolHas(name) {
			firstShared = min(firstShared, end)
		}
		if end++; flag.NoOptDefVal == "" && !hasValue {
			end = min(end+1, len(args))
		}
	}
	if end < len(args) && args[end] == "--" {
		return args[:end], args[end+1:]
	}
	if end = min(end, firstShared); toolHas(rerunFlag) {
		f.wordsBeforeDashes = new(end)
	}
	return args[:end], args[end:]
}
