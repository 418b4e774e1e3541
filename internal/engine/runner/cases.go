package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"gpushard/internal/base/console"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// attachCases gives the record the XML that the test's framework wrote. A file that cannot be read
// is moved aside, so that the one which gpushard writes does not destroy it.
func attachCases(job Job, verdict Verdict, record *result.Attempt) error {
	if record.FrameworkXML = verdict.Cases; verdict.Cases != nil || job.JUnit == "" {
		return nil
	}
	err := junit.Attach(record, job.JUnit)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// A test that crashed or was stopped is expected to leave half a file.
	if err == nil && verdict.ExitCode == 0 && !verdict.Stopped {
		if err = junit.Doubt(*record); err != nil {
			err = fmt.Errorf("%s %w", job.JUnit, err)
		}
	}
	if err == nil {
		return nil
	}
	if kept := job.JUnit + ".unread"; os.Rename(job.JUnit, kept) == nil {
		return fmt.Errorf("%w (it is kept as %s)", err, kept)
	}
	return err
}

// failUnread keeps an attempt whose cases could not be read from passing: they may hold a failure.
func (r *Runner) failUnread(job Job, record *result.Attempt, err error) {
	message := "cannot read the test's cases: " + err.Error()
	if record.Status != result.Passed && record.Status != result.Skipped {
		r.say(job, message)
		return
	}
	record.Status, record.Cause, record.ExitCode = result.Infrastructure, result.CauseSetup, result.ExitOwnFailure
	record.Message = message + "; it exited 0, but cannot count as a pass. Have it write whole, standard JUnit XML, of at most " + console.Size(junit.MaxFileSize)
}
