package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"gpushard/internal/config"
	"gpushard/internal/engine/python"
	"gpushard/internal/engine/session"
	"gpushard/internal/frontend/ctest"
	"gpushard/internal/frontend/lit"
	"gpushard/internal/frontend/pytest"
	"gpushard/internal/frontend/script"
	"gpushard/internal/result"
)

func init() { commands["exec"] = newExecCommand }

func newExecCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND...",
		Short: "Run a script or a build, with a GPU lease for each test that it starts",
		Long: "Run a script or a build, and take over every lit, pytest, ctest, Bazel and 'gpushard run' that it starts.\n" +
			"One report covers them all. It exits as the command did, or with 125 for its own failure.",
		Example:               "  gpushard exec -- ./ci/test.sh\n  gpushard exec --gpus 0-3 -- ninja -C build check",
		DisableFlagsInUseLine: true,
	}
	cmd.Flags().SetInterspersed(false)
	flags := session.AddFlags(cmd.Flags(), config.RunFlags|config.CompileFlags|config.CacheFlag, config.Plain).WithSuite()
	refuse := func(reason error) error {
		return exitWith(session.Refuse(a.session("exec", flags), result.ExitBadInput, reason))
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return refuse(flagError(cmd, err)) })
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return refuse(errors.New("no command to run; write it after --, as in 'gpushard exec -- ./ci/test.sh'"))
		}
		return exitWith(script.Run(a.session("exec", flags), script.Options{
			Args: args, Stdin: a.stdin, Stdout: os.Stdout, Stderr: os.Stderr,
			Servers: []script.Serve{
				func(s *session.Session, hook *python.Hook) (script.Server, error) { return pytest.Serve(s, hook, 0, 0) },
				func(s *session.Session, hook *python.Hook) (script.Server, error) {
					return lit.Serve(s, hook, os.Stderr)
				},
			},
			CtestRunsTests: ctest.RunsTests,
		}))
	}
	return cmd
}
