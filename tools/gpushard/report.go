package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/session"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/format/bep"
	"gpushard/internal/frontend/bazel"
	"gpushard/internal/host/gpu"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

func init() { commands["report"] = newReportCommand }

func newReportCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "report [flags] [EVENTS | --merge DIR...]",
		Short: "Make a run's reports from Bazel's build event file, or merge report folders",
		Long: `Make a run's reports from Bazel's build event file, or merge report folders.

EVENTS is what Bazel wrote for --build_event_json_file. Without it, this takes
the workspace's last run under 'gpushard bazel' or 'gpushard bazelrc'. Run it
before Bazel runs those tests again. It exits 1 if the run failed.`,
		Example: `  gpushard report --report-dir reports events.json
  gpushard report --report-dir all --merge node1 node2`,
	}
	flags := config.AddFlags(command.Flags(), config.ReportDirFlag, config.Plain)
	merge := command.Flags().Bool("merge", false, "merge the report folders of several runs or hosts")
	asJSON := command.Flags().Bool("json", false, "print summary.json in place of the table")
	command.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		words := flags.RecoverReportDir(os.Args[2:]) // the word "report" could name the folder too
		workspace, workspaceErr := currentWorkspace()
		if err = flagError(command, err); workspaceErr != nil || !slices.Contains(words, "--merge") {
			return err
		}
		return mergeReports(a, flags.ReportDir(a.env, workspace), words, false, err)
	})
	command.RunE = func(_ *cobra.Command, args []string) error {
		workspace, err := currentWorkspace()
		if err != nil {
			return err
		}
		settings, err := flags.Load(a.env, workspace)
		switch {
		case *merge:
			return mergeReports(a, cmp.Or(settings.ReportDir, flags.ReportDir(a.env, workspace)), args, *asJSON, err)
		case err != nil:
			return err
		case len(args) > 1:
			return errors.New("name one build event file, or add --merge for report folders")
		case len(args) == 1:
			return reportEvents(a, settings, workspace, args[0], *asJSON)
		}
		events, found := bazel.LatestEvents(a.env, workspace)
		if !found {
			return fmt.Errorf("gpushard has no events of a last run in %s; name the file that Bazel wrote for --build_event_json_file", workspace)
		}
		return reportEvents(a, settings, workspace, events, *asJSON)
	}
	return command
}

// currentWorkspace is the working directory, outside a Bazel workspace.
func currentWorkspace() (string, error) {
	here, err := os.Getwd()
	if err != nil {
		return "", err
	}
	workspace, _ := bazelrc.FindWorkspace(here)
	return cmp.Or(workspace, here), nil
}

func reportEvents(a *app, settings config.Settings, workspace, events string, asJSON bool) error {
	dir, unlock, err := lockReportDir(a, settings.ReportDir, workspace, "bazel")
	if err != nil {
		return err
	}
	defer unlock()
	var summary report.Summary
	run, err := readEvents(a, settings, events)
	switch {
	case err == nil:
		summary, err = report.Publish(dir, run)
	case settings.ReportDir != "": // the default folder has the last run's report, which a mistyped name must not cost
		err = errors.Join(err, writeRefusal(dir, err))
	}
	if err != nil {
		return err
	}
	return a.showReport(dir, summary, asJSON)
}

func readEvents(a *app, settings config.Settings, events string) (result.Run, error) {
	build, err := bep.ReadFile(events)
	if err != nil {
		return result.Run{}, err
	}
	if build.Command != "" && !bazel.RunsTests(build.Command) {
		return result.Run{}, fmt.Errorf("%s is from 'bazel %s', which runs no tests; name the events of a test or coverage command", events, console.Printable(build.Command))
	}
	if build.ExitName == "" {
		a.console.Warnf("%s ends before the build did, so tests may be missing", events)
	}
	// The pool is the run's, not this host's. If it is not known, the tests still name their GPUs.
	options := runner.Options{Settings: settings, Console: a.console, Pool: &gpu.Pool{}}
	if handoff := bazel.HandoffOf(build); handoff != nil {
		options.Settings, options.Pool = handoff.Settings(), &handoff.Local.Pool
	}
	r, err := runner.Open(options)
	if err != nil {
		return result.Run{}, err
	}
	return bazel.RunOf(build, events, r), nil
}

// lockReportDir locks the named folder, or else the workspace's default one for the tool.
func lockReportDir(a *app, named, workspace, tool string) (dir string, unlock func(), err error) {
	if dir = named; dir == "" {
		if dir, err = report.DefaultDir(a.env, workspace, tool); err != nil {
			return "", nil, err
		}
	}
	if unlock, err = session.LockFolder(dir); err != nil {
		return "", nil, fmt.Errorf("cannot write reports to %s: %w; name another folder with --report-dir", dir, err)
	}
	return dir, unlock, nil
}

// writeRefusal keeps an earlier report from passing for the one that could not be made.
func writeRefusal(dir string, reason error) error {
	refusal := result.Test{Name: session.OwnFailureName("report"), Status: result.Infrastructure, Message: reason.Error()}
	return report.Write(dir, result.Run{Tool: "report", Tests: []result.Test{refusal}})
}

// showReport prints a report that was just written, and fails if one of its tests did.
func (a *app) showReport(dir string, summary report.Summary, asJSON bool) error {
	if !asJSON {
		summary.PrintTable(a.stdout)
	} else if err := a.printJSON(summary); err != nil {
		return err
	}
	a.console.Printf("report: %s", filepath.Join(dir, report.PageFile))
	if summary.Totals.Failures > 0 {
		return exitError{code: result.ExitFindings}
	}
	return nil
}
