package main

import (
	"github.com/spf13/cobra"

	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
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
		Example: "  gpushard doctor --self-test --bundle host.json",
		Args:    cobra.NoArgs,
	}
	flags := config.AddFlags(command.Flags(), config.PoolFlags, config.Plain)
	asJSON := command.Flags().Bool("json", false, "print JSON")
	selfTest := command.Flags().Bool("self-test", false, "lease each GPU, and copy memory on it through the installed HIP or CUDA runtime")
	bundle := command.Flags().String("bundle", "", "write the topology and readings to `FILE` for a bug report, with no host name, serial number or secret")
	trial := command.Flags().StringArray(checkup.TrialFlag, nil, "the vendor, and then each place where its runtime may be")
	_ = command.Flags().MarkHidden(checkup.TrialFlag)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if len(*trial) > 0 {
			return checkup.RunTrial(gpu.Vendor((*trial)[0]), (*trial)[1:], a.stdin)
		}
		subject, err := a.doctorSubject(flags)
		if err != nil {
			return err
		}
		subject.SelfTest, subject.OuterLease = *selfTest, runner.OuterLeaseID(a.env)
		report := checkup.Examine(command.Context(), subject)
		if *asJSON {
			err = a.printJSON(report)
		} else {
			err = report.WriteText(a.stdout)
		}
		if err == nil && *bundle != "" {
			if err = checkup.NewBundle(subject, report).Write(*bundle); err == nil {
				a.console.Printf("wrote %s", *bundle)
			}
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
