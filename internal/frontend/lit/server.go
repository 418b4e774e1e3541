package lit

import (
	"os"
	"sync/atomic"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/python"
	"gpushard/internal/engine/session"
	"gpushard/internal/engine/worker"
)

// Server takes over every lit that starts with the hook in its environment. They share one session.
type Server struct {
	*session.Session
	worker.Server
	hook   *python.Hook
	stderr *os.File

	// discovered counts the lits that went on to find tests.
	discovered atomic.Int32
	// verbose is set unless every lit was told to be quiet.
	verbose atomic.Bool
}

// Serve starts answering. The session's pool must be open.
func Serve(s *session.Session, hook *python.Hook, stderr *os.File) (*Server, error) {
	listener, err := hook.Listen("lit")
	if err != nil {
		return nil, err
	}
	sv := &Server{Session: s, hook: hook, stderr: stderr}
	sv.Serve(listener, sv.serve)
	return sv, nil
}

// In returns an environment in which a litshim leaves its lit to this server.
func (sv *Server) In(env environ.Env) environ.Env { return env.With(hookVariable, sv.hook.Dir) }
