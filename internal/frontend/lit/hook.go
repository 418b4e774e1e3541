package lit

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/python"
)

// Variables for the processes between litshim and lit. The hook removes them from lit's environment.
const (
	hookVariable   = "GPUSHARD_LIT_HOOK"   // the hook's folder
	triedVariable  = "GPUSHARD_LIT_TRIED"  // programs taken for lit that may lead back to litshim
	pythonVariable = "GPUSHARD_LIT_PYTHON" // the interpreter that ran the stub
)

// hook is a private folder with the Python that takes lit over, and the socket that it calls.
type hook struct {
	dir      string
	listener *net.UnixListener
}

// installHook tries /tmp too, because TMPDIR may be too long for a socket's address or unfit for PYTHONPATH.
func installHook(env environ.Env) (*hook, error) {
	var failures []error
	for _, parent := range []string{env.Get("TMPDIR"), "/tmp"} {
		if !filepath.IsAbs(parent) || strings.Contains(parent, ":") {
			continue
		}
		h, err := installHookIn(parent)
		if err == nil {
			return h, nil
		}
		failures = append(failures, err)
	}
	return nil, fmt.Errorf("cannot make a temporary folder; set TMPDIR to a writable one: %w", errors.Join(failures...))
}

func installHookIn(parent string) (_ *hook, err error) {
	h := &hook{}
	if h.dir, err = os.MkdirTemp(parent, "litshim-"); err != nil {
		return nil, err
	}
	if err = python.Install(h.dir, "lit"); err == nil {
		h.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(h.dir, "socket")})
	}
	if err != nil {
		_ = os.RemoveAll(h.dir)
		return nil, err
	}
	return h, nil
}

// in returns an environment in which Python loads the hook.
func (h *hook) in(env environ.Env) environ.Env {
	path := h.dir
	if old := env.Get("PYTHONPATH"); old != "" {
		path += ":" + old
	}
	return env.With("PYTHONPATH", path).With(hookVariable, h.dir)
}

func (h *hook) remove() {
	_ = h.listener.Close()
	_ = os.RemoveAll(h.dir)
}

// underHook reports whether a lit started with env would go to a litshim that is already running.
func underHook(env environ.Env) bool {
	dir := env.Get(hookVariable)
	_, err := os.Stat(filepath.Join(dir, "socket"))
	return dir != "" && err == nil && strings.Contains(env.Get("PYTHONPATH"), dir)
}
