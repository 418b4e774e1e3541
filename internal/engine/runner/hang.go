package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"gpushard/internal/host/gpu"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

const (
	// hangFactor is how many times its usual duration a test must run for its timeout to be a hang.
	hangFactor = 5
	// evidencePatience bounds the wait to record a timeout, since Bazel soon kills a test that has had one.
	evidencePatience = 2 * time.Second
	// examineWithin leaves a run that has had a timeout the rest of its 30 s to stop a health check,
	// give up on a stalled reader and report.
	examineWithin = 18 * time.Second
)

// unusualTimeout says why an attempt's timeout earns a retry on another GPU, and is empty if it does not.
func (r *Runner) unusualTimeout(job Job, c claim, record result.Attempt, given Attempt) string {
	if record.Status != result.TimedOut || given.Retry > 0 || job.Usual <= 0 || timeGiven(job, record) < hangFactor*job.Usual {
		return ""
	}
	// Another GPU is no cure for a test that uses none, and the retry would only hide its hang.
	if _, elsewhere := r.avoiding(c, given.Devices); !elsewhere || c.request.Spare {
		return ""
	}
	return fmt.Sprintf("it usually takes %s", max(job.Usual.Round(time.Millisecond), time.Millisecond))
}

// timeGiven is how long an attempt ran before it timed out, without the time that stopping it took.
func timeGiven(job Job, attempt result.Attempt) time.Duration {
	return min(attempt.Duration(), cmp.Or(job.Needs.Timeout, attempt.Duration()))
}

// examineBy returns when the look at the GPUs of an attempt that timed out must end, and otherwise zero.
func examineBy(job Job, attempt result.Attempt) time.Time {
	if attempt.Status != result.TimedOut {
		return time.Time{}
	}
	return attempt.Start.Add(timeGiven(job, attempt) + examineWithin)
}

// awayFromTimeout keeps a test off the GPU where it last timed out, in this process or another, so
// that its next result tells the test's fault from the GPU's.
func (r *Runner) awayFromTimeout(job Job, c claim) claim {
	if c.request.Count != 1 || len(c.candidates) < 2 {
		return c
	}
	suspect := r.devices([]string{r.monitor.TimedOutOn(job.Name)})
	if len(suspect) == 0 {
		return c
	}
	if elsewhere, _ := r.avoiding(c, suspect); r.inService(elsewhere) > 0 {
		return elsewhere
	}
	return c
}

// weighTimeouts gives the monitor the two halves of the evidence of a silent hang: a timeout on one
// GPU, and the same test's pass on another.
func (r *Runner) weighTimeouts(ctx context.Context, job Job, attempt result.Attempt, devices []gpu.Device) {
	if len(devices) != 1 || attempt.OffGPU() { // a test that left its GPU alone says nothing of it
		return
	}
	ctx, cancel := context.WithTimeout(ctx, evidencePatience)
	defer cancel()
	switch {
	case attempt.Status == result.Passed:
		r.monitor.Passed(ctx, devices[0], job.Name, attempt.Duration())
	case attempt.Status == result.TimedOut && attempt.Cause == result.CauseTest && ctx.Err() == nil:
		r.monitor.TimedOut(ctx, devices[0], job.Name, timeGiven(job, attempt))
	}
}

// hangRecorder keeps what an attempt's processes were doing when its time ran out.
type hangRecorder struct {
	mutex sync.Mutex
	text  string
}

// beforeStop returns the function for Attempt.BeforeStop. A stop for any other reason is not held up.
func (h *hangRecorder) beforeStop(limited context.Context, job Job) func(root int) {
	return func(root int) {
		stop := cmp.Or(context.Cause(limited), context.Cause(job.StopStarting))
		h.mutex.Lock()
		defer h.mutex.Unlock()
		if h.text == "" && errors.Is(stop, ErrOutOfTime) {
			h.text = proc.Describe(root, job.Env)
		}
	}
}

// appendTo ends an attempt's recorded output with the description, if there is one.
func (h *hangRecorder) appendTo(output io.Writer) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.text != "" {
		fmt.Fprintf(output, "\ngpushard: %s", h.text)
	}
}
