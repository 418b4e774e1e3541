package pytest

import (
	"net"
	"sync"
	"sync/atomic"

	"gpushard/internal/engine/python"
	"gpushard/internal/engine/session"
	"gpushard/internal/engine/worker"
)

// Server takes over every pytest that starts with the hook in its environment. They share one session.
type Server struct {
	*session.Session
	hook          *python.Hook
	shard, shards int

	listener      *net.UnixListener
	conversations sync.WaitGroup
	calls         atomic.Int32
	testing       atomic.Int32
	// workers counts all that were ever started, and ports holds the MASTER_PORT of each that lives.
	workers atomic.Int32
	ports   sync.Map
}

// Serve starts answering. The session's pool must be open. With shards above 0, each pytest runs one shard of its items.
func Serve(s *session.Session, hook *python.Hook, shard, shards int) (*Server, error) {
	listener, err := hook.Listen("pytest")
	if err != nil {
		return nil, err
	}
	sv := &Server{Session: s, hook: hook, shard: shard, shards: shards, listener: listener}
	sv.conversations.Go(func() {
		for conn, err := listener.AcceptUnix(); err == nil; conn, err = listener.AcceptUnix() {
			sv.calls.Add(1)
			sv.conversations.Go(func() { sv.serve(worker.NewChannel(conn)) })
		}
	})
	return sv, nil
}

// Calls counts the pytests that have called in.
func (sv *Server) Calls() int { return int(sv.calls.Load()) }

// Testing reports whether a pytest has workers, or is reporting on them. When the session is
// stopped, such a pytest ends by itself, with its summary.
func (sv *Server) Testing() bool { return sv.testing.Load() > 0 }

// Close returns when every pytest has hung up and its items are in the record.
func (sv *Server) Close() {
	_ = sv.listener.Close()
	sv.conversations.Wait()
}
