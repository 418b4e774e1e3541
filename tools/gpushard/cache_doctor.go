package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpushard/internal/cache/compile"
	"gpushard/internal/cache/doctor"
	"gpushard/internal/config"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/result"
)

func init() { commands["cache doctor"] = newCacheDoctorCommand }

func newCacheDoctorCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor [flags] [WORKSPACE | BUILD-FOLDER]",
		Short: "Find cache faults in rc files, GitHub workflows or a CMake build folder",
		Long: "Find cache faults in Bazel's rc files and GitHub workflows, or in a CMake build folder.\n" +
			"It builds nothing and needs no Bazel. It exits 1 when it finds an error or a warning.\n\n" +
			"To ignore a Bazel finding, put '# gpushard: ignore KIND: REASON' on its line or above it.\n" +
			"With 'ignore-all', the comment covers its whole file or, in .bazelrc, the workspace.",
		Args: cobra.MaximumNArgs(1),
	}
	request := addCacheDoctorFlags(command, a)
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(command *cobra.Command, args []string) error {
		report, isCMake, err := a.examine(command.Context(), request(args))
		if err != nil {
			return err
		}
		if !*asJSON {
			report.Print(a.stdout, a.console, isCMake)
		} else if err := a.printJSON(report); err != nil {
			return err
		}
		if report.Faults() > 0 {
			return exitError{code: result.ExitFindings}
		}
		return nil
	}
	return command
}

// addCacheDoctorFlags adds the flags that doctor and setup share, and returns their reader.
func addCacheDoctorFlags(command *cobra.Command, a *app) func(args []string) doctor.Request {
	request := doctor.Request{Dir: ".", Env: a.env}
	flags := command.Flags()
	flags.StringVar(&request.Command, "command", "", "check this Bazel `command`: build or test (default both)")
	flags.StringArrayVar(&request.Configs, "config", nil, "check with this config's `name`, as in Bazel; repeatable")
	flags.StringArrayVar(&request.Bazelrcs, "bazelrc", nil, "also read this rc `file`, as in Bazel; repeatable")
	return func(args []string) doctor.Request {
		if len(args) > 0 {
			request.Dir = args[0]
		}
		return request
	}
}

// examine looks at the CMake build folder that the request names or, outside a Bazel workspace, at those in its folder.
func (a *app) examine(ctx context.Context, request doctor.Request) (report doctor.Report, isCMake bool, err error) {
	dir, err := filepath.Abs(request.Dir)
	if err != nil {
		return report, false, err
	}
	folders, isOne := compile.FoldersToExamine(request.Dir)
	if _, isBazel := bazelrc.FindWorkspace(dir); folders == nil || !isOne && (isBazel || request.Explicit()) {
		report, err = doctor.Examine(ctx, request)
		return report, false, err
	}
	if request.Explicit() {
		return report, true, fmt.Errorf("--command, --config and --bazelrc are for Bazel, and %s is a CMake build folder", request.Dir)
	}
	settings, err := config.AddFlags(pflag.NewFlagSet("", pflag.ContinueOnError), config.CompileFlags, config.Plain).Load(a.env, dir)
	if err == nil {
		report, err = compile.Examine(ctx, folders, a.env, settings.CompileCacheAnyPath)
	}
	return report, true, err
}
