package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/health"
	"gpushard/internal/host/status"
	"gpushard/internal/result"
)

func init() {
	commands["quarantine"] = func(*app) *cobra.Command {
		return newGroup("quarantine", "List, add and clear GPUs that are out of service")
	}
	commands["quarantine list"] = newQuarantineListCommand
	commands["quarantine add"] = newQuarantineAddCommand
	commands["quarantine clear"] = newQuarantineClearCommand
}

func newQuarantineListCommand(a *app) *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "Show the GPUs that are out of service, with the evidence", Args: cobra.NoArgs}
	flags := config.AddFlags(command.Flags(), hostFlags, config.Plain)
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(*cobra.Command, []string) error {
		host, err := a.openHost(flags)
		if err != nil {
			return err
		}
		entries, err := status.Quarantined(host.Host, host.leases)
		switch {
		case err != nil:
			return exitError{result.ExitFindings, err}
		case *asJSON:
			return a.printJSON(map[string]any{"version": 1, "quarantine": entries})
		case len(entries) == 0:
			_, err = fmt.Fprintln(a.stdout, "No GPU is in quarantine.")
		default:
			_, err = fmt.Fprint(a.stdout, status.QuarantineText(entries))
		}
		return err
	}
	return command
}

func newQuarantineAddCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "add GPU...",
		Short: "Keep new tests off GPUs, named by index, range, UUID or PCI address",
		Args:  cobra.MinimumNArgs(1),
	}
	flags := config.AddFlags(command.Flags(), hostFlags, config.Plain)
	reason := command.Flags().String("reason", "", "the `TEXT` to show as evidence")
	periodText := command.Flags().String("for", "", "the `DURATION` of the quarantine (default the quarantine-for setting, 1h)")
	command.RunE = func(_ *cobra.Command, args []string) error {
		host, err := a.openHost(flags)
		if err != nil {
			return err
		}
		period := host.settings.QuarantineFor
		if *periodText != "" {
			if period, err = config.ParsePositiveDuration(*periodText); err != nil {
				return fmt.Errorf("--for: %w", err)
			}
		}
		devices, err := host.Find(strings.Join(args, ","))
		if err != nil {
			return err
		}
		ctx, cancel := patientContext()
		defer cancel()
		evidence := fmt.Sprintf("%.1000s (added by user %d)", cmp.Or(*reason, "no reason given"), os.Geteuid())
		if err := health.Quarantine(ctx, host.leases, devices, evidence, period); err != nil {
			return exitError{result.ExitFindings, err}
		}
		a.console.Printf("GPU %s gets no new lease for at least %s; tests already on it go on", gpu.Indices(devices), period)
		return nil
	}
	return command
}

func newQuarantineClearCommand(a *app) *cobra.Command {
	command := &cobra.Command{Use: "clear [GPU...]", Short: "Put GPUs back into service; all of them if none is named"}
	flags := config.AddFlags(command.Flags(), hostFlags, config.Plain)
	all := command.Flags().Bool("all", false, "clear every GPU, as naming none does")
	command.RunE = func(_ *cobra.Command, args []string) error {
		if *all && len(args) > 0 {
			return errors.New("give either --all or the GPUs to clear")
		}
		host, err := a.openHost(flags)
		if err != nil {
			return err
		}
		entries, err := status.Quarantined(host.Host, host.leases)
		if err != nil {
			return exitError{result.ExitFindings, err}
		}
		ids, err := status.IDsToClear(host.Host, entries, args)
		if err != nil {
			return err
		}
		ctx, cancel := patientContext()
		defer cancel()
		if err := health.Clear(ctx, host.leases, ids); err != nil {
			return exitError{result.ExitFindings, err}
		}
		cleared := slices.DeleteFunc(entries, func(entry status.Quarantine) bool { return !slices.Contains(ids, entry.GPU) })
		a.console.Printf("%s back in service", console.Count(len(cleared), "GPU"))
		return nil
	}
	return command
}
