package main

import (
	"github.com/spf13/cobra"

	"gpushard/internal/config"
	"gpushard/internal/host/checkup"
	"gpushard/internal/host/gpu"
	"gpushard/internal/result"
)

func init() { commands["doctor"] = newDoctorCommand }

func newDoctorCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this host is set up to run GPU tests",
		Long: "Check the devices, permissions, masks, settings, versions, lease directory, quarantine and GPU memory,\n" +
			"and give the fix for each fault. Exits 1 if there is an error; warnings alone exit 0.",
		Args: cobra.NoArgs,
	}
	flags := config.AddFlags(command.Flags(), config.PoolFlags, config.Plain)
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(command *cobra.Command, _ []string) error {
		subject, err := a.doctorSubject(flags)
		if err != nil {
			return err
		}
		report := checkup.Examine(command.Context(), subject)
		if *asJSON {
			err = a.printJSON(report)
		} else {
			err = report.WriteText(a.stdout)
		}
		if err == nil && report.Count(checkup.Error) > 0 {
			return exitError{code: result.ExitFindings}
		}
		return err
	}
	return command
}

// doctorSubject goes on without a faulty settings file, which is a finding and not bad input.
func (a *app) doctorSubject(flags *config.Flags) (subject checkup.Subject, err error) {
	subject.Env = a.env
	if subject.Settings, subject.SettingsErr = flags.Load(a.env, "."); subject.SettingsErr != nil {
		if subject.Settings, err = flags.LoadOver(config.Defaults(), a.env); err != nil {
			return subject, err
		}
	}
	subject.Host, err = gpu.Discover(a.env, subject.Settings.Simulate)
	return subject, err
}
