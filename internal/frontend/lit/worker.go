package lit

import (
	"context"
	"errors"
	"fmt"
	"os"

	"gpushard/internal/engine/worker"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// request is one attempt, as a worker takes it.
type request struct {
	Test int `json:"test"`
	worker.Changes
	CPUs []int `json:"cpus,omitempty"`
}

// execution is what lit made of one attempt.
type execution struct {
	Code    string `json:"code"`
	Failure bool   `json:"failure"`
	// OtherGroup marks a single googletest case that the attempt's filter left out.
	OtherGroup bool `json:"other_group"`
	// Unshown is googletest's output with the reasons for its skips, which lit's result lacks.
	Unshown string `json:"unshown"`

	label  string
	output []byte
	// state is lit's own result, pickled, and cases are googletest's. Both are empty if lit gave none.
	state, cases []byte
}

// runIn has a fork of lit run one attempt.
func runIn(ctx context.Context, w *worker.Worker, r request, lease *os.File) (ran execution, outcome proc.Outcome) {
	reply, outcome := w.RunTest(ctx, r, lease)
	answered := len(reply.Blobs) == 3
	switch {
	case answered && outcome.Stopped:
		ran.output = reply.Blobs[0] // what lit made of a test that was being killed is no verdict
	case answered && reply.Decode(&ran) == nil:
		ran.output, ran.state, ran.cases = reply.Blobs[0], reply.Blobs[1], reply.Blobs[2]
		if outcome.Stopped = ran.Code == "TIMEOUT"; ran.Failure {
			outcome.ExitCode = 1
		}
	case outcome.ExitCode == 0 && !outcome.Stopped:
		outcome.ExitCode, outcome.Err = result.ExitOwnFailure, errors.New("lit's worker sent a bad result")
	}
	if reply.Note != "" {
		ran.output = fmt.Appendf(ran.output, "\nlitshim: %s\n", reply.Note)
	}
	return ran, outcome
}
