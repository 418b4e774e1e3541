package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpushard/internal/base/environ"
	"gpushard/internal/base/version"
)

// commands maps a command's path, such as "cache doctor", to its constructor. Each command's file
// adds itself, so that a test's wrapper builds only the command it needs.
var commands = map[string]func(*app) *cobra.Command{}

func execute(args []string, a *app) int {
	root := &cobra.Command{
		Use:           "gpushard",
		Short:         "Run tests on every GPU of a host, and make their builds hit the cache",
		Version:       version.Number,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if isWrapperCall(args, a.env) {
		args = append([]string{"run"}, args...)
	}
	if len(args) > 0 && args[0] == "run" {
		root.AddCommand(newRunCommand(a))
	} else {
		addSubcommands(root, "", a)
	}
	root.SetFlagErrorFunc(flagError)
	root.SetArgs(args)
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	return a.exitCode(root.Execute())
}

// isWrapperCall reports whether gpushard was started with no subcommand, as Bazel starts a test's wrapper.
func isWrapperCall(args []string, env environ.Env) bool {
	if len(args) == 0 {
		return false
	}
	if args[0] == "--" || args[0] == env.Get("TEST_BINARY") && args[0] != "" {
		return true
	}
	_, isCommand := commands[args[0]]
	builtIn := []string{"help", "completion", "--help", "-h", "--version", "-v", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd}
	return !isCommand && !slices.Contains(builtIn, args[0]) && env.Get("TEST_TARGET")+env.Get("TEST_SRCDIR")+env.Get("XML_OUTPUT_FILE") != ""
}

func addSubcommands(parent *cobra.Command, prefix string, a *app) {
	for path, build := range commands {
		if name, ok := strings.CutPrefix(path, prefix); ok && !strings.Contains(name, " ") {
			command := build(a)
			addSubcommands(command, path+" ", a)
			parent.AddCommand(command)
		}
	}
}

// newGroup returns a command that only holds others, and refuses a name it does not hold.
func newGroup(name, short string) *cobra.Command {
	return &cobra.Command{
		Use:   name,
		Short: short,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unknown command %q; see '%s --help'", args[0], command.CommandPath())
			}
			return command.Help()
		},
	}
}

func flagError(command *cobra.Command, err error) error {
	return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
}
