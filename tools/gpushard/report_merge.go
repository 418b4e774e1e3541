package main

import (
	"fmt"
	"path/filepath"

	"gpushard/internal/base/console"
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
	run, err := report.Merge(reportDir, dirs)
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
		return exitError{result.ExitFindings, fmt.Errorf("the reports do not hold each test once: %s", console.Printable(problems[0]))}
	}
	if summary.Totals.Failures > 0 {
		return exitError{code: result.ExitFindings}
	}
	return nil
}
