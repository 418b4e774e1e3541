package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/lease"
	"gpushard/internal/host/status"
	"gpushard/internal/result"
)

// lockPatience is how long an operator's command waits for the lease directory. It is long enough
// for the holder of the lock to be named.
const lockPatience = 6 * time.Second

func init() { commands["status"] = newStatusCommand }

func newStatusCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show who holds and awaits each GPU, its memory, and the quarantine",
		Args:  cobra.NoArgs,
	}
	flags := config.AddFlags(command.Flags(), hostFlags, config.Plain)
	asJSON := command.Flags().Bool("json", false, "print JSON")
	watch := command.Flags().Bool("watch", false, "show it anew every second, until Ctrl-C")
	command.RunE = func(*cobra.Command, []string) error {
		host, err := a.openHost(flags)
		if err != nil {
			return err
		}
		for {
			if err := a.showStatus(host, *asJSON, *watch); err != nil {
				return exitError{result.ExitFindings, err}
			}
			if !*watch {
				return nil
			}
			time.Sleep(time.Second)
		}
	}
	return command
}

func (a *app) showStatus(host leasedHost, asJSON, watching bool) error {
	ctx, cancel := patientContext()
	defer cancel()
	now, err := status.Read(ctx, host.Host, host.leases)
	if err != nil {
		return err
	}
	if asJSON {
		return a.printJSON(now)
	}
	text := now.Text(console.UsesColor(a.stdout, a.env))
	if watching {
		text = now.Time.Format(time.DateTime) + "\n" + text + "\n"
		if console.Width(a.stdout, a.env) > 0 {
			text = "\x1b[H\x1b[2J" + text
		}
	}
	_, err = fmt.Fprint(a.stdout, text)
	return err
}

// hostFlags are those that openHost reads.
const hostFlags = config.DeviceFlags | config.LeaseDirFlag

// leasedHost is every GPU of the host, whatever the pool, and their lease directory.
type leasedHost struct {
	gpu.Host
	settings config.Settings
	leases   lease.Dir
}

func (a *app) openHost(flags *config.Flags) (host leasedHost, err error) {
	if host.settings, err = flags.Load(a.env, "."); err != nil {
		return host, err
	}
	host.leases = lease.Dir{Path: host.settings.LeaseDir, Notify: func(message string) { a.console.Printf("%s", message) }}
	host.Host, err = gpu.Discover(a.env, host.settings.Simulate)
	return host, err
}

func patientContext() (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.Background(), lockPatience, errors.New("gave up waiting for the lease directory's lock"))
}
