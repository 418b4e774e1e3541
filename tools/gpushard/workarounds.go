package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"gpushard/internal/base/console"
	"gpushard/internal/base/secret"
	"gpushard/internal/config"
	"gpushard/internal/result"
)

func init() {
	commands["workarounds"] = func(*app) *cobra.Command {
		return newGroup("workarounds", "List temporary workarounds, and find out whether each is still needed")
	}
	commands["workarounds list"] = newWorkaroundsListCommand
}

// listedWorkaround is a workaround as `workarounds list --json` gives it.
type listedWorkaround struct {
	config.Workaround
	Expired bool `json:"expired"`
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
		listed, expired := []listedWorkaround{}, []string{}
		for _, w := range settings.Workarounds {
			w.Env, w.EnvAppend = withoutSecrets(w.Env), withoutSecrets(w.EnvAppend)
			listed = append(listed, listedWorkaround{w, w.Expired(time.Now())})
			if w.Expired(time.Now()) {
				expired = append(expired, console.Printable(w.Name))
			}
		}
		if *asJSON {
			err = a.printJSON(map[string]any{"version": 1, "workarounds": listed})
		} else {
			err = a.printWorkarounds(listed)
		}
		if err == nil && *check && len(expired) > 0 {
			err = exitError{result.ExitFindings, errors.New("expired: " + strings.Join(expired, ", ") +
				"; run 'gpushard workarounds verify', then remove each or move its expires date")}
		}
		return err
	}
	return command
}

func withoutSecrets(variables map[string]string) map[string]string {
	shown := map[string]string{}
	for name, value := range variables {
		shown[name] = secret.Value(name, value)
	}
	return shown
}

func (a *app) printWorkarounds(listed []listedWorkaround) error {
	if len(listed) == 0 {
		_, err := fmt.Fprintln(a.stdout, "No workarounds.")
		return err
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tEXPIRES\tTESTS\tCASES\tREASON")
	for _, w := range listed {
		expires, tests, cases := w.Expires, slices.Clone(w.Match), "all"
		if w.Expired {
			expires += " (expired)"
		}
		for _, tag := range w.Tags {
			tests = append(tests, "tag "+tag)
		}
		if len(w.Cases) > 0 {
			cases = strings.Join(w.Cases, ", ")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", console.Printable(w.Name), expires,
			console.Printable(strings.Join(tests, ", ")), console.Printable(cases), console.Printable(w.Reason))
	}
	return table.Flush()
}
