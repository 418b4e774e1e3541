package python

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/environ"
)

// maxHookDir leaves room for a socket's name within the 108 bytes of its address.
const maxHookDir = 90

// Hook is a private folder with the Python that takes a tool over. On PYTHONPATH, it connects each
// lit or pytest that starts to that tool's socket, and leaves a tool with no socket alone.
type Hook struct{ Dir string }

// InstallHook tries /tmp too, because TMPDIR may be too long for a socket's address or unfit for PYTHONPATH.
func InstallHook(env environ.Env) (*Hook, error) {
	var failures []error
	for _, parent := range []string{env.Get("TMPDIR"), "/tmp"} {
		const pattern, random = "gpushard-", len("/4294967295")
		if !filepath.IsAbs(parent) || strings.Contains(parent, ":") || len(parent)+len(pattern)+random > maxHookDir {
			continue
		}
		dir, err := os.MkdirTemp(parent, pattern)
		if err == nil {
			if err = Install(dir, "hook"); err == nil {
				return &Hook{dir}, nil
			}
			_ = os.RemoveAll(dir)
		}
		failures = append(failures, err)
	}
	return nil, fmt.Errorf("cannot make a temporary folder; set TMPDIR to a writable one: %w", errors.Join(failures...))
}

// Socket returns the path that a tool, "lit" or "pytest", calls.
func (h Hook) Socket(tool string) string { return filepath.Join(h.Dir, tool+".socket") }

// Listen makes the hook take a tool over, until the listener is closed.
func (h Hook) Listen(tool string) (*net.UnixListener, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: h.Socket(tool)})
	if err != nil {
		return nil, fmt.Errorf("cannot make a socket; set TMPDIR to a local folder: %w", err)
	}
	return listener, nil
}

// In returns an environment in which Python loads the hook.
func (h Hook) In(env environ.Env) environ.Env {
	if old := env.Get("PYTHONPATH"); old != "" {
		return env.With("PYTHONPATH", h.Dir+":"+old)
	}
	return env.With("PYTHONPATH", h.Dir)
}

// Without undoes In.
func (h Hook) Without(env environ.Env) environ.Env {
	path := slices.DeleteFunc(strings.Split(env.Get("PYTHONPATH"), ":"), func(dir string) bool { return dir == h.Dir })
	if len(path) == 0 || env.Get("PYTHONPATH") == "" {
		return env.Without("PYTHONPATH")
	}
	return env.With("PYTHONPATH", strings.Join(path, ":"))
}

// TakesOver reports whether a tool started with env would go to a gpushard that is already running.
func TakesOver(env environ.Env, tool string) bool {
	return slices.ContainsFunc(strings.Split(env.Get("PYTHONPATH"), ":"), func(dir string) bool {
		_, err := os.Stat(Hook{dir}.Socket(tool))
		return filepath.IsAbs(dir) && err == nil
	})
}

// Remove deletes the folder.
func (h Hook) Remove() { _ = os.RemoveAll(h.Dir) }
