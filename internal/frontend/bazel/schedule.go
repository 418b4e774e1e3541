package bazel

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/config"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/host/gpu"
)

// maxBazelJobs is the largest --jobs that every supported Bazel takes.
const maxBazelJobs = 5000

// capacity is how many tests fit on a pool, in the terms of Bazel's scheduler.
type capacity struct {
	gpus int
	// share is the number of GPUs that a test takes when it states no needs, and 0 if it takes none.
	share   float64
	maxJobs int
	cpus    int
}

func newCapacity(devices []gpu.Device, needs config.Needs, maxJobs int) capacity {
	c := capacity{gpus: len(devices), maxJobs: maxJobs, cpus: runtime.NumCPU()}
	switch {
	case needs.Count == 0 || len(devices) == 0:
	case needs.Count == config.CountAll:
		c.share = float64(c.gpus)
	case needs.Count > 1 || needs.Exclusive:
		c.share = float64(needs.Count)
	default:
		perGPU := uint64(needs.JobsPerGPU)
		if vram := devices[0].VRAM; needs.Memory > 0 && vram > 0 {
			perGPU = min(perGPU, vram/needs.Memory)
		}
		c.share = 1 / float64(max(perGPU, 1))
	}
	return c
}

// slots is how many such tests run at once, and 0 when neither GPUs nor a cap limit them.
func (c capacity) slots() int {
	if c.share == 0 {
		return c.maxJobs
	}
	slots := max(1, int(float64(c.gpus)/c.share+1e-6))
	if c.maxJobs > 0 {
		return min(slots, c.maxJobs)
	}
	return slots
}

// queuesByTag reports whether a Bazel can count untagged and tagged tests against the same GPUs.
func queuesByTag(version bazelrc.Version) bool { return version.AtLeast(7, 1) }

// flags make Bazel start a test only when there is room for it, so that few sandboxes wait.
// None of them is in a cache key.
func (c capacity) flags(version bazelrc.Version, options bazelrc.Options) (flags, warnings []string) {
	slots := c.slots()
	if jobs, given := numberOption(options, "jobs", c.cpus); c.share > 0 && given && jobs > 0 && jobs < slots {
		warnings = append(warnings, fmt.Sprintf("--jobs=%d leaves %d of the %d slots idle; raise it or leave it out", jobs, slots-jobs, slots))
	} else if (!given || options.Value("jobs") == "auto") && c.share > 0 {
		// Compiles stay limited by the CPUs that they reserve.
		flags = append(flags, "--jobs="+strconv.Itoa(min(slots+c.cpus, maxBazelJobs)))
	}
	if !queuesByTag(version) {
		if c.gpus > 0 {
			// Bazel 6 crashes on a tag for a resource that it does not know.
			flags = append(flags, "--local_extra_resources=gpu="+strconv.Itoa(c.gpus))
		}
		return append(flags, "--local_test_jobs="+strconv.Itoa(slots)), warnings
	}
	flags = append(flags, "--local_test_jobs=0") // any other value turns the tags off
	if c.gpus > 0 {
		flags = append(flags, "--local_resources=gpu="+strconv.Itoa(c.gpus))
	}
	if c.share > 0 {
		flags = append(flags, "--default_test_resources=gpu="+shareText(c.share))
	}
	// The slots or the cap take the place of the CPUs, as --local_test_jobs does under plain Bazel.
	if slots > 0 && !slices.ContainsFunc(options.Values("default_test_resources"), func(v string) bool { return strings.HasPrefix(v, "cpu=") }) {
		flags = append(flags, "--default_test_resources=cpu=0")
	}
	if c.maxJobs > 0 {
		flags = append(flags, "--local_resources=gpushard_jobs="+strconv.Itoa(c.maxJobs), "--default_test_resources=gpushard_jobs=1")
	}
	return flags, warnings
}

// shareText stays just under a share that binary fractions cannot hold, so that their sum never passes the total.
func shareText(share float64) string {
	if share*1024 != math.Trunc(share*1024) {
		share = (math.Ceil(share*1e9-1e-3) - 1) / 1e9
	}
	return strconv.FormatFloat(share, 'f', -1, 64)
}

// numberOption reads a flag that takes a number, or HOST_CPUS or auto with an optional "*x" or "-x".
// It gives 0 for what it cannot read, which is Bazel's to refuse.
func numberOption(options bazelrc.Options, name string, auto int) (value int, given bool) {
	option, given := options.Last(name)
	text, base := option.Value, float64(auto)
	if n, err := strconv.Atoi(text); err == nil {
		return max(n, 0), given
	}
	rest, isKeyword := strings.CutPrefix(text, "auto")
	if !isKeyword {
		rest, isKeyword = strings.CutPrefix(text, "HOST_CPUS")
		base = float64(runtime.NumCPU())
	}
	if !isKeyword || base == 0 {
		return 0, given
	}
	if rest != "" {
		operand, err := strconv.ParseFloat(rest[1:], 64)
		switch {
		case err == nil && rest[0] == '*':
			base *= operand
		case err == nil && rest[0] == '-':
			base -= operand
		default:
			return 0, given
		}
	}
	return max(1, int(math.Round(base))), given
}
