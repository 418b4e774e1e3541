package report_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/report"
	"gpushard/internal/result"
)

// backToBack is count tests of one second on a GPU, the first starting at from.
func backToBack(count int, from float64, gpu int) (tests []result.Test) {
	for i := range count {
		tests = append(tests, ran(fmt.Sprint(gpu, "-", i), result.Passed, from+float64(i), from+float64(i)+1, gpu))
	}
	return tests
}

func TestAdvice(t *testing.T) {
	retried := ran("retried", result.Failed, 0, 10, 0)
	retried.Attempts = append(retried.Attempts, ran("", result.Passed, 10, 11, 1).Attempts...)
	for name, c := range map[string]struct {
		tests       []result.Test
		quarantined []result.Quarantine
		want        []string
	}{
		"nothing to gain": {tests: []result.Test{ran("a", result.Passed, 0, 9, 0), ran("b", result.Passed, 0, 9, 1)}, want: nil},
		"all slots taken": {tests: append(backToBack(10, 0, 0), backToBack(10, 0, 1)...), want: []string{"few-slots 5"}},
		"late test": {
			tests: append(append(backToBack(10, 0, 0), backToBack(10, 0, 1)...), ran("long", result.Passed, 10, 30, 0)),
			want:  []string{"late-test 10long"},
		},
		"long test":  {tests: append(backToBack(2, 0, 0), ran("long", result.Passed, 0, 40, 1)), want: []string{"long-test 19long"}},
		"idle slots": {tests: append(backToBack(2, 0, 0), backToBack(2, 18, 1)...), want: []string{"idle-slots 18"}},
		"slow start": {tests: backToBack(1, 30, 0), want: []string{"slow-start 30"}},
		"retries":    {tests: []result.Test{retried}, want: []string{"long-test 5.5retried", "retries 5"}},
		"quarantine": {tests: backToBack(10, 0, 0), quarantined: []result.Quarantine{{GPU: gpus(1)[0]}}, want: []string{"quarantine 5"}},
	} {
		var got []string
		run := result.Run{Pool: gpus(0, 1), JobsPerGPU: 1, Start: at(0), Tests: c.tests, Quarantined: c.quarantined}
		for _, advice := range report.Summarize(run).Advice {
			got = append(got, fmt.Sprintf("%s %g%s", advice.Kind, advice.Seconds, advice.Test))
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAdviceNamesOnlyWhatWouldHelp(t *testing.T) {
	full, idle := append(backToBack(10, 0, 0), backToBack(10, 0, 1)...), append(backToBack(2, 0, 0), backToBack(2, 18, 1)...)
	exclusive := append(backToBack(10, 0, 0), backToBack(10, 0, 1)...)
	for _, test := range exclusive {
		test.Attempts[0].Share, test.Attempts[0].Queued = 1, at(0)
	}
	for want, run := range map[string]result.Run{
		"double --jobs-per-gpu (now 1)": {Tool: "bazel", JobsPerGPU: 1, Tests: full},
		"double --gpu-jobs (now 1)":     {Tool: "lit", JobsPerGPU: 1, Tests: full},
		"there is no --metric":          {Tool: "sweep", JobsPerGPU: 1, Tests: exclusive},
		"whole GPUs, so add GPUs":       {Tool: "bazel", JobsPerGPU: 4, Tests: exclusive},
		"--gpu-max-jobs":                {Tool: "lit", JobsPerGPU: 1, Tests: idle},
		"--compile-jobs":                {Tool: "sweep", JobsPerGPU: 1, Tests: idle},
		"shards that started late":      {Tool: "lit", JobsPerGPU: 1, Tests: idle, Merge: &result.Merge{}},
	} {
		if advice := report.Summarize(run).Advice; len(advice) != 1 || !strings.Contains(advice[0].Message, want) {
			t.Errorf("got %+v, want %q", advice, want)
		}
	}
}

func TestNoAdviceToAddGPUsWhenNothingWaited(t *testing.T) {
	for _, share := range []float64{0.25, 1} {
		tests := append(backToBack(10, 0, 0), backToBack(10, 0, 1)...)
		for _, test := range tests {
			test.Attempts[0].Share = share
		}
		for _, jobs := range []int{1, 4} {
			if advice := fmt.Sprint(report.Summarize(result.Run{JobsPerGPU: jobs, Tests: tests}).Advice); strings.Contains(advice, "add GPUs") {
				t.Error(advice)
			}
		}
	}
}
