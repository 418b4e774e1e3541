package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"gpushard/internal/base/console"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// mergeReports is `gpushard report --merge`. An empty reportDir means the working directory's default.
// refusal, unless nil, is why the merge cannot start.
func mergeReports(a *app, reportDir string, dirs []string, asJSON bool, refusal error) error {
	reportDir, unlock, err := lockReportDir(a, reportDir, ".", "merged")
	if err != nil {
		return err
	}
	defer unlock()
	var summary report.Summary
	if err = refusal; err == nil {
		summary, err = report.Merge(reportDir, dirs)
	}
	if err != nil && summary.Merge == nil && !isAmong(reportDir, dirs) {
		return errors.Join(err, writeRefusal(reportDir, err))
	} else if err != nil {
		return err
	}
	err = a.showReport(reportDir, summary, asJSON)
	if problems := summary.MergeProblems(); len(problems) > 0 {
		return exitError{result.ExitFindings, fmt.Errorf("the reports do not make up one whole run: %s", console.Printable(problems[0]))}
	}
	return err
}

func isAmong(dir string, dirs []string) bool {
	info, err := os.Stat(dir)
	return err == nil && slices.ContainsFunc(dirs, func(other string) bool {
		otherInfo, _ := os.Stat(other)
		return os.SameFile(info, otherInfo)
	})
}
