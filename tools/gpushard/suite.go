package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"gpushard/internal/config"
	"gpushard/internal/engine/session"
	"gpushard/internal/result"
)

// suiteFront is what the commands that stand before a test runner's own words share.
type suiteFront struct {
	// noun is what the runner calls its tests.
	noun          string
	shard, shards *int
	// split returns our words, and keeps the runner's for run.
	split func(flags *session.Flags, args []string) (ours []string)
	run   func(session.Options) (int, error)
}

// addTo gives a command its flags and its action.
func (f suiteFront) addTo(cmd *cobra.Command, a *app) *cobra.Command {
	cmd.DisableFlagParsing, cmd.DisableFlagsInUseLine = true, true
	set := cmd.Flags()
	flags := session.AddFlags(set, config.RunFlags|config.CacheFlag, config.Plain).WithSuite()
	set.IntVar(f.shards, "num-shards", 0, "divide the "+f.noun+" among `N` runs")
	set.IntVar(f.shard, "run-shard", 0, "be run `K` of --num-shards, counting from 1")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 && (args[0] == "-h" || args[0] == "--help") {
			return cmd.Help()
		}
		err := set.Parse(f.split(flags, args))
		switch {
		case err != nil:
		case (*f.shard == 0) != (*f.shards == 0):
			err = errors.New("--num-shards and --run-shard go together")
		case *f.shard < 0 || *f.shard > *f.shards:
			err = fmt.Errorf("--run-shard must be from 1 to --num-shards, and %d is not", *f.shard)
		default:
			return exitWith(f.run(a.session(cmd.Name(), flags)))
		}
		return exitWith(session.Refuse(a.session(cmd.Name(), flags), result.ExitBadInput, flagError(cmd, err)))
	}
	return cmd
}
