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
	"gpushard/internal/frontend/command"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/proc"
	"gpushard/internal/report"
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
	flags := config.AddFlags(cmd.Flags(), config.RunFlags, config.Plain)
	name := cmd.Flags().String("name", "", "the `NAME` that rules match and reports show (default the command)")
	junit := cmd.Flags().String("junit", "", "the XML `FILE` that the test's framework writes; gpushard completes it, or writes it")
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return exitError{result.ExitOwnFailure, flagError(cmd, err)}
	})
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return exitError{result.ExitOwnFailure, errors.New("no command to run; write it after --, as in 'gpushard run -- ./my_test'")}
		}
		test := command.New(args, a.env)
		test.Name = cmp.Or(*name, test.Name, strings.Join(secret.Args(args), " "))
		test.JUnit = cmp.Or(*junit, test.JUnit)
		test.Stdin, test.Stdout, test.Stderr, test.Console = a.stdin, a.stdout, a.stderr, a.console
		attempt := a.wrap(test, flags)
		if attempt.Signal != 0 {
			proc.Raise(syscall.Signal(attempt.Signal))
		}
		return exitError{code: attempt.ExitCode}
	}
	return cmd
}

// wrap runs the test, and returns the attempt whose exit is ours.
func (a *app) wrap(test *command.Test, flags *config.Flags) result.Attempt {
	if err := test.ClearJUnit(); err != nil {
		return test.Refuse(err).Deciding()
	}
	options, err := a.runnerOptions(test, flags)
	if err != nil {
		return test.Refuse(err).Deciding()
	}
	// The settings file's folder is for whole runs, which each single command would overwrite.
	reports := flags.Given("report-dir") || a.env.Get("GPUSHARD_REPORT_DIR") != "" && !test.UnderBazel && !a.env.Has(runner.WrappedVariable)
	if reports {
		// If this run is refused or killed, an earlier one's report must not pass for its own.
		if err := report.Clear(options.Settings.ReportDir); err != nil {
			a.console.Warnf("%v", err)
		}
	}
	needsEnv := a.env
	if a.env.Has(runner.WrappedVariable) {
		needsEnv = flags.WithoutOverridden(a.env)
	}
	needs, err := options.Settings.NeedsFor(test.Name, needsEnv)
	if err != nil {
		return test.Refuse(err).Deciding()
	}
	options.Settings.Arch = needs.Arch
	if needs.Count == 0 && options.Pool == nil {
		options.Pool = &gpu.Pool{} // so that it runs on a host with no GPU
	}
	r, err := runner.Open(options)
	if err != nil {
		return test.Refuse(err).Deciding()
	}

	run := r.NewRun("run")
	run.Tests = []result.Test{test.Run(r, needs)}
	if reports {
		r.FinishRun(&run)
		if err := report.Write(options.Settings.ReportDir, run); err != nil {
			a.console.Warnf("%v", err)
		}
	}
	return run.Tests[0].Deciding()
}
