package main

import (
	"os"

	"github.com/spf13/cobra"

	"gpushard/internal/engine/session"
	"gpushard/internal/frontend/ctest"
)

func init() { commands["ctest"] = newCtestCommand }

func newCtestCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ctest [flags] [--] CTEST-ARGS...",
		Short: "Run ctest with a GPU lease for each test",
		Long: "Run ctest with a GPU lease for each test. It exits as ctest did, or with 125 for its own failure.\n" +
			"These flags come first. One that ctest has too, such as --timeout, is ctest's unless a -- follows it.",
	}
	o := ctest.Options{Stdin: a.stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	cmd.Flags().StringVar(&o.Ctest, "ctest", "", "run the ctest at `PATH` (default the one on PATH)")
	return suiteFront{
		noun: "tests", shard: &o.Shard, shards: &o.Shards,
		split: func(flags *session.Flags, args []string) (ours []string) {
			if ours, o.Args = flags.Split(args, ctest.HasFlag); ctest.RunsTests(o.Args) {
				a.joinScript()
			}
			return ours
		},
		run: func(run session.Options) (int, error) { return ctest.Run(run, o) },
	}.addTo(cmd, a)
}
