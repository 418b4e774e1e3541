package ctest

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/engine/suite"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

var errHungUp = errors.New("ctest stopped the test")

// server runs the tests that one ctest's relays ask for.
type server struct {
	*call
	*plan
	guided      *suite.Guided
	supervisors proc.Supervisors

	// mu guards these, and the plan's lists.
	mu sync.Mutex
	// byName holds the queued tests under their names in ctest, and under relayWord all of them.
	byName map[string][]*suite.Test
	// served counts each test's relays.
	served map[*suite.Test]int
}

// runPlan runs ctest, serves its relays, and records every test.
func (c *call) runPlan(p *plan) (code int, err error) {
	program, err := os.Executable()
	if err != nil {
		return result.ExitOwnFailure, err
	}
	folder := p.standIn
	if err := folder.prepare(p.testfile(program, folder.socket(), c.Settings.Trial.ID != ""), ""); err != nil {
		return result.ExitOwnFailure, err
	}
	listener, err := net.Listen("unix", folder.socket())
	if err != nil {
		return result.ExitOwnFailure, fmt.Errorf("cannot make a socket; set TMPDIR to a local folder: %w", err)
	}
	s := &server{call: c, plan: p, guided: p.suite.Guide(), byName: map[string][]*suite.Test{}, served: map[*suite.Test]int{}}
	defer s.guided.End()
	defer s.supervisors.Close()
	for _, queued := range p.queued {
		name := p.tests[queued.Index].Name
		s.byName[name], s.byName[relayWord] = append(s.byName[name], queued), append(s.byName[relayWord], queued)
	}

	serving, stop := context.WithCancelCause(c.Context)
	var relays sync.WaitGroup
	relays.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			relays.Go(func() { s.serve(serving, conn) })
		}
	})
	relayCommand := fmt.Sprintf(`%s "%s" "%s"`, program, relayWord, folder.socket())
	outcome := c.runCtest(folder.args(c.line, "-j", fmt.Sprint(p.parallelLevel())), strings.NewReplacer(folder.dir(), p.dir, relayCommand, "gpushard:"))
	_ = listener.Close()
	stop(errHungUp)
	relays.Wait()
	if len(p.queued) < len(p.tests) {
		p.forgetFailures()
	}
	costs, _ := os.ReadFile(folder.costFile())
	_, failed := splitCosts(string(costs))
	if s.record(failed, outcome.ExitCode) && outcome.ExitCode == 0 {
		return result.ExitFindings, errors.New("ctest exited with 0, but a test failed or did not run")
	}
	return outcome.ExitCode, outcome.Err
}

func (s *server) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // a relay that does not read must not hold the run
	var asked request
	if gob.NewDecoder(conn).Decode(&asked) != nil {
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		stop(errHungUp)
	}()
	j := &job{server: s, request: asked, replies: gob.NewEncoder(conn)}
	var err error
	if j.queued, j.test, err = s.find(asked); err != nil {
		s.Record.Fail(err)
		return
	}
	j.run(ctx)
}

// find returns the test that a relay stands for. Names need not be unique, so the command and the folder count too.
func (s *server) find(asked request) (*suite.Test, *test, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	candidates := s.byName[asked.Name]
	narrow := func(fits func(*test) bool) (some bool) {
		left := slices.DeleteFunc(slices.Clone(candidates), func(t *suite.Test) bool { return !fits(s.tests[t.Index]) })
		if len(left) > 0 {
			candidates = left
		}
		return len(left) > 0
	}
	sameArgs := narrow(func(t *test) bool {
		return len(t.Command) > 0 && len(t.Command) <= len(asked.Args) && slices.Equal(t.Command[1:], asked.Args[1:len(t.Command)])
	})
	narrow(func(t *test) bool { return len(t.Command) == len(asked.Args) })
	narrow(func(t *test) bool { return len(t.Command) > 0 && t.Command[0] == asked.Args[0] })
	narrow(func(t *test) bool { return len(candidates) == 1 || sameFile(t.Dir, asked.Dir) })
	if len(candidates) == 0 || asked.Name == relayWord && !sameArgs {
		return s.addUnlisted(asked)
	}
	queued := slices.MinFunc(candidates, func(a, b *suite.Test) int { return s.served[a] - s.served[b] })
	s.served[queued]++
	return queued, s.tests[queued.Index], nil
}

// addUnlisted admits a test that ctest did not list, as when its name differs from run to run.
func (s *server) addUnlisted(asked request) (queued *suite.Test, t *test, err error) {
	if t = (&test{Name: asked.Name}); asked.Name == relayWord {
		t.Name = strings.Join(asked.Args, " ")
	}
	s.Console.Warnf("ctest started %.200s, which it had not listed, so its properties are unknown to gpushard", console.Printable(t.Name))
	queued = &suite.Test{Name: s.Record.Unique(t.Name), Index: len(s.tests), Extra: true}
	if queued.Needs, queued.Why, err = s.Needs(config.Subject{Name: t.Name, Env: asked.Env}); err != nil {
		return nil, nil, err
	}
	s.tests, s.queued, s.byName[t.Name] = append(s.tests, t), append(s.queued, queued), append(s.byName[t.Name], queued)
	return queued, t, nil
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}
