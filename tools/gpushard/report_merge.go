package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/session"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// mergeReports is `gpushard report --merge`. An empty reportDir means the working directory's default.
func mergeReports(a *app, reportDir string, dirs []string, asJSON bool) (err error) {
	if reportDir == "" {
		if reportDir, err = report.DefaultDir(a.env, ".", "merged"); err != nil {
			return err
		}
	}
	unlock, err := session.LockFolder(reportDir)
	if err != nil {
		return fmt.Errorf("cannot write reports to %s: %w; name another folder with --report-dir", reportDir, err)
	}
	defer unlock()
	run, err := report.Merge(reportDir, dirs)
	if err != nil && run.Merge == nil && !isAmong(reportDir, dirs) {
		// The merge was refused, and an earlier one's report must not pass for its own.
		refusal := result.Test{Name: session.OwnFailureName("merge"), Status: result.Infrastructure, Message: err.Error()}
		err = errors.Join(err, report.Write(reportDir, result.Run{Tool: "report --merge", Tests: []result.Test{refusal}}))
	}
	if err != nil {
		return err
	}
	summary := report.Summarize(run)
	if !asJSON {
		report.PrintTable(a.stdout, run)
	} else if err := a.printJSON(summary); err != nil {
		return err
	}
	a.console.Printf("report: %s", filepath.Join(reportDir, report.PageFile))
	if problems := run.MergeProblems(); len(problems) > 0 {
		return exitError{result.ExitFindings, fmt.Errorf("the reports do not make up one whole run: %s", console.Printable(problems[0]))}
	}
	if summary.Totals.Failures > 0 {
		return exitError{code: result.ExitFindings}
	}
	return nil
}

func isAmong(dir string, dirs []string) bool {
	info, err := os.Stat(dir)
	return err == nil && slices.ContainsFunc(dirs, func(other string) bool {
		otherInfo, _ := os.Stat(other)
		return os.SameFile(info, otherInfo)
	})
}
