// Package checkup checks whether a host is set up to run GPU tests, and gives the fix for each fault.
package checkup

import (
	"context"
	"fmt"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/host/gpu"
)

// Subject is what is examined.
type Subject struct {
	Env      environ.Env
	Host     gpu.Host
	Settings config.Settings
	// SettingsErr is why the settings file was left out of Settings, if it was.
	SettingsErr error
	// SelfTest asks for each GPU to be tried through its runtime. OuterLease is the ID of the lease that this runs inside.
	SelfTest   bool
	OuterLease string
}

// examination is a report in the making.
type examination struct {
	Subject
	Report
	// pool is empty when there is none.
	pool gpu.Pool
}

// Examine runs every check. A fault never stops the checks that can go on without it.
func Examine(ctx context.Context, subject Subject) Report {
	e := examination{Subject: subject, Report: Report{FormatVersion: reportFormat, Format: reportFormat, Findings: []Finding{}, Readings: []Reading{}}}
	e.checkSettings()
	e.checkPool()
	e.checkDevices()
	e.checkOverrides()
	e.checkVersions()
	leasesWork := e.checkLeaseDir()
	if leasesWork {
		e.checkQuarantine()
	}
	e.checkReadings(ctx, leasesWork)
	if subject.SelfTest {
		e.selfTest(ctx)
	}
	return e.Report
}

func (e *examination) checkSettings() {
	switch {
	case e.SettingsErr != nil:
		e.addExplained(Settings, Error, e.SettingsErr.Error(), "correct the file, or name another with --settings")
	case e.Settings.File == "":
		e.pass(Settings, "no %s, so flags, variables and defaults apply", config.FileName)
	default:
		e.pass(Settings, "%s is valid", e.Settings.File)
	}
	for _, workaround := range e.Settings.Workarounds {
		if workaround.Expired(time.Now()) {
			e.add(Settings, Warning, fmt.Sprintf("workaround %s expired on %s", workaround.Name, workaround.Expires),
				"see with 'gpushard workarounds verify' whether it is still needed, then remove it or move its date")
		}
	}
}
