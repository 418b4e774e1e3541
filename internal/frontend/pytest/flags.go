package pytest

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/session"
	"gpushard/internal/host/proc"
)

const helpPatience = 2 * time.Minute

// onlyOurs are flags that no plugin is likely to have, and which are not worth starting pytest to ask about.
var onlyOurs = []string{
	"simulate", "lease-dir", "jobs-per-gpu", "max-jobs", "heartbeat", "health-check", "quarantine-for", "report-dir",
	"history", "settings", "run-shard", "no-widen", "no-learn", "rerun-failed", "cache-flag", "cache-read-only", "python",
}

// Split parts a command line into our flags and pytest's arguments. Which flags pytest has depends
// on its plugins and conftests, so a flag that could be either's is looked up in pytest's help.
func Split(flags *session.Flags, args []string, env environ.Env) (ours, theirs []string) {
	ours, theirs = flags.Split(args, func(string) bool { return false })
	if len(ours)+len(theirs) < len(args) { // a -- has settled it
		return ours, theirs
	}
	help := sync.OnceValue(func() string {
		program, err := find(valueOf("--python", ours), env)
		if err != nil {
			return "" // the run itself will say so
		}
		ctx, cancel := context.WithTimeout(context.Background(), helpPatience)
		defer cancel()
		var text strings.Builder
		proc.Run(ctx, proc.Command{Args: slices.Concat(program, []string{"--help"}, theirs), Env: growingOnDemand(env), Stdout: &text, Supervised: true})
		return text.String()
	})
	return flags.Split(args, func(name string) bool {
		if slices.Contains(onlyOurs, name) {
			return false
		}
		return regexp.MustCompile(`(?m)^  (?:-[^\n]*?, )?--` + regexp.QuoteMeta(name) + `(?:[=, \[]|$)`).MatchString(help())
	})
}

func valueOf(flag string, args []string) (value string) {
	for i, arg := range args {
		if joined, ok := strings.CutPrefix(arg, flag+"="); ok {
			value = joined
		} else if arg == flag && i+1 < len(args) {
			value = args[i+1]
		}
	}
	return value
}

// growingOnDemand keeps JAX and TensorFlow from taking most of a GPU in a process that only collects.
func growingOnDemand(env environ.Env) environ.Env {
	return env.With("XLA_PYTHON_CLIENT_PREALLOCATE", "false").With("TF_FORCE_GPU_ALLOW_GROWTH", "true")
}
