package pytest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/base/secret"
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/engine/worker"
	"gpushard/internal/host/proc"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// finished is how a pytest that ran its own items ended.
type finished struct {
	Code  int
	Cases []struct {
		Name, Status, Message, Text string
		Seconds                     float64
	}
}

// runUndivided lets the pytest run its own items, as one test. It gets the whole pool unless the
// settings give a count, since nothing is known of its items yet and none can be run again.
func (c *conversation) runUndivided(own environ.Env) error {
	name := strings.Join(append([]string{"pytest"}, secret.ValuesIn(own).Args(c.Args)...), " ")
	needs := c.Settings.Needs
	if needs.Timeout, needs.NoWiden = 0, true; needs.Count == 1 && !c.Flags.Given("count") {
		needs.Count = config.CountAll
	}
	switch {
	case c.shards > 0:
		return fmt.Errorf("with %s the items run in one process, which cannot be sharded; drop --num-shards", c.Undivided)
	case needs.Count != 0 && c.NoPool != nil:
		return c.NoPool
	}
	ranks, err := c.joinRanks()
	if err != nil {
		return err
	}
	defer ranks.leave()
	if localRank(c.env) == 0 {
		c.announceUndivided()
	}
	if ranks.leased != nil {
		needs.Count = 0
	}
	test := c.Runner.Run(c.ctx, runner.Job{
		Name: name, Env: c.env, Needs: needs, Groups: []workaround.Group{{}}, Repeatable: func() bool { return false },
		Execute: func(ctx context.Context, attempt runner.Attempt) runner.Verdict {
			defer ranks.awaitOthers(ctx)
			env, err := ranks.share(c.env, attempt.Env)
			if err == nil {
				err = c.sendSetup(worker.ChangesBetween(own, env), false)
			}
			if err != nil {
				return runner.Verdict{Outcome: proc.Outcome{Err: err}}
			}
			defer context.AfterFunc(ctx, func() { time.AfterFunc(summaryPatience, c.channel.Close) })()
			return c.awaitExit(attempt)
		},
	})
	test.Name = c.Record.Name([]string{name}, 0, 0)[0]
	if c.Record.Add(test); test.Status == result.Infrastructure {
		return errors.New(test.Message)
	}
	return nil
}

// announceUndivided says which of the user's settings the run goes without.
func (c *conversation) announceUndivided() {
	c.Console.Printf("with %s the items run in one process, under one lease", c.Undivided)
	if len(c.Settings.Tests) > 0 {
		c.Console.Warnf("no [[test]] rule applies to a run in one process; give it --count and --locks as its items need")
	}
	if len(c.Settings.Workarounds) > 0 {
		c.Console.Warnf("no workaround applies to a run in one process; set the variables that its items need yourself")
	}
	if c.Settings.Timeout > 0 {
		c.Console.Warnf("gpushard's timeout does not apply to a run in one process; use pytest-timeout")
	}
}

// awaitExit returns when the process has hung up, and so given back its memory.
func (c *conversation) awaitExit(attempt runner.Attempt) runner.Verdict {
	verdict := runner.Verdict{Status: result.Crashed, Message: "pytest ended before its summary"}
	for m, err := c.channel.Receive(); err == nil; m, err = c.channel.Receive() {
		if m.Kind == "environment" {
			_ = c.noteSecrets(m) // the verdict does not depend on it
		}
		var end finished
		if m.Kind != "finished" || m.Decode(&end) != nil {
			continue
		}
		cases := junit.Suite{Name: "pytest"}
		for _, reported := range end.Cases {
			c.Rerun.Found(reported.Name)
			file, name, _ := strings.Cut(reported.Name, "::")
			entry := junit.Case{Classname: file, Name: name, Seconds: reported.Seconds}
			if kind, has := map[string]junit.Kind{"failed": junit.Failure, "skipped": junit.Skipped}[reported.Status]; has {
				entry.Outcomes = []junit.Outcome{{Kind: kind, Message: reported.Message, Text: reported.Text}}
			}
			cases.Cases = append(cases.Cases, entry)
			_, _ = attempt.Output.Write([]byte(reported.Text))
		}
		var xml bytes.Buffer
		_ = junit.Document{Suites: []junit.Suite{cases}}.Write(&xml) // a buffer takes everything
		verdict = runner.Verdict{Outcome: proc.Outcome{ExitCode: end.Code}, Cases: xml.Bytes()}
	}
	return verdict
}
