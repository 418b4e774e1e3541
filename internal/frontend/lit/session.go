package lit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/result"
)

// callPatience bounds the wait for lit's main process, which may be stuck writing to a full pipe.
const callPatience = 5 * time.Second

// Why a lit's tests were stopped. pool.py turns each into the exception that lit expects.
var (
	errInterrupted = errors.New("interrupted")
	errMaxFailures = errors.New("max-failures")
	errMaxTime     = errors.New("max-time")
	errLitGone     = errors.New("lit exited")
)

// session is the conversation with one lit:
//
//	hello -> setup      lit has started, and is told how to change its environment
//	shard -> members    only with --num-shards
//	plan  -> screen     the tests that lit has selected, and those of them that litshim has doubts about
//	unsupported -> ready
//	start               litshim now sends fork, result and bury as it sees fit, and then end
type session struct {
	*shim
	channel *channel
	closed  chan struct{}
	stop    context.CancelCauseFunc
	serial  atomic.Int64

	// shardNames holds the names in the report of this shard's tests, by lit's names for them.
	shardNames map[string][]string
	selection  selection
	queue      *queue
	progress   bool
	started    bool
	// cutShort says that some test did not run. The record's lock guards it.
	cutShort bool

	mu       sync.Mutex
	idle     []*worker
	calls    map[int64]chan int
	failures int
}

// serve returns when lit has hung up and all its tests are in the record.
func (sh *shim) serve(ctx context.Context, conn *net.UnixConn) {
	s := &session{shim: sh, channel: newChannel(conn), closed: make(chan struct{}), calls: map[int64]chan int{}}
	ctx, s.stop = context.WithCancelCause(ctx)
	var scheduler sync.WaitGroup
	err := s.converse(ctx, &scheduler)
	if !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) {
		sh.record.fail(err)
		_ = s.channel.send("refused", map[string]int{"code": result.ExitOwnFailure}, nil)
	}
	s.stop(errLitGone)
	close(s.closed)
	_ = conn.Close()
	scheduler.Wait()
	if s.started {
		s.testing.Add(-1)
	} else if s.queue != nil {
		s.recordUnstarted(ctx)
	}
}

func (s *session) converse(ctx context.Context, scheduler *sync.WaitGroup) error {
	for {
		m, err := s.channel.receive()
		if err != nil {
			return err
		}
		var note struct {
			Text   string
			Ack    int64
			Answer int
		}
		if m.Kind == "ack" || m.Kind == "warning" || m.Kind == "unleased" {
			err = m.decode(&note)
		}
		switch {
		case err != nil:
		case m.Kind == "hello":
			err = s.setUp(m)
		case m.Kind == "discovered":
			s.record.update(func() { s.record.discovered++ })
		case m.Kind == "shard":
			err = s.shard(m)
		case m.Kind == "plan":
			err = s.screen(m)
		case m.Kind == "unsupported":
			err = s.prepare(m)
		case m.Kind == "start" && s.queue != nil && !s.started:
			s.started = true
			s.testing.Add(1)
			scheduler.Go(func() { s.runTests(ctx) })
		case m.Kind == "interrupt":
			s.stop(errInterrupted)
		case m.Kind == "ack":
			s.answer(note.Ack, note.Answer)
		case m.Kind == "warning":
			s.Console.Warnf("%s", note.Text)
		case m.Kind == "unleased":
			err = fmt.Errorf("this lit would run tests without asking for GPU leases (%s); use lit 14 to 22", note.Text)
		default:
			err = fmt.Errorf("lit sent an unexpected %q message", m.Kind)
		}
		if err != nil {
			return err
		}
	}
}

// setUp shows lit the pool, so that what a config finds out at load time holds for its tests.
func (s *session) setUp(m message) error {
	var hello struct {
		Version     int
		Environment environ.Env
	}
	if err := m.decode(&hello); err != nil {
		return err
	}
	if hello.Version != protocolVersion {
		return fmt.Errorf("lit's hook speaks version %d of the protocol, and this litshim version %d", hello.Version, protocolVersion)
	}
	s.record.update(func() { s.record.lits++ })
	env := s.pinToPool(hello.Environment.Without(hookVariable, triedVariable, pythonVariable))
	return s.channel.send("setup", struct {
		changes
		Pass []string `json:"pass"`
	}{changesBetween(hello.Environment, env), passedNames(env)}, nil)
}

// shard picks from names in sorted order. lit's own choice follows its timings, which differ
// between machines and change as each shard ends.
func (s *session) shard(m message) error {
	var asked struct {
		Names      []string
		Number, Of int
	}
	if err := m.decode(&asked); err != nil {
		return err
	}
	members := []int{}
	if s.plan != nil {
		members = plannedShard(asked.Names, s.plan, asked.Number, asked.Of)
	} else {
		for i := asked.Number - 1; i < len(asked.Names); i += asked.Of {
			members = append(members, i)
		}
	}
	s.shardNames = map[string][]string{}
	s.record.update(func() {
		first := len(s.record.suite)
		for _, name := range asked.Names {
			s.record.suite = append(s.record.suite, s.record.unique(name))
		}
		for _, i := range members {
			s.shardNames[asked.Names[i]] = append(s.shardNames[asked.Names[i]], s.record.suite[first+i])
		}
		s.record.parts[[2]int{asked.Number, asked.Of}] = true
	})
	return s.channel.send("members", map[string]any{"members": members, "planned": s.plan != nil}, nil)
}

// call sends lit a message, waits until lit has acted on it, and returns its answer or 0.
func (s *session) call(kind string, body map[string]any, blobs ...[]byte) int {
	id, answered := s.serial.Add(1), make(chan int, 1)
	s.mu.Lock()
	s.calls[id] = answered
	s.mu.Unlock()
	body["ack"] = id
	if s.channel.send(kind, body, nil, blobs...) != nil {
		return 0
	}
	select {
	case answer := <-answered:
		return answer
	case <-s.closed:
	case <-time.After(callPatience):
	}
	return 0
}

func (s *session) answer(id int64, answer int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if answered, ok := s.calls[id]; ok {
		answered <- answer
		delete(s.calls, id)
	}
}
