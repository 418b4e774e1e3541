package runner_test

import (
	"context"
	"errors"
	"io"
	"syscall"
	"testing"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

func TestTheRunnerAloneConcludes(t *testing.T) {
	settings := config.Defaults()
	settings.Simulate, settings.LeaseDir, settings.JobsPerGPU = "2xgfx942", t.TempDir(), 2
	r, err := runner.Open(runner.Options{Settings: settings, Console: console.New("test", io.Discard, nil)})
	if err != nil {
		t.Fatal(err)
	}
	exit := func(code int) proc.Outcome { return proc.Outcome{ExitCode: code} }
	type verdicts = []runner.Verdict
	for name, c := range map[string]struct {
		verdicts verdicts
		// signalled has a stop signal arrive during the attempt.
		signalled bool
		status    result.Status
		message   string
		code      int
	}{
		"exit 0":                    {verdicts: verdicts{{}}, status: result.Passed},
		"a pass on retry":           {verdicts: verdicts{{Outcome: exit(3)}, {}}, status: result.Flaky},
		"two failures":              {verdicts: verdicts{{Outcome: exit(3)}, {Outcome: exit(4)}}, status: result.Failed, message: "exited with code 4", code: 4},
		"the tool's own skip":       {verdicts: verdicts{{Outcome: exit(77), Status: result.Skipped, Message: "code 77"}}, status: result.Skipped, message: "code 77", code: 77},
		"a skip on retry":           {verdicts: verdicts{{Outcome: exit(3)}, {Status: result.Skipped}}, status: result.Failed, message: "the failure stands, since its retry skipped: exited with code 3", code: 1},
		"an xfail on retry":         {verdicts: verdicts{{Outcome: exit(3)}, {Status: result.Skipped, FailedAsExpected: true}}, status: result.Flaky},
		"the tool's own retry":      {verdicts: verdicts{{Status: result.Flaky}}, status: result.Flaky},
		"a final failure at exit 0": {verdicts: verdicts{{Status: result.Failed, Message: "slow", Final: true}}, status: result.Failed, message: "slow", code: 1},
		"a test that cannot start":  {verdicts: verdicts{{Outcome: proc.Outcome{Err: errors.New("no pipe")}}}, status: result.Infrastructure, message: "no pipe", code: 125},
		"exit 0 on a signal":        {verdicts: verdicts{{Status: result.Passed}}, signalled: true, status: result.Failed, message: "stopped by SIGTERM", code: 143},
	} {
		stopStarting, stop := context.WithCancelCause(t.Context())
		ran := 0
		test := r.Run(t.Context(), runner.Job{
			Name: name, Needs: config.Needs{Count: 1, Retries: 1}, StopStarting: stopStarting,
			Execute: func(context.Context, runner.Attempt) runner.Verdict {
				if ran++; c.signalled {
					stop(runner.SignalError{Signal: syscall.SIGTERM})
				}
				return c.verdicts[min(ran, len(c.verdicts))-1]
			},
		})
		stop(nil)
		if last := test.Deciding(); test.Status != c.status || last.Message != c.message || last.ExitCode != c.code || ran != len(c.verdicts) {
			t.Errorf("%s: %s, %q, code %d, after %d attempts", name, test.Status, last.Message, last.ExitCode, ran)
		}
	}
}
