package main

import (
	"errors"

	"github.com/spf13/cobra"

	"gpushard/internal/config"
	"gpushard/internal/engine/history"
	"gpushard/internal/engine/session"
	"gpushard/internal/result"
)

func init() { commands["history"] = newHistoryCommand }

func newHistoryCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [flags]",
		Short: "List the slowest, largest and flakiest tests of this project",
		Long:  "List the slowest, largest and flakiest tests of this project. Run it in the folder where the tests were run.",
		Args:  cobra.NoArgs,
	}
	set := cmd.Flags()
	flags := session.AddFlags(set, config.CacheFlag, config.Plain)
	set.StringVar(&flags.HistoryFile, "history", "", "read this `FILE` in place of those in the user's cache")
	asJSON := set.Bool("json", false, "print every test as JSON, the slowest first")
	limit := set.Int("limit", 10, "list `N` tests of each kind")
	cmd.RunE = func(*cobra.Command, []string) error {
		if *limit < 1 {
			return flagError(cmd, errors.New("--limit must be at least 1"))
		}
		options := a.session("history", flags)
		options.NoReport, options.Quiet, options.Table = true, true, nil
		return exitWith(session.Run(options, func(s *session.Session) (int, error) {
			entries, err := s.Remembered()
			switch {
			case err != nil:
				return result.ExitBadInput, err
			case *asJSON:
				return 0, a.printJSON(struct {
					Tests []history.Entry `json:"tests"`
				}{entries})
			case len(entries) == 0:
				s.Console.Printf("no test has run in this folder yet; name a file with --history, or a cache with --cache")
				return 0, nil
			}
			return 0, history.PrintRankings(a.stdout, entries, *limit)
		}))
	}
	return cmd
}
