package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"gpushard/internal/config"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/result"
)

func init() {
	commands["workarounds"] = func(*app) *cobra.Command {
		return newGroup("workarounds", "List temporary workarounds, and find out whether each is still needed")
	}
	commands["workarounds list"] = newWorkaroundsListCommand
}

func newWorkaroundsListCommand(a *app) *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the workarounds of the settings file", Args: cobra.NoArgs}
	flags := config.AddFlags(command.Flags(), 0, config.Plain)
	asJSON := command.Flags().Bool("json", false, "print JSON")
	check := command.Flags().Bool("check", false, "exit 1 if any has expired")
	command.RunE = func(*cobra.Command, []string) error {
		settings, err := flags.Load(a.env, ".")
		if err != nil {
			return err
		}
		listed, expired := workaround.List(settings)
		if *asJSON {
			err = a.printJSON(map[string]any{"version": 1, "workarounds": listed})
		} else {
			err = workaround.WriteTable(a.stdout, listed)
		}
		if err == nil && *check && len(expired) > 0 {
			err = exitError{result.ExitFindings, errors.New("expired: " + strings.Join(expired, ", ") +
				"; run 'gpushard workarounds verify', then remove each or move its expires date")}
		}
		return err
	}
	return command
}
