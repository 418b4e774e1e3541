package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/host/lease"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

func init() { commands["workarounds verify"] = newWorkaroundsVerifyCommand }

func newWorkaroundsVerifyCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "verify [flags] [WORKAROUND...] -- COMMAND...",
		Short: "Rerun the tests that each workaround affects without it",
		Long: "Rerun the tests that each workaround affects without it, uncached. COMMAND is what runs the tests:\n" +
			"'gpushard bazel test //...', 'litshim ...', 'gpushard run --name NAME -- ...', or a script that calls them.\n" +
			"It exits 0 if every workaround is still needed, and 1 if one saw no failure.",
		DisableFlagsInUseLine: true,
	}
	flags := config.AddFlags(command.Flags(), config.PoolFlags, config.Plain)
	runs := command.Flags().Int("runs", 10, "run the tests up to `N` times")
	name := command.Flags().String("name", "", "COMMAND is itself a test: run it as 'gpushard run --name `NAME`' would")
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(_ *cobra.Command, args []string) error {
		dash := command.ArgsLenAtDash()
		if dash < 0 || dash == len(args) {
			return errors.New("no command; write the one that runs the tests after --, as in '-- gpushard bazel test //...'")
		}
		if *runs < 1 {
			return fmt.Errorf("--runs %d: it must be at least 1", *runs)
		}
		settings, err := flags.Load(a.env, ".")
		if err != nil {
			return err
		}
		names, err := workaround.Choose(settings, args[:dash])
		if err != nil {
			return err
		}
		// A trial skips most tests, so its report must not replace a real run's.
		trialReports, err := report.DefaultDir(a.env, ".", "verify")
		if err != nil {
			return err
		}
		argv, env, err := throughGpushard(args[dash:], *name, flags.Export(settings, a.env).With("GPUSHARD_REPORT_DIR", trialReports))
		if err != nil {
			return err
		}
		verifier := workaround.Verifier{
			Leases: lease.Dir{Path: settings.LeaseDir}, Runs: *runs, Console: a.console, Args: argv, Env: env, Output: a.stderr,
		}
		return a.verifyWorkarounds(verifier, names, *asJSON)
	}
	return command
}

// throughGpushard puts a bare test, or a bare Bazel, which would drop the trial's variable, behind its front end.
func throughGpushard(argv []string, name string, env environ.Env) ([]string, environ.Env, error) {
	self, err := os.Executable()
	switch program := filepath.Base(argv[0]); {
	case name != "":
		return slices.Concat([]string{self, "run", "--name", name, "--"}, argv), env, err
	case program == "bazel" || program == "bazelisk":
		return slices.Concat([]string{self, "bazel"}, argv[1:]), env.With("GPUSHARD_BAZEL", argv[0]), err
	}
	return argv, env, nil
}

func (a *app) verifyWorkarounds(verifier workaround.Verifier, names []string, asJSON bool) error {
	var verdicts []workaround.Verdict
	code := 0
	for _, name := range names {
		verdict, err := verifier.Verify(name)
		if err != nil {
			return err
		}
		verdicts = append(verdicts, verdict)
		switch verdict.Finding {
		case workaround.NoFailure:
			code = max(code, result.ExitFindings)
		case workaround.NotTested:
			code = result.ExitBadInput
		}
	}
	if asJSON {
		if err := a.printJSON(map[string]any{"version": 1, "workarounds": verdicts}); err != nil {
			return err
		}
		return exitError{code: code}
	}
	for _, verdict := range verdicts {
		fmt.Fprintln(a.stdout, console.Printable(verdict.String()))
	}
	return exitError{code: code}
}
