package main

import (
	"github.com/spf13/cobra"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/doctor"
)

func init() { commands["cache setup"] = newCacheSetupCommand }

func newCacheSetupCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "setup [flags] [WORKSPACE]",
		Short: "Print the rc lines that fix what 'cache doctor' finds, or write them",
		Args:  cobra.MaximumNArgs(1),
	}
	request := addCacheDoctorFlags(command, a)
	var choices doctor.Choices
	flags := command.Flags()
	flags.StringVar(&choices.Cache, "cache", "", "use this `URL` or folder as the cache of every build")
	flags.BoolVar(&choices.Upload, "upload", false, "switch uploads on where they are off")
	write := flags.Bool("write", false, "add the lines to "+doctor.SetupFile+" and import it from .bazelrc")
	asJSON := flags.Bool("json", false, "print JSON")
	command.RunE = func(command *cobra.Command, args []string) error {
		plan, err := doctor.PlanSetup(command.Context(), request(args), choices)
		if err != nil {
			return err
		}
		if *write {
			changed, err := plan.Write()
			for _, path := range changed {
				a.console.Printf("wrote %s", console.Printable(path))
			}
			if err != nil {
				return err
			}
		}
		if *asJSON {
			return a.printJSON(plan)
		}
		plan.Print(a.stdout, a.stderr, a.console)
		return nil
	}
	return command
}
