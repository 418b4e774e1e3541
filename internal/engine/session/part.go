package session

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/runner"
	"gpushard/internal/host/gpu"
	"gpushard/internal/result"
)

// Part returns the session for one runner that was started in dir with env, and what to call when
// its tests are recorded. Under a script they become a part of the report. Otherwise it is s itself.
func (s *Session) Part(tool string, args []string, dir string, env environ.Env) (part *Session, end func()) {
	if !s.Script {
		return s, func() {}
	}
	part, end = s.newPart(result.Command{Tool: tool, Args: args, Dir: dir})
	if part.Rerun = part.lastOutcome().rerun(tool); part.Rerun != nil {
		part.Rerun.script = s.Rerun
	}
	if !s.OneSuite && !slices.Equal(masksIn(env), masksIn(s.Env)) && s.NoPool == nil {
		part.NoPool = part.narrowPool(env)
	}
	return part, end
}

func (s *Session) newPart(command result.Command) (*Session, func()) {
	part := *s
	part.Record.command = s.Record.AddCommand(command)
	return &part, func() {
		s.Record.Update(func(run *result.Run) { run.Commands[part.Record.command-1].End = time.Now() })
	}
}

func masksIn(env environ.Env) []string {
	return slices.Sorted(slices.Values(slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !strings.HasSuffix(name, "_VISIBLE_DEVICES")
	})))
}

// narrowPool heeds a mask that the script has set for one runner. One that hides every GPU asks for a run on the CPU.
func (s *Session) narrowPool(env environ.Env) error {
	whole := s.Runner
	pool := whole.Pool()
	visible, err := gpu.SelectPool(pool.Host, env, "", pool.Devices[0].Arch)
	pool.Devices = slices.DeleteFunc(slices.Clone(pool.Devices), func(d gpu.Device) bool {
		return !slices.ContainsFunc(visible.Devices, func(v gpu.Device) bool { return v.ID == d.ID })
	})
	if errors.Is(err, gpu.ErrMasked) {
		s.Settings.Count = 0
	} else if err == nil && len(pool.Devices) == 0 {
		err = fmt.Errorf("%s leaves none of this run's GPUs; change it or --gpus", strings.Join(masksIn(env), " "))
	}
	narrow, openErr := runner.Open(runner.Options{Settings: s.Settings, Env: s.Env, Console: s.Console, RunID: s.RunID, Pool: &pool})
	if openErr != nil {
		return openErr
	}
	narrow.Measure(s.meter)
	s.Runner, narrow.AdjustEnv = narrow, whole.AdjustEnv
	return err
}

// AddCommand adds a part to a script's report, and returns its number.
func (r *Record) AddCommand(command result.Command) (number int) {
	r.locked(func() {
		command.Number, command.Start, command.End = len(r.run.Commands)+1, time.Now(), time.Now()
		r.run.Commands, number = append(r.run.Commands, command), command.Number
	})
	return number
}

// failPart records a runner's own failure. The runner exits with an error, and the script decides what that means.
func (r *Record) failPart(problem error) {
	r.console.Printf("%v", problem)
	r.addOwnFailure(explainOwnFailure(result.ExitOwnFailure, problem))
}

// Exited gives a part a failure of its own if its runner had tests, and failed though none of them
// did. Without one, --rerun-failed would take that runner for passed, and could pass the script.
func (r *Record) Exited(code int) {
	var own []result.Test
	r.locked(func() {
		own = slices.DeleteFunc(slices.Clone(r.run.Tests), func(t result.Test) bool { return t.Command != r.command })
	})
	if code != 0 && r.command > 0 && len(own) > 0 && !slices.ContainsFunc(own, result.Test.NeedsRerun) {
		r.addOwnFailure(explainOwnFailure(code, nil))
	}
}

func (r *Record) addOwnFailure(status result.Status, message string) {
	var tool string
	r.locked(func() { tool = r.run.Commands[r.command-1].Tool })
	r.Add(result.Test{Name: r.Unique(OwnFailureName(tool)), Status: status, Extra: true, Message: message})
}

// ranEverything reports whether nothing narrowed the run, or any runner of a script.
func (r *Record) ranEverything() bool {
	return len(r.wholeSuites) > 0 && (r.wholeSuites[0] || len(r.wholeSuites) == len(r.run.Commands))
}
