package pytest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/base/secret"
	"gpushard/internal/engine/session"
	"gpushard/internal/engine/suite"
	"gpushard/internal/engine/worker"
	"gpushard/internal/result"
)

// Why a pytest's items were stopped, other than by a signal or the limit on failures.
var (
	errPytestStopped = errors.New("pytest asked to stop")
	errPytestGone    = errors.New("pytest exited")
)

// hello is what a pytest says before it loads any conftest.
type hello struct {
	// Python is the interpreter with its flags, and Path its sys.path.
	Python, Path, Args []string
	Dir                string
	// Listing marks a pytest that will run no item. Undivided is what keeps its items in one process.
	Listing   bool
	Undivided string
	// IsRank marks one of the processes of a launcher such as mpirun.
	IsRank bool `json:"is_rank"`
}

// conversation is the exchange with one controller:
//
//	hello -> setup      how to change its environment
//	launch              what its workers need to know
//	collected           how many ordinary items it has so far
//	plan  -> members    its items, and those of them that this shard runs
//	start               results follow, and then end
//	stop                at any time, and at its end with its exit code
type conversation struct {
	*Server
	// Session is this pytest's part of the server's, from its greeting on.
	*session.Session
	endPart func()
	hello
	channel *worker.Channel
	ctx     context.Context
	stop    context.CancelCauseFunc
	// env is the controller's from before its conftests, without the hook.
	env   environ.Env
	began time.Time

	// launch and nodeIDs are pickles for the workers.
	launch, nodeIDs []byte
	// The fields below are set when planned is closed.
	planned        chan struct{}
	collectionTime time.Duration
	items          []item
	// names holds each item's name in the report, if it is in this shard.
	names  map[int]string
	groups map[int]*group
	crew   *suite.Crew
	suite  *suite.Suite

	warnOfStart sync.Once
	running     sync.WaitGroup
	started     bool
	exit        struct{ Code int }
}

// serve returns when the controller has hung up and all its items are in the record.
func (sv *Server) serve(channel *worker.Channel) {
	c := &conversation{Server: sv, Session: sv.Session, endPart: func() {}, channel: channel, began: time.Now(), planned: make(chan struct{})}
	c.ctx, c.stop = context.WithCancelCause(sv.Context)
	defer func() { c.endPart() }()
	if err := c.converse(); err != nil && !worker.HungUp(err) {
		c.Record.Fail(err)
		_ = channel.Send("refused", map[string]int{"code": result.ExitOwnFailure}) // it may have gone
	}
	c.stop(errPytestGone)
	channel.Close()
	c.running.Wait()
	switch {
	case c.started:
		c.Record.Exited(c.exit.Code)
		sv.Started.Add(-1)
	case c.suite != nil:
		_ = c.crew.Run(c.suite) // records that its items did not run
	case c.crew != nil:
		c.crew.Dismiss()
	}
}

func (c *conversation) converse() error {
	m, err := c.channel.Receive()
	if err != nil {
		return err
	}
	if err := m.Decode(&c.hello); err != nil || len(m.Blobs) != 1 || len(c.Python) == 0 {
		return errors.Join(errors.New("pytest sent a bad greeting"), err)
	}
	own := environ.Env(strings.Split(string(m.Blobs[0]), "\x00"))
	c.env = c.hook.Without(own)
	if !c.Listing {
		c.Session, c.endPart = c.Part("pytest", append([]string{"pytest"}, c.Args...), c.Dir, own)
	}
	if !c.Listing && c.Undivided != "" && !c.Flags.DryRun {
		return c.runUndivided(own)
	}
	// Collection sees the whole pool, so that the items are those of a plain run.
	err = c.sendSetup(worker.ChangesBetween(own, growingOnDemand(c.PinToPool(c.env))), !c.Listing)
	for err == nil {
		if m, err = c.channel.Receive(); err == nil {
			err = c.handle(m)
		}
	}
	return err
}

func (c *conversation) sendSetup(changes worker.Changes, divided bool) error {
	return c.channel.Send("setup", struct {
		worker.Changes
		Divided bool `json:"divided"`
	}{changes, divided})
}

func (c *conversation) handle(m worker.Message) (err error) {
	var note struct{ Cap, Count int }
	switch {
	case m.Kind == "launch" && c.crew == nil && len(m.Blobs) == 1:
		err, c.launch = m.Decode(&note), m.Blobs[0]
		c.crew = suite.NewCrew(c.ctx, c.Session, suite.CrewOptions{
			Name: fmt.Sprintf("pytest workers (%s)", c.began.Format("15:04:05.000")), Env: c.env, Workers: note.Cap,
			Hire: func(number int) suite.Resident { return &resident{conversation: c, number: number} },
		})
	case m.Kind == "collected" && c.crew != nil:
		if err = m.Decode(&note); err == nil && c.suite == nil {
			c.crew.Expect(note.Count / max(c.shards, 1))
		}
	case m.Kind == "plan" && c.crew != nil && c.suite == nil:
		err = c.plan(m)
	case m.Kind == "start" && c.suite != nil && !c.started && len(m.Blobs) == 1:
		c.started, c.nodeIDs = true, m.Blobs[0]
		c.Started.Add(1)
		c.running.Go(c.runItems)
	case m.Kind == "environment":
		err = c.noteSecrets(m)
	case m.Kind == "stop":
		c.stop(errPytestStopped)
		err = m.Decode(&c.exit)
	default:
		err = fmt.Errorf("pytest sent an unexpected %q message", m.Kind)
	}
	return err
}

// noteSecrets takes the environment as collection has left it, since a conftest may load credentials.
func (c *conversation) noteSecrets(m worker.Message) error {
	var env environ.Env
	err := m.Decode(&env)
	c.Record.Update(func(run *result.Run) { run.Secrets = run.Secrets.With(secret.ValuesIn(env)) })
	return err
}

// runItems runs the suite, and then tells the controller why it is over.
func (c *conversation) runItems() {
	unfinished := ""
	if cause := c.crew.Run(c.suite); cause != nil {
		unfinished = cause.Error()
	}
	_ = c.channel.Send("end", map[string]string{"unfinished": unfinished}) // a controller that has gone needs no reason
}
