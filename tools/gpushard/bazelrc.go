package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpushard/internal/config"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/frontend/bazel"
	"gpushard/internal/result"
)

func init() { commands["bazelrc"] = newBazelrcCommand }

func newBazelrcCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "bazelrc [flags] [BAZEL-ARGS...]",
		Short: "Print the flags that 'gpushard bazel test' adds, as an rc file",
		Long: `Print the flags that 'gpushard bazel test' adds, as an rc file.

Give Bazel's arguments too when they bring a --run_under, --test_env or
--local_test_jobs of their own. 'gpushard report' makes the reports afterwards.`,
		Example: `  gpushard bazelrc > gpushard.bazelrc
  gpushard bazelrc --gpus 0-3 test --config=rocm > gpushard.bazelrc
  bazel --bazelrc=gpushard.bazelrc test //...`,
	}
	front := newBazelFront(a, command, config.RunFlags&^config.ReportDirFlag)
	asJSON := command.Flags().Bool("json", false, "print the flags as JSON")
	command.RunE = func(_ *cobra.Command, args []string) error {
		request, err := front.parse(command, args)
		if errors.Is(err, pflag.ErrHelp) {
			return command.Help()
		} else if err != nil {
			return err
		}
		if request.Line.Command == "" {
			request.Line = asTestCommand(request.Line.Startup)
		}
		if !bazel.RunsTests(request.Line.Command) {
			return fmt.Errorf("the flags are for Bazel's test and coverage commands, not %q", request.Line.Command)
		}
		flags, rc, err := bazel.Fragment(request, identity(command.Flags(), request.Line))
		if err != nil {
			return err
		}
		if *asJSON {
			return a.printJSON(map[string]any{"format_version": result.FormatVersion, "flags": flags})
		}
		_, err = fmt.Fprint(a.stdout, rc)
		return err
	}
	return command
}

// asTestCommand reads options given with no command: startup options, and from the first --config on, test's.
func asTestCommand(words []string) bazelrc.CommandLine {
	at := slices.IndexFunc(words, func(word string) bool { return word == "--config" || strings.HasPrefix(word, "--config=") })
	if at < 0 {
		at = len(words)
	}
	return bazelrc.CommandLine{Startup: words[:at:at], Command: "test", Flags: words[at:]}
}

// identity tells one fragment from another of the same workspace, by what was asked for.
func identity(set *pflag.FlagSet, line bazelrc.CommandLine) []string {
	identity := line.Args()
	set.Visit(func(flag *pflag.Flag) {
		if flag.Name != "json" {
			identity = append(identity, flag.Name, flag.Value.String())
		}
	})
	return identity
}
