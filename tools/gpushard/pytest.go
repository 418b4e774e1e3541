package main

import (
	"os"

	"github.com/spf13/cobra"

	"gpushard/internal/engine/session"
	"gpushard/internal/frontend/pytest"
)

func init() { commands["pytest"] = newPytestCommand }

func newPytestCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pytest [flags] [--] PYTEST-ARGS...",
		Short: "Run pytest with its items spread over the GPUs",
		Long: "Run pytest with its items spread over the GPUs. It exits as pytest did, or with 125 for its own failure.\n" +
			"These flags come first. One that pytest has too, such as --timeout, is pytest's unless a -- follows it.",
	}
	o := pytest.Options{Stdin: a.stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	cmd.Flags().StringVar(&o.Python, "python", "", "run '`PATH` -m pytest' (default the pytest on PATH)")
	return suiteFront{
		noun: "items", shard: &o.Shard, shards: &o.Shards,
		split: func(flags *session.Flags, args []string) (ours []string) {
			ours, o.Args = pytest.Split(flags, args, a.env)
			return ours
		},
		run: func(run session.Options) (int, error) { return pytest.Run(run, o) },
	}.addTo(cmd, a)
}
