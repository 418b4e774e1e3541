package result

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// BriefOutput is the most output that Brief keeps for one attempt.
const BriefOutput = 64 << 10

// Brief returns the test as it is stored: only attempts that failed or were stopped keep their output,
// and those of a cached result name no GPU.
func (t Test) Brief() Test {
	t.Attempts = slices.Clone(t.Attempts)
	for i := range t.Attempts {
		attempt := &t.Attempts[i]
		if attempt.Status == Passed || attempt.Status == Skipped {
			attempt.Output = ""
		}
		if t.Cached {
			attempt.GPUs = nil
		}
		attempt.Output = CutMiddle(attempt.Output, BriefOutput)
		attempt.FrameworkXML, attempt.FrameworkParsed, attempt.Secrets, attempt.Detail = nil, nil, nil, nil
	}
	return t
}

// WithoutDetail returns the test without what only its front end reads.
func (t Test) WithoutDetail() Test {
	t.Attempts = slices.Clone(t.Attempts)
	for i := range t.Attempts {
		t.Attempts[i].Detail = nil
	}
	return t
}

// Describe says in one line how the attempt ended.
func (a Attempt) Describe() string {
	switch {
	case a.Message != "":
		return a.Message
	case a.Status == Crashed && a.Signal != 0:
		return fmt.Sprintf("crashed with signal %d", a.Signal)
	case a.Status == Failed && a.ExitCode != 0:
		return fmt.Sprintf("exited with code %d", a.ExitCode)
	case a.Status == Infrastructure:
		return "gpushard could not run the test"
	}
	return strings.ReplaceAll(string(a.Status), "_", " ")
}

// Where names the attempt's GPUs, as in "GPU 3" or "GPUs 0, 1". It is empty if there were none.
func (a Attempt) Where() string {
	labels := make([]string, len(a.GPUs))
	for i, gpu := range a.GPUs {
		labels[i] = gpu.Label()
	}
	switch len(labels) {
	case 0:
		return ""
	case 1:
		return "GPU " + labels[0]
	}
	return "GPUs " + strings.Join(labels, ", ")
}

// Label is the GPU's index, after its host in a merged report: "3" or "node7:3".
func (g GPU) Label() string {
	if g.Host == "" {
		return strconv.Itoa(g.Index)
	}
	return g.Host + ":" + strconv.Itoa(g.Index)
}

// LitResult is the Message of an attempt of which lit said only its result code.
func LitResult(code string) string { return "lit's result was " + code }
