package bazel

import (
	"runtime"
	"strconv"
	"strings"
	"testing"

	"gpushard/internal/config"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/host/gpu"
)

func TestSchedulingFlags(t *testing.T) {
	devices := []gpu.Device{{VRAM: 64 << 30}, {}, {}, {}}
	shared := config.Needs{Count: 1, JobsPerGPU: 4}
	const tags = " --local_test_jobs=0 --local_resources=gpu=4 --default_test_resources=gpu="
	const noCPU = " --default_test_resources=cpu=0"
	for name, c := range map[string]struct {
		version       string
		needs         config.Needs
		maxJobs       int
		users         string
		want, warning string
	}{
		"shared":    {version: "7.7", needs: shared, want: "--jobs=18" + tags + "0.25" + noCPU},
		"bazel 6":   {version: "6.6", needs: shared, want: "--jobs=18 --local_extra_resources=gpu=4 --local_test_jobs=16"},
		"7.0 cap":   {version: "7.0", needs: shared, maxJobs: 3, want: "--jobs=5 --local_extra_resources=gpu=4 --local_test_jobs=3"},
		"exclusive": {version: "9", needs: config.Needs{Count: 1, JobsPerGPU: 4, Exclusive: true}, want: "--jobs=6" + tags + "1" + noCPU},
		"all":       {version: "9", needs: config.Needs{Count: config.CountAll}, want: "--jobs=3" + tags + "4" + noCPU},
		"memory":    {version: "9", needs: config.Needs{Count: 1, JobsPerGPU: 4, Memory: 30 << 30}, want: "--jobs=10" + tags + "0.5" + noCPU},
		"no GPU":    {version: "9", want: "--local_test_jobs=0 --local_resources=gpu=4"},
		"no GPU, capped": {
			version: "9", maxJobs: 32,
			want: "--local_test_jobs=0 --local_resources=gpu=4" + noCPU + " --local_resources=gpushard_jobs=32 --default_test_resources=gpushard_jobs=1",
		},
		"cap": {
			version: "9", needs: shared, maxJobs: 3,
			want: "--jobs=5" + tags + "0.25" + noCPU + " --local_resources=gpushard_jobs=3 --default_test_resources=gpushard_jobs=1",
		},
		"user's own": {
			version: "9", needs: shared, users: "-j 10 --default_test_resources=cpu=2",
			want: tags[1:] + "0.25", warning: "--jobs=10 leaves 6 of the 16 slots idle; raise it or leave it out",
		},
	} {
		capacity := newCapacity(devices, c.needs, c.maxJobs)
		capacity.cpus = 2
		flags, warnings := capacity.flags(bazelrc.ParseVersion(c.version), bazelrc.ParseFlags(strings.Fields(c.users)))
		if got := strings.Join(flags, " "); got != c.want || strings.Join(warnings, "") != c.warning {
			t.Errorf("%s:\n got %s %q\nwant %s %q", name, got, warnings, c.want, c.warning)
		}
	}
}

// Bazel adds the shares up in floating point and compares the sum with the total.
func TestSharesFillThePoolExactly(t *testing.T) {
	for _, gpus := range []int{1, 3, 8, 64} {
		for jobs := 1; jobs <= 64; jobs++ {
			share, _ := strconv.ParseFloat(shareText(1/float64(jobs)), 64)
			started := 0
			for used := 0.0; used+share <= float64(gpus); used += share {
				started++
			}
			if started != gpus*jobs {
				t.Errorf("%d GPUs at %d each start %d tests", gpus, jobs, started)
			}
		}
	}
}

func TestNumberOption(t *testing.T) {
	cpus := runtime.NumCPU()
	for value, want := range map[string]int{"3": 3, "0": 0, "auto": 0, "HOST_CPUS": cpus, "HOST_CPUS*2": 2 * cpus, "HOST_CPUS-9999": 1, "HOST_CPUS?": 0, "x": 0} {
		if got, _ := numberOption(bazelrc.Options{{Name: "n", Value: value}}, "n", 0); got != want {
			t.Errorf("%s is %d, want %d", value, got, want)
		}
	}
}
