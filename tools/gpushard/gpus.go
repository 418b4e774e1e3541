package main

import (
	"errors"

	"github.com/spf13/cobra"

	"gpushard/internal/config"
	"gpushard/internal/host/gpu"
	"gpushard/internal/result"
)

func init() { commands["gpus"] = newGPUsCommand }

func newGPUsCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "gpus",
		Short: "List the host's GPUs, and which of them tests would use",
		Args:  cobra.NoArgs,
	}
	flags := config.AddFlags(command.Flags(), config.DeviceFlags, config.Plain)
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(*cobra.Command, []string) error {
		settings, err := flags.Load(a.env, ".")
		if err != nil {
			return err
		}
		return a.listGPUs(settings, *asJSON)
	}
	return command
}

func (a *app) listGPUs(settings config.Settings, asJSON bool) error {
	host, err := gpu.Discover(a.env, settings.Simulate)
	if err != nil {
		return err
	}
	pool, poolErr := gpu.SelectPool(host, a.env, settings.GPUs, settings.Arch)
	if errors.Is(poolErr, gpu.ErrChoice) {
		return poolErr
	}
	listing := gpu.List(host, pool.First(settings.GPULimit), a.env)
	if asJSON {
		err = a.printJSON(listing)
	} else {
		err = listing.WriteTable(a.stdout)
	}
	for _, note := range pool.Notes {
		a.console.Printf("%s", note)
	}
	if warning := pool.UnkeyedROCm(); warning != "" {
		a.console.Warnf("%s", warning)
	}
	switch {
	case errors.Is(poolErr, gpu.ErrMasked):
		// The hardware is sound and the listing is the answer.
		a.console.Warnf("%v", poolErr)
	case poolErr != nil:
		return exitError{result.ExitFindings, poolErr}
	}
	return err
}
