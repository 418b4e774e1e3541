package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"gpushard/internal/config"
	"gpushard/internal/engine/session"
	"gpushard/internal/frontend/pytest"
	"gpushard/internal/result"
)

func init() { commands["pytest"] = newPytestCommand }

func newPytestCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pytest [flags] [--] PYTEST-ARGS...",
		Short: "Run pytest with its items spread over the GPUs",
		Long: "Run pytest with its items spread over the GPUs. It exits as pytest did, or with 125 for its own failure.\n" +
			"These flags come first. One that pytest has too, such as --timeout, is pytest's unless a -- follows it.",
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
	}
	set := cmd.Flags()
	flags := session.AddFlags(set, config.RunFlags|config.CacheFlag, config.Plain).WithSuite()
	o := pytest.Options{Stdin: a.stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	set.StringVar(&o.Python, "python", "", "run '`PATH` -m pytest' (default the pytest on PATH)")
	set.IntVar(&o.Shards, "num-shards", 0, "divide the items among `N` runs")
	set.IntVar(&o.Shard, "run-shard", 0, "be run `K` of --num-shards, counting from 1")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 && slices.Contains([]string{"-h", "--help"}, args[0]) {
			return cmd.Help()
		}
		var ours []string
		ours, o.Args = pytest.Split(flags, args, a.env)
		err := set.Parse(ours)
		if err == nil {
			err = checkShard(o.Shard, o.Shards)
		}
		if err != nil {
			return exitWith(session.Refuse(a.session("pytest", flags), result.ExitBadInput, flagError(cmd, err)))
		}
		return exitWith(pytest.Run(a.session("pytest", flags), o))
	}
	return cmd
}

func checkShard(shard, shards int) error {
	switch {
	case (shard == 0) != (shards == 0):
		return errors.New("--num-shards and --run-shard go together")
	case shard < 0 || shard > shards:
		return fmt.Errorf("--run-shard must be from 1 to --num-shards, and %d is not", shard)
	}
	return nil
}
