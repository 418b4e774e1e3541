package script

import (
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/python"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/session"
)

// takeover is all that waits for a script's runners to call in.
type takeover struct {
	*session.Session
	hook     *python.Hook
	servers  []Server
	gatherer *session.Gatherer
	// env is the command's.
	env environ.Env
}

// exportSettings returns the session's environment with its flags as variables, for each gpushard that the script starts.
func exportSettings(s *session.Session) environ.Env {
	env := s.Flags.Export(s.Settings, s.Env).Without("GPUSHARD_REPORT_DIR")
	paths := map[string]string{"GPUSHARD_HISTORY": s.Flags.HistoryFile, "GPUSHARD_LEASE_DIR": s.Settings.LeaseDir}
	if s.Flags.Given("cache") && !strings.Contains(s.Settings.Cache, ":") {
		paths["GPUSHARD_CACHE"] = s.Settings.Cache
	}
	for name, path := range paths {
		if absolute, err := filepath.Abs(path); path != "" && err == nil { // the script may change its folder
			env = env.With(name, absolute)
		}
	}
	if s.Flags.CacheReadOnly {
		env = env.With("GPUSHARD_CACHE_READ_ONLY", "true")
	}
	return env
}

// takeOver adds to env what reaches the runners. original is the environment that gpushard was given.
func takeOver(s *session.Session, serves []Serve, original, env environ.Env) (t *takeover, err error) {
	t = &takeover{Session: s}
	temporary := s.Env
	if !isPlainPath(temporary.Get("TMPDIR")) { // the folder's path goes unquoted into the commands of make and ninja
		temporary = temporary.Without("TMPDIR")
	}
	if t.hook, err = python.InstallHook(temporary); err != nil {
		return nil, err
	}
	s.OnClose(t.hook.Remove)
	if t.env, err = installStandIns(t.hook.Dir, t.hook.In(env).With(runner.ScriptVariable, t.hook.Dir)); err != nil {
		return nil, errors.Join(errors.New("cannot write the stand-ins for ctest and Bazel; set TMPDIR to a writable folder"), err)
	}
	for _, serve := range serves {
		server, err := serve(s, t.hook)
		if err != nil {
			return nil, err
		}
		t.servers, t.env = append(t.servers, server), server.In(t.env)
	}
	t.gatherer, err = s.Gather(t.hook.Dir, session.Invitation{
		Takeover: environ.EditsBetween(env, t.env), All: environ.EditsBetween(original, t.env),
	})
	return t, err
}

func isPlainPath(path string) bool {
	return strings.Trim(path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./") == ""
}

// close waits for runners that the script left in the background, but not for long after a stop.
func (t *takeover) close() {
	var closing sync.WaitGroup
	closing.Go(t.gatherer.Close)
	for _, server := range t.servers {
		closing.Go(server.Close)
	}
	closed := make(chan struct{})
	go func() { closing.Wait(); close(closed) }()
	for note, stop, giveUp := time.After(5*time.Second), t.Context.Done(), (<-chan time.Time)(nil); ; {
		select {
		case <-closed:
			return
		case <-note:
			t.Console.Printf("the command has ended; waiting for a runner that it started")
		case <-stop:
			stop, giveUp = nil, time.After(handoverPatience)
		case <-giveUp:
			return
		}
	}
}
