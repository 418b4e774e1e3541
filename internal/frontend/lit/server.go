package lit

import (
	"net"
	"os"
	"sync"
	"sync/atomic"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/python"
	"gpushard/internal/engine/session"
)

// Server takes over every lit that starts with the hook in its environment. They share one session.
type Server struct {
	*session.Session
	hook   *python.Hook
	stderr *os.File

	listener      *net.UnixListener
	conversations sync.WaitGroup
	// lits counts those that called in, discovered those that went on to find tests, and testing
	// those that have started their tests and not yet hung up.
	lits, discovered, testing atomic.Int32
	// verbose is set unless every lit was told to be quiet.
	verbose atomic.Bool
}

// Serve starts answering. The session's pool must be open.
func Serve(s *session.Session, hook *python.Hook, stderr *os.File) (*Server, error) {
	listener, err := hook.Listen("lit")
	if err != nil {
		return nil, err
	}
	sv := &Server{Session: s, hook: hook, stderr: stderr, listener: listener}
	sv.conversations.Go(func() {
		for conn, err := listener.AcceptUnix(); err == nil; conn, err = listener.AcceptUnix() {
			sv.conversations.Go(func() { sv.serve(conn) })
		}
	})
	return sv, nil
}

// In returns an environment in which a litshim leaves its lit to this server.
func (sv *Server) In(env environ.Env) environ.Env { return env.With(hookVariable, sv.hook.Dir) }

// Testing reports whether a lit is running tests or reporting on them.
func (sv *Server) Testing() bool { return sv.testing.Load() > 0 }

// Close returns when every lit has hung up and its tests are in the record.
func (sv *Server) Close() {
	_ = sv.listener.Close()
	sv.conversations.Wait()
}
