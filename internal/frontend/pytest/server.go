package pytest

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/python"
	"gpushard/internal/engine/session"
	"gpushard/internal/engine/worker"
)

// Server takes over every pytest that starts with the hook in its environment. They share one session.
type Server struct {
	*session.Session
	worker.Server
	hook          *python.Hook
	shard, shards int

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
	sv := &Server{Session: s, hook: hook, shard: shard, shards: shards}
	sv.Serve(listener, sv.serve)
	return sv, nil
}

// In returns env as a pytest needs it, apart from the hook. A common hash seed makes it and its
// workers agree on the order of a set that a test takes its parameters from.
func (*Server) In(env environ.Env) environ.Env {
	if seed := env.Get("PYTHONHASHSEED"); seed != "" && seed != "random" {
		return env
	}
	return env.With("PYTHONHASHSEED", strconv.Itoa(1+rand.IntN(1<<30)))
}
