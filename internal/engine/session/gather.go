package session

import (
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// Gatherer takes the results of each gpushard that a script starts into the session's record.
type Gatherer struct {
	listener net.Listener
	callers  sync.WaitGroup
	running  atomic.Int32
}

// Gather answers those that find dir in runner.ScriptVariable. dir must last until the report is written.
func (s *Session) Gather(dir string, invitation Invitation) (*Gatherer, error) {
	listener, err := net.Listen("unix", filepath.Join(dir, gatherSocket))
	if err != nil {
		return nil, fmt.Errorf("cannot make a socket; set TMPDIR to a local folder: %w", err)
	}
	invitation.DryRun, invitation.HasPool = s.Flags.DryRun, s.NoPool == nil
	invitation.Heartbeat, invitation.CacheFlags = s.Flags.Heartbeat, s.Flags.CacheFlags
	g := &Gatherer{listener: listener}
	g.callers.Go(func() {
		for number := 1; ; number++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			own := invitation
			own.Folder = filepath.Join(dir, "caller-"+strconv.Itoa(number))
			g.callers.Go(func() { g.serve(s, conn, own) })
		}
	})
	return g, nil
}

// Testing reports whether a gpushard has yet to hand over its results.
func (g *Gatherer) Testing() bool { return g.running.Load() > 0 }

// Close returns when every one has handed over its results, or has died.
func (g *Gatherer) Close() {
	_ = g.listener.Close()
	g.callers.Wait()
}

func (g *Gatherer) serve(s *Session, conn net.Conn, invitation Invitation) {
	defer conn.Close()
	var hello greeting
	encoder, decoder := gob.NewEncoder(conn), gob.NewDecoder(conn)
	if encoder.Encode(invitation) != nil || decoder.Decode(&hello) != nil {
		return // it only wanted the invitation
	}
	g.running.Add(1)
	defer g.running.Add(-1)
	part, end := s.newPart(result.Command{Tool: hello.Tool, Args: hello.Args, Dir: hello.Dir})
	defer end()
	if caller, err := os.FindProcess(hello.PID); err == nil {
		defer func() { _ = caller.Release() }()
		defer context.AfterFunc(s.Context, func() { _ = caller.Signal(cmp.Or(s.Signal(), syscall.SIGTERM)) })()
	}
	var h handover
	var run result.Run
	if encoder.Encode(part.lastOutcome()) != nil || decoder.Decode(&h) != nil || json.Unmarshal(h.Run, &run) != nil {
		proc.KillStartedWith(callerVariable + "=" + invitation.Folder + "/")
		part.Record.Fail(errors.New(hello.Tool + " ended without handing over its results"))
		return
	}
	part.absorb(run, h, invitation.Folder)
}

func (s *Session) absorb(run result.Run, h handover, folder string) {
	for i, test := range run.Tests {
		s.rules.note(test.Name, h.Tags)
		test.Name, test.JUnitPath = s.Record.Name([]string{test.Name}, 0, 0)[0], casesFile(folder, i)
		s.Record.Add(test)
	}
	if h.WholeSuite {
		s.Record.RanWholeSuite()
	}
	s.Record.Update(func(all *result.Run) {
		s.dryRun, all.Interrupted = append(s.dryRun, h.Listed...), all.Interrupted || run.Interrupted
		all.JobsPerGPU = max(all.JobsPerGPU, run.JobsPerGPU)
		all.AddCache(run.Cache)
	})
}
