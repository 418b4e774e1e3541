package lit

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"gpushard/internal/report"
	"gpushard/internal/result"
)

// prepareReportDir empties the folder of an earlier report. Only one that the user named must work.
func (sh *shim) prepareReportDir() (dir string, err error) {
	if dir = sh.Settings.ReportDir; dir == "" {
		dir, err = report.DefaultDir(sh.Env, sh.Dir, "lit")
	}
	if err == nil {
		err = os.MkdirAll(dir, 0o777)
	}
	if err == nil {
		if err = unix.Access(dir, unix.W_OK); err != nil {
			err = fmt.Errorf("%s: %w", dir, err)
		}
	}
	if err == nil {
		err = report.Clear(dir)
	}
	switch {
	case err == nil:
		return dir, nil
	case sh.Settings.ReportDir != "":
		return "", fmt.Errorf("cannot write reports to --gpu-report-dir: %w", err)
	}
	sh.Console.Warnf("writing no reports: %v; name a folder with --gpu-report-dir", err)
	return "", nil
}

// writeReports is called once every lit has ended.
func (sh *shim) writeReports(run result.Run, failed bool) (err error) {
	if len(sh.record.parts) == 0 { // no lit came as far as selecting tests
		if failed && sh.Settings.ReportDir != "" {
			_ = report.Clear(sh.Settings.ReportDir) // CI must not publish an earlier run's passes as this one's
		}
		return nil
	}
	run.Tests = sh.record.tests
	slices.SortFunc(run.Tests, func(a, b result.Test) int { return cmp.Compare(a.Name, b.Name) })
	if run.Part, err = sh.record.part(); err != nil {
		sh.Console.Warnf("%v", err)
	}
	sh.runner.FinishRun(&run)
	dir, err := sh.reportDir()
	if dir != "" {
		err = report.Write(dir, run)
	}
	if sh.record.verbose {
		report.PrintTable(sh.Stderr, run)
	}
	if dir != "" && err == nil {
		sh.Console.Printf("report: %s", filepath.Join(dir, report.PageFile))
	}
	return err
}
