package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"

	"gpushard/internal/config"
	"gpushard/internal/engine/session"
	"gpushard/internal/frontend/ctest"
	"gpushard/internal/result"
)

func init() { commands["ctest"] = newCtestCommand }

func newCtestCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ctest [flags] [--] CTEST-ARGS...",
		Short: "Run ctest with a GPU lease for each test",
		Long: "Run ctest with a GPU lease for each test. It exits as ctest did, or with 125 for its own failure.\n" +
			"These flags come first. One that ctest has too, such as --timeout, is ctest's unless a -- follows it.",
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
	}
	set := cmd.Flags()
	flags := session.AddFlags(set, config.RunFlags|config.CacheFlag, config.Plain).WithSuite()
	o := ctest.Options{Stdin: a.stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	set.StringVar(&o.Ctest, "ctest", "", "run the ctest at `PATH` (default the one on PATH)")
	set.IntVar(&o.Shards, "num-shards", 0, "divide the tests among `N` runs")
	set.IntVar(&o.Shard, "run-shard", 0, "be run `K` of --num-shards, counting from 1")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 && slices.Contains([]string{"-h", "--help"}, args[0]) {
			return cmd.Help()
		}
		var ours []string
		ours, o.Args = ctest.Split(flags, args)
		if ctest.RunsTests(o.Args) {
			a.joinScript()
		}
		err := set.Parse(ours)
		if err == nil {
			err = checkShard(o.Shard, o.Shards)
		}
		if err != nil {
			return exitWith(session.Refuse(a.session("ctest", flags), result.ExitBadInput, flagError(cmd, err)))
		}
		return exitWith(ctest.Run(a.session("ctest", flags), o))
	}
	return cmd
}
