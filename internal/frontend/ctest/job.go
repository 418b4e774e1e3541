package ctest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/suite"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// job takes one test from its relay's request to the relay's end.
type job struct {
	*server
	request request
	queued  *suite.Test
	test    *test
	replies *gob.Encoder
	// outputs holds what the last attempt at each group of cases printed, unless that was streamed.
	outputs map[string][]byte
}

func (j *job) run(ctx context.Context) {
	j.outputs = map[string][]byte{}
	ran := j.guided.Run(ctx, j.queued, runner.Job{
		Name: j.test.Name, Tags: j.test.Labels, Args: append([]string{j.program()}, j.request.Args[1:]...), Env: j.request.Env,
		Dir: j.request.Dir, Execute: j.execute, DoubtSkip: true, // a skip code comes with any output, or none
	})
	deciding := ran.Deciding()
	verdict, executed := deciding.Detail.(runner.Verdict)
	end, note := ending{ExitCode: verdict.ExitCode, Signal: verdict.Signal}, ""
	switch {
	case ran.Status == result.TimedOut:
		j.timedOut.Store(true)
		end, note = ending{TimedOut: true}, timeoutLine+strings.TrimPrefix(deciding.Message, runner.ErrOutOfTime.Error())
	case len(ran.Attempts) == 0:
		note = skipLine + ": " + ran.Message
	case ran.Status == result.NotRun || ran.Status.IsFailure() && (!executed || !verdict.Status.IsFailure() && verdict.Signal == 0):
		end, note = ending{Signal: syscall.SIGKILL}, "gpushard: "+deciding.Message
		if ran.Status == result.Infrastructure {
			j.Console.Printf("%.200s: %s", console.Printable(j.test.Name), deciding.Message)
		}
	}
	if note != "" {
		_, _ = j.Write([]byte(note + "\n"))
	}
	for _, attempt := range ran.Attempts {
		if attempt.Group == deciding.Group || !j.test.readsOutput() {
			_, _ = j.Write(j.outputs[attempt.Group])
			delete(j.outputs, attempt.Group)
		}
	}
	_ = j.replies.Encode(reply{End: &end})
}

// Write sends output to the relay. If that has gone, the test is being stopped, so it is no error.
func (j *job) Write(output []byte) (int, error) {
	const maxReply = 1 << 20
	for part := range slices.Chunk(output, maxReply) {
		_ = j.replies.Encode(reply{Output: part})
	}
	return len(output), nil
}

// program returns the file that ctest would have run: one in the test's folder or its configuration's,
// and failing that one on ctest's own PATH, not on the test's.
func (j *job) program() string {
	named := j.request.Args[0]
	if local := absolute(j.request.Dir, named); isFile(local) {
		return local
	}
	if len(j.test.Command) > 0 {
		return absolute(j.request.Dir, j.test.Command[0])
	}
	if found, err := proc.LookPath(named, j.Env); err == nil && filepath.Base(named) == named {
		return found
	}
	return named
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// execute runs one attempt, and judges it as ctest will.
func (j *job) execute(ctx context.Context, attempt runner.Attempt) runner.Verdict {
	var output bytes.Buffer
	command := attempt.Command()
	command.Dir, command.Stdin, command.Supervisors = j.request.Dir, j.call.options.Stdin, &j.supervisors
	command.Env = withGroups(attempt.Env, j.test.Groups, attempt.Devices)
	if j.test.WritesSpec != "" { // ctest would hold the whole suite to the GPUs that it sees
		command.Env = j.PinToPool(command.Env)
	}
	command.StopWith, command.Grace = unix.SignalNum(j.test.TimeoutSignal), cmp.Or(seconds(j.test.TimeoutGrace), command.Grace)
	if command.CPUs == nil {
		command.CPUs = j.request.CPUs
	}
	writers := []io.Writer{attempt.Output, &output}
	if j.streams(j.test) {
		writers = append(writers, j)
	}
	if j.test.AfterMatch != nil {
		var clock *matchClock
		ctx, clock = startMatchClock(ctx, j.test, j.timeoutOf(j.test), &output)
		defer clock.timer.Stop()
		writers = append(writers, clock)
	}
	command.Stdout = io.MultiWriter(writers...)
	command.Stderr = command.Stdout
	command.AwaitOutput = true  // as ctest does, since what a background process prints can fail the test
	if len(j.test.SetsUp) > 0 { // it may start a server for the tests that follow, which must not keep the GPU
		command.LeaveRunning, command.Hold, command.Supervisors = true, nil, nil
	}
	verdict := j.test.judge(proc.Run(ctx, command), output.Bytes())
	// WILL_FAIL and the patterns are about the test's cases, and must not judge a group that has none.
	if o := verdict.Outcome; attempt.Group != "" && o.ExitCode == 0 && o.Signal == 0 && attempt.RanNoCase(output.String()) {
		verdict = runner.Verdict{Outcome: o, Selected: runner.SelectedNone}
	}
	if !j.streams(j.test) {
		j.outputs[attempt.Group] = output.Bytes()
	}
	verdict.Detail = verdict
	return verdict
}
