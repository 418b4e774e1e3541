package session

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"gpushard/internal/engine/runner"
	"gpushard/internal/report"
)

// lockFile marks a report folder as in use. It is there only while a run is.
const lockFile = ".gpushard-run"

var errInUse = errors.New("another run is writing its report there")

// claimReportDir locks the report folder and clears it, so that a run which is refused or killed
// cannot leave an earlier one's report to pass for its own. Only a folder that the user named must work.
func (s *Session) claimReportDir() error {
	if s.NoReport || s.Flags.DryRun {
		return nil
	}
	if named := s.Settings.ReportDir; named != "" {
		err := s.claim(named)
		// A run inside a test or a script inherits the outer run's setting, which was not meant for it.
		inner := s.Env.Has(runner.WrappedVariable) || s.Env.Has(runner.ScriptVariable) || s.Outer != nil
		inherited := errors.Is(err, errInUse) && inner && !s.Flags.Given("report-dir")
		if err == nil {
			return nil
		} else if !inherited {
			return fmt.Errorf("cannot write reports to --report-dir %s: %w; name another folder", named, err)
		}
	}
	usual, err := report.DefaultDir(s.Env, s.Dir, cmp.Or(s.Folder, s.Tool))
	if err == nil {
		err = s.claim(usual)
	}
	for n := 2; errors.Is(err, errInUse); n++ {
		s.displaced, err = true, s.claim(fmt.Sprintf("%s-%d", usual, n))
	}
	if err != nil {
		s.Console.Warnf("writing no reports: %v; name a folder with --%s", err, s.Flags.Spelling.Flag("report-dir"))
	}
	return nil
}

func (s *Session) claim(dir string) error {
	unlock, err := LockFolder(dir)
	if err != nil {
		return err
	}
	s.OnClose(unlock)
	if s.Clear != nil {
		if err := s.Clear(dir); err != nil {
			return err
		}
	}
	if err := report.Clear(dir); err != nil {
		return err
	}
	s.ReportDir = dir
	return nil
}

// LockFolder makes a report folder and keeps other runs out of it, or fails if one is in it.
func LockFolder(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, lockFile)
	for {
		lock, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o666)
		if errors.Is(err, os.ErrPermission) && unix.Access(dir, unix.W_OK) == nil {
			lock, err = os.Open(path) // another user's
		}
		if err != nil {
			return nil, err
		}
		// Any other error is a file system without locks, where the run goes on unguarded.
		if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
			_ = lock.Close()
			return nil, errInUse
		}
		locked, _ := lock.Stat()
		if named, _ := os.Stat(path); !os.SameFile(locked, named) {
			_ = lock.Close() // the run before removed it as we opened it
			continue
		}
		return func() {
			_ = os.Remove(path)
			_ = lock.Close()
		}, nil
	}
}
