package main

import (
	"cmp"
	"errors"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"gpushard/internal/base/secret"
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/session"
	"gpushard/internal/frontend/command"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

func init() { commands["run"] = newRunCommand }

func newRunCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run one command on leased GPUs",
		Long: "Run one command on leased GPUs. Started by Bazel's --run_under with no subcommand, gpushard does this.\n" +
			"It exits as the command did, 124 on --timeout, 125 for its own failure, and 126 or 127 when the command cannot start.",
		DisableFlagsInUseLine: true,
	}
	cmd.Flags().SetInterspersed(false)
	flags := session.AddFlags(cmd.Flags(), config.RunFlags, config.Plain).WithDryRun()
	name := cmd.Flags().String("name", "", "the `NAME` that rules match and reports show (default the command)")
	junit := cmd.Flags().String("junit", "", "the XML `FILE` that the test's framework writes; gpushard completes it, or writes it")
	refuse := func(reason error) error {
		a.joinScript()
		return exitWith(session.Refuse(command.InSession(a.session("run", flags)), result.ExitOwnFailure, reason))
	}
	addBazelFlags(cmd.Flags())
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return refuse(flagError(cmd, err)) })
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return refuse(errors.New("no command to run; write it after --, as in 'gpushard run -- ./my_test'"))
		}
		a.joinScript()
		test := command.New(args, a.env)
		test.Name = cmp.Or(*name, test.Name, strings.Join(secret.ValuesIn().Args(args), " "))
		test.JUnit = cmp.Or(*junit, test.JUnit)
		test.Stdin, test.Stdout, test.Stderr, test.Console = a.stdin, a.stdout, a.stderr, a.console
		attempt := test.Wrap(a.session("run", flags), func() (runner.Options, error) { return a.runnerOptions(test, flags.Flags) })
		if attempt.Signal != 0 {
			proc.Raise(syscall.Signal(attempt.Signal))
		}
		return exitError{code: attempt.ExitCode}
	}
	return cmd
}
