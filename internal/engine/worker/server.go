package worker

import (
	"net"
	"sync"
	"sync/atomic"
)

// Server answers the tools that call a socket, any number at once.
type Server struct {
	listener      *net.UnixListener
	conversations sync.WaitGroup
	// Calls counts the tools that have called in, and Started those that have started their tests and not yet hung up.
	Calls, Started atomic.Int32
}

// Serve has converse called for each tool that connects, until Close.
func (s *Server) Serve(listener *net.UnixListener, converse func(*Channel)) {
	s.listener = listener
	s.conversations.Go(func() {
		for conn, err := listener.AcceptUnix(); err == nil; conn, err = listener.AcceptUnix() {
			s.Calls.Add(1)
			s.conversations.Go(func() { converse(NewChannel(conn)) })
		}
	})
}

// Testing reports whether a tool is running tests or reporting on them. When the run is stopped,
// such a tool ends by itself, with its summary.
func (s *Server) Testing() bool { return s.Started.Load() > 0 }

// Close returns when every conversation is over.
func (s *Server) Close() {
	_ = s.listener.Close()
	s.conversations.Wait()
}
