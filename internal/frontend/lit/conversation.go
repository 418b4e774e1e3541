package lit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/engine/session"
	"gpushard/internal/engine/suite"
	"gpushard/internal/engine/worker"
	"gpushard/internal/result"
)

// callPatience bounds the wait for lit's main process, which may be stuck writing to a full pipe.
const callPatience = 5 * time.Second

// Why a lit's tests were stopped. pool.py turns each, and suite.ErrMaxFailures, into the exception that lit expects.
var (
	errInterrupted = errors.New("interrupted")
	errMaxTime     = errors.New("max-time")
	errLitGone     = errors.New("lit exited")
)

// conversation is what passes between litshim and one lit:
//
//	hello -> setup      lit has started, and is told how to change its environment
//	shard -> members    only with --num-shards
//	rerun -> members    only with --gpu-rerun-failed
//	plan  -> screen     the tests that lit has selected, and those of them that litshim has doubts about
//	unsupported -> ready
//	start               litshim now sends fork and result as it sees fit, and then end
type conversation struct {
	*Server
	// Session is this lit's part of the server's, from its greeting on.
	*session.Session
	endPart func()
	channel *worker.Channel
	workers worker.Pool
	closed  chan struct{}
	stop    context.CancelCauseFunc
	serial  atomic.Int64

	// inShard holds this shard's tests by lit's names for them. It is nil unless lit was sharded.
	inShard   map[string][]*suite.Test
	selection selection
	// tests are in the selection's order.
	tests    []*suite.Test
	suite    *suite.Suite
	progress bool
	started  bool

	mu    sync.Mutex
	calls map[int64]chan struct{}
}

// serve returns when lit has hung up and all its tests are in the record.
func (sv *Server) serve(channel *worker.Channel) {
	c := &conversation{Server: sv, Session: sv.Session, endPart: func() {}, channel: channel, closed: make(chan struct{}), calls: map[int64]chan struct{}{}}
	c.workers.New = func(ctx context.Context) (*worker.Worker, error) { return worker.Fork(ctx, c.channel) }
	defer func() { c.endPart() }()
	var ctx context.Context
	ctx, c.stop = context.WithCancelCause(sv.Context)
	var scheduler sync.WaitGroup
	err := c.converse(ctx, &scheduler)
	if !worker.HungUp(err) {
		c.Record.Fail(err)
		_ = c.channel.Send("refused", map[string]int{"code": result.ExitOwnFailure})
	}
	c.stop(errLitGone)
	close(c.closed)
	channel.Close()
	scheduler.Wait()
	if c.started {
		c.Started.Add(-1)
	} else if c.suite != nil {
		_ = c.suite.Run(ctx, c.perform) // which now only records the tests as not run
	}
}

func (c *conversation) converse(ctx context.Context, scheduler *sync.WaitGroup) error {
	for {
		m, err := c.channel.Receive()
		if err != nil {
			return err
		}
		var note struct {
			Text string
			Ack  int64
		}
		if m.Kind == "ack" || m.Kind == "warning" || m.Kind == "unleased" {
			err = m.Decode(&note)
		}
		switch {
		case err != nil:
		case m.Kind == "hello":
			err = c.setUp(m)
		case m.Kind == "discovered":
			c.discovered.Add(1)
		case m.Kind == "shard":
			err = c.shard(m)
		case m.Kind == "rerun":
			err = c.chooseFailed(m)
		case m.Kind == "plan":
			err = c.findNeeds(m)
		case m.Kind == "unsupported":
			err = c.prepare(m)
		case m.Kind == "start" && c.suite != nil && !c.started:
			c.started = true
			c.Started.Add(1)
			scheduler.Go(func() { c.runTests(ctx) })
		case m.Kind == "interrupt":
			c.stop(errInterrupted)
		case m.Kind == "ack":
			c.answer(note.Ack)
		case m.Kind == "warning":
			c.Console.Warnf("%s", note.Text)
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
func (c *conversation) setUp(m worker.Message) error {
	var hello struct {
		Environment environ.Env
		Args        []string
		Dir         string
	}
	if err := m.Decode(&hello); err != nil {
		return err
	}
	if !onlyLists(hello.Args) {
		c.Session, c.endPart = c.Part("lit", append([]string{"lit"}, hello.Args...), hello.Dir, hello.Environment)
	}
	env := c.PinToPool(hello.Environment.Without(hookVariable, triedVariable, pythonVariable))
	byDirective := slices.ContainsFunc(c.Settings.Tests, func(rule config.TestRule) bool { return len(rule.Tags)+len(rule.Run) > 0 }) ||
		slices.ContainsFunc(c.Settings.Workarounds, func(w config.Workaround) bool { return len(w.Tags) > 0 })
	return c.channel.Send("setup", struct {
		worker.Changes
		Pass       []string `json:"pass"`
		Rerun      bool     `json:"rerun"`
		Directives bool     `json:"directives"`
	}{worker.ChangesBetween(hello.Environment, env), passedNames(env), c.Rerun != nil, byDirective})
}

// call sends lit a message, and waits until lit has acted on it.
func (c *conversation) call(kind string, body map[string]any, blobs ...[]byte) {
	id, answered := c.serial.Add(1), make(chan struct{})
	c.mu.Lock()
	c.calls[id] = answered
	c.mu.Unlock()
	body["ack"] = id
	if c.channel.Send(kind, body, blobs...) != nil {
		return
	}
	select {
	case <-answered:
	case <-c.closed:
	case <-time.After(callPatience):
	}
}

func (c *conversation) answer(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if answered, ok := c.calls[id]; ok {
		close(answered)
		delete(c.calls, id)
	}
}
