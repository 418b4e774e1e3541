package session

import (
	"encoding/gob"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/runner"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// A gpushard that a script starts runs a session of its own, and hands the results to the
// 'gpushard exec' above it over this socket:
//
//	<- invitation    at once
//	-> greeting      when its session opens
//	<- lastOutcome   for --rerun-failed
//	-> handover      when its session ends
const gatherSocket = "gpushard.socket"

// callerVariable marks the processes of one such gpushard, so that they can be ended if it dies.
const callerVariable = "GPUSHARD_EXEC_CALLER"

// Invitation is what a 'gpushard exec' tells each gpushard below it.
type Invitation struct {
	// Takeover is what was done to the environment to reach the script's runners, and All is every change.
	Takeover, All environ.Edits
	// Folder is for this caller's files.
	Folder          string
	DryRun, HasPool bool
	Heartbeat       time.Duration
	CacheFlags      []string
}

type greeting struct {
	PID       int
	Tool, Dir string
	Args      []string
}

type handover struct {
	// Run is JSON. A test's cases are in the invitation's folder, under its place in the run.
	Run        []byte
	Listed     []listed
	Tags       []string
	WholeSuite bool
}

// Outer is the 'gpushard exec' that this process runs under.
type Outer struct {
	Invitation
	conn    net.Conn
	encoder *gob.Encoder
	decoder *gob.Decoder
}

// FindOuter returns nil if there is none, or it has ended.
func FindOuter(env environ.Env) *Outer {
	dir := env.Get(runner.ScriptVariable)
	if dir == "" {
		return nil
	}
	conn, err := net.Dial("unix", filepath.Join(dir, gatherSocket))
	if err != nil {
		return nil
	}
	outer := &Outer{conn: conn, encoder: gob.NewEncoder(conn), decoder: gob.NewDecoder(conn)}
	if outer.decoder.Decode(&outer.Invitation) != nil {
		_ = conn.Close()
		return nil
	}
	return outer
}

// ForTests returns the environment for what this process starts, which is not to be taken over again.
func (o *Outer) ForTests(env environ.Env) environ.Env {
	return o.Takeover.Undo(env).With(callerVariable, o.Folder+"/")
}

// Pristine returns env without anything of the outer run's.
func (i Invitation) Pristine(env environ.Env) environ.Env {
	return i.All.Undo(env).Without(callerVariable)
}

// joinOuter makes the session a part of the outer run, which prints the one summary.
func (s *Session) joinOuter() {
	if s.Outer == nil {
		return
	}
	// A failure here shows again in handOver.
	_ = s.Outer.encoder.Encode(greeting{PID: os.Getpid(), Tool: s.Tool, Dir: s.Dir, Args: asTyped(s.Command, s.Tool)})
	var last lastOutcome
	if s.Outer.decoder.Decode(&last) == nil && s.Flags.Has(rerunFlag) && !s.NoReport {
		s.Rerun = last.rerun(s.Tool)
	}
	s.Table, s.Quiet, s.Unannounced = nil, true, true
	s.Flags.DryRun = s.Flags.DryRun || s.Outer.DryRun
	s.Flags.CacheFlags = slices.Concat(s.Outer.CacheFlags, s.Flags.CacheFlags)
	if !s.Flags.set.Changed("heartbeat") {
		s.Flags.Heartbeat = s.Outer.Heartbeat
	}
}

// asTyped leaves out the words that a stand-in puts before the tool's own: gpushard TOOL --TOOL PATH --.
func asTyped(command []string, tool string) []string {
	if len(command) >= 5 && command[2] == "--"+tool && command[4] == "--" {
		return append([]string{tool}, command[5:]...)
	}
	return command
}

// handOver copies each test's cases, since the script's next command may overwrite their file.
func (s *Session) handOver(run result.Run) error {
	run.Tests = slices.Clone(run.Tests)
	err := os.MkdirAll(s.Outer.Folder, 0o700)
	for i, test := range run.Tests {
		if err == nil {
			err = junit.Standalone(test).WriteFile(casesFile(s.Outer.Folder, i))
		}
		run.Tests[i] = test.Hidden(nil)
	}
	h := handover{Listed: s.dryRun, Tags: slices.Collect(maps.Keys(s.rules.tags)), WholeSuite: s.Record.ranEverything()}
	if err == nil {
		h.Run, err = json.Marshal(run)
	}
	if err == nil {
		err = s.Outer.encoder.Encode(h)
	}
	if err != nil {
		return fmt.Errorf("cannot hand the results to 'gpushard exec': %w", err)
	}
	return nil
}

func casesFile(folder string, test int) string {
	return filepath.Join(folder, strconv.Itoa(test)+".xml")
}
