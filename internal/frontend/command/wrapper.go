// Package command is the front end for a single command. It stands between a test and whatever
// started it, and lets streams, signals and the exit status through as if it were not there.
package command

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/host/lease"
	"gpushard/internal/host/proc"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// From a stop signal to SIGKILL takes grace. Bazel kills the wrapper 15 s after its own signal, so
// there an unkillable test gets the shorter bazelKillWait, which leaves time to write the XML.
const grace, bazelKillWait = 10 * time.Second, 4 * time.Second

// Test is a command to be wrapped.
type Test struct {
	Name string
	Args []string
	Env  environ.Env
	// JUnit is the XML file to complete, or empty.
	JUnit          string
	Stdin          *os.File
	Stdout, Stderr io.Writer
	Console        *console.Console
	// UnderBazel means that Bazel started this wrapper for a test, and no other wrapper lies between.
	UnderBazel bool
	// Adjust, if set, changes each attempt's command or environment once it has its lease.
	Adjust func(runner.Attempt) runner.Attempt

	began   time.Time
	signals *signals
	// setAside counts the attempts whose outputs were moved out of a retry's way.
	setAside int
	// noHistory is --no-learn.
	noHistory bool
}

// New returns the test for a command, with its name and JUnit file if Bazel gives them.
// It takes over the process's signals.
func New(args []string, env environ.Env) *Test {
	t := &Test{Args: args, Env: env, began: time.Now()}
	if !env.Has(runner.WrappedVariable) {
		t.Name, t.JUnit = env.Get("TEST_TARGET"), env.Get("XML_OUTPUT_FILE")
		t.UnderBazel = t.Name != "" || t.JUnit != ""
	}
	go prepareEncoders()
	t.signals = listen(t)
	return t
}

// prepareEncoders lets discovery overlap the 0.3 ms that encoding/json takes to study these types.
func prepareEncoders() {
	_, _ = json.Marshal([]any{&lease.Ticket{}, []lease.GPU{}, &lease.Grant{}, result.Test{}})
}

// Run runs the test to its end and writes its result files. The deciding attempt of the record
// says how the wrapper should exit.
func (t *Test) Run(r *runner.Runner, needs config.Needs) result.Test {
	signals := t.signals.begin()
	input := &input{file: t.Stdin, neverWritten: t.UnderBazel}
	usual, remember := t.lastPass(needs)
	test := r.Run(context.Background(), runner.Job{
		Name: t.Name, Args: t.Args, Env: t.Env, Needs: needs, JUnit: t.JUnit, Usual: usual,
		Deadline: t.deadline(), StopStarting: signals.stopped, Repeatable: input.repeatable,
		Execute: func(ctx context.Context, attempt runner.Attempt) runner.Verdict {
			if err := input.prepare(); err != nil {
				return runner.Verdict{Outcome: proc.Outcome{Err: err}}
			}
			if t.Adjust != nil {
				attempt = t.Adjust(attempt)
			}
			command := attempt.Command()
			command.Supervised, command.Grace, command.Stdin = false, grace, t.Stdin
			if t.UnderBazel {
				command.SignalledKillWait = bazelKillWait
			}
			t.connectOutput(&command, attempt)
			t.setAsideResults(attempt)
			outcome := signals.during(ctx, command)
			if outcome.Err != nil && outcome.ExitCode != result.ExitOwnFailure {
				t.Console.Printf("%v", outcome.Err)
			}
			return t.heedPrematureExit(attempt, outcome)
		},
	})
	remember(test)
	if len(test.Attempts) == 0 {
		t.acceptSharding()
	}
	if test.Status == result.TimedOut {
		t.Console.Printf("%s: %s", console.Printable(t.Name), test.Deciding().Message)
	}
	return t.record(test)
}

// Refuse ends a test that cannot be started, and records why.
func (t *Test) Refuse(reason error) result.Test {
	t.signals.begin() // or a closed stderr could end the process before the XML is written
	return t.record(result.Test{
		Name: t.Name, Status: result.Infrastructure, Message: reason.Error(),
		Attempts: []result.Attempt{runner.Unstarted(t.began, reason)},
	})
}

func (t *Test) record(test result.Test) result.Test {
	if test.Status == result.Infrastructure {
		t.Console.Printf("%s", test.Message)
		t.reportInfrastructureFailure(test.Message)
	}
	if t.JUnit != "" {
		document := junit.FromTest(test)
		if err := document.WriteFile(t.JUnit); err != nil {
			t.Console.Warnf("%v", err)
		} else if document.Failed() && test.Deciding().ExitCode == 0 {
			t.Console.Warnf("the test exited 0, but its JUnit XML is damaged or has a failure; see %s", t.JUnit)
		}
	}
	return test
}

// ClearJUnit comes before all else, so that a wrapper killed while it starts leaves no earlier run's
// verdict. It refuses a path that removing and renaming would harm, such as /dev/stdout.
func (t *Test) ClearJUnit() (err error) {
	if t.JUnit == "" {
		return nil
	}
	defer func() {
		if err != nil {
			t.JUnit = ""
		}
	}()
	if info, err := os.Lstat(t.JUnit); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("the JUnit path %s is not a plain file; name a file for --junit", t.JUnit)
	}
	if err := os.MkdirAll(filepath.Dir(t.JUnit), 0o777); err != nil {
		return fmt.Errorf("cannot make the folder for the JUnit file: %w", err)
	}
	_ = os.Remove(t.JUnit) // each attempt clears it too, and reports a failure
	return nil
}
