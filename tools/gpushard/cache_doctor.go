package main

import (
	"github.com/spf13/cobra"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/doctor"
	"gpushard/internal/result"
)

func init() { commands["cache doctor"] = newCacheDoctorCommand }

func newCacheDoctorCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor [flags] [WORKSPACE]",
		Short: "Find cache faults in rc files and GitHub workflows, with no build",
		Long: "Find cache faults in rc files and GitHub workflows. It needs no build and no Bazel.\n" +
			"It exits 1 when it finds an error or a warning.",
		Args: cobra.MaximumNArgs(1),
	}
	request := addCacheDoctorFlags(command, a)
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(command *cobra.Command, args []string) error {
		report, err := doctor.Examine(command.Context(), request(args))
		if err != nil {
			return err
		}
		if !*asJSON {
			doctor.Print(a.stdout, report.Findings)
			a.printDoctorNotes(report.Notes)
			a.console.Printf("%s in %s", console.Count(report.Faults(), "fault"), console.Count(len(report.Checked), "Bazel command"))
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

func (a *app) printDoctorNotes(notes []string) {
	for _, note := range notes {
		a.console.Printf("note: %s", console.Printable(note))
	}
}
