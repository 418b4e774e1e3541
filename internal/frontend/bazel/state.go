package bazel

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/atomicfile"
	"gpushard/internal/base/environ"
	"gpushard/internal/report"
)

const (
	privateFolder = "private"
	eventsFile    = "events.json"
	// binaryEventsFile takes its place where it can, since Bazel spends half as long on that form.
	binaryEventsFile = "events.binpb"

	runPrefix       = "run-"
	fragmentPrefix  = "rc-"
	keepUnusedState = 14 * 24 * time.Hour
)

// state is the folder that gpushard keeps for one output base, or for one rc fragment.
type state struct {
	dir  string
	lock *os.File
}

// workspaceState returns the folder in the user's cache that holds every state of a workspace.
func workspaceState(env environ.Env, workspace string) (string, error) {
	cache, err := env.CacheDir()
	if err != nil {
		return "", err
	}
	reports, err := report.DefaultDir(env, workspace, "")
	// Beside the reports and not among them, since CI publishes those.
	return filepath.Join(cache, "bazel", filepath.Base(reports)), err
}

// openState locks the state that key names. If another run has it, it calls waiting and waits.
func openState(env environ.Env, workspace string, fragment bool, key []string, waiting func()) (state, error) {
	root, err := workspaceState(env, workspace)
	if err != nil {
		return state{}, err
	}
	digest := sha256.Sum256([]byte(strings.Join(key, "\x00")))
	prefix := runPrefix
	if fragment {
		prefix = fragmentPrefix
	}
	s := state{dir: filepath.Join(root, fmt.Sprintf("%s%x", prefix, digest[:6]))}
	_ = os.Chtimes(s.dir, time.Time{}, time.Now()) // it may be new
	pruneStates(filepath.Dir(root))
	if err = os.MkdirAll(s.dir, 0o755); err == nil {
		err = os.MkdirAll(s.privateDir(), 0o700)
	}
	if err == nil {
		s.lock, err = os.Open(s.dir)
	}
	if err != nil {
		return state{}, fmt.Errorf("cannot keep the wrapper in the user's cache: %w; set XDG_CACHE_HOME to a writable folder", err)
	}
	if err = unix.Flock(int(s.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		waiting()
		err = unix.Flock(int(s.lock.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		_ = s.lock.Close()
		return state{}, fmt.Errorf("cannot lock %s: %w", s.dir, err)
	}
	// Bazel writes no events when it refuses its command line, and the last run's must not pass for that one's.
	_ = os.Remove(filepath.Join(s.privateDir(), binaryEventsFile)) // the empty file below is newer anyway
	if err := atomicfile.WriteFile(filepath.Join(s.privateDir(), eventsFile), nil, 0o600); err != nil {
		_ = s.lock.Close()
		return state{}, err
	}
	return s, nil
}

// pruneStates keeps a CI host that makes a checkout for each job from filling up with copies of the
// wrapper. Fragments stay, since Bazel uses them without our knowing.
func pruneStates(top string) {
	states, _ := fs.Glob(os.DirFS(top), "*/"+runPrefix+"*")
	for _, name := range states {
		dir := filepath.Join(top, name)
		if info, err := os.Lstat(dir); err == nil && time.Since(info.ModTime()) > keepUnusedState {
			_ = os.RemoveAll(dir)
			_ = os.Remove(filepath.Dir(dir)) // only if it is empty now
		}
	}
}

// privateDir is a folder that only the user can read, for Bazel's logs, which hold secrets.
func (s state) privateDir() string { return filepath.Join(s.dir, privateFolder) }

// repository has a parent of its own, which can serve as a package root.
func (s state) repository() repository {
	return repository{dir: filepath.Join(s.dir, "root", repositoryName)}
}

// LatestEvents returns the newest build event file that gpushard had Bazel write for a workspace.
// It finds none if Bazel has written nothing since gpushard last set up a run.
func LatestEvents(env environ.Env, workspace string) (string, bool) {
	root, err := workspaceState(env, workspace)
	if err != nil {
		return "", false
	}
	states, _ := os.ReadDir(root)
	var latest string
	var written time.Time
	var size int64
	for _, entry := range states {
		for _, name := range []string{binaryEventsFile, eventsFile} {
			path := filepath.Join(root, entry.Name(), privateFolder, name)
			if info, err := os.Stat(path); err == nil && info.ModTime().After(written) {
				latest, written, size = path, info.ModTime(), info.Size()
			}
		}
	}
	return latest, size > 0
}
