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
			"It exits 1 when it finds an error or a warning.\n\n" +
			"To ignore a finding, put '# gpushard: ignore KIND: REASON' on its line or above it.\n" +
			"With 'ignore-all', the comment covers its whole file or, in .bazelrc, the workspace.",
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
			a.printDoctorSummary(report)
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

func (a *app) printDoctorSummary(report doctor.Report) {
	summary := console.Count(report.Faults(), "fault") + " in " + console.Count(len(report.Checked), "Bazel command")
	for _, ignored := range report.Ignored {
		a.console.Printf("ignored: %s [%s]: %s", console.Printable(ignored.Where()), ignored.Kind, console.Printable(ignored.Reason))
	}
	if len(report.Unchecked) > 0 {
		summary += "; " + console.Count(len(report.Unchecked), "place") + " not checked, where 'gpushard bazel' would check the real command"
	}
	if report.Faults() > 0 {
		a.console.Printf("to ignore a finding, put '# gpushard: ignore KIND: REASON' on its line or above it")
	}
	a.console.Printf("%s", summary)
}

func (a *app) printDoctorNotes(notes []string) {
	for _, note := range notes {
		a.console.Printf("note: %s", console.Printable(note))
	}
}
