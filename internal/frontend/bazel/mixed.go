package bazel

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/config"
	"gpushard/internal/engine/session"
)

// lookahead is how many wrappers may wait in a mixed run, beyond the tests that run. With fewer,
// tests of one kind would more often wait behind those of another.
const lookahead = 128

// schedule returns the flags that decide how many tests Bazel starts at once.
func (c *Command) schedule(s *session.Session, tests []plannedTest, chained bool) ([]string, error) {
	settings, devices := c.handoff.Settings(), s.Runner.Pool().Devices
	usual, err := config.Settings{Needs: settings.Needs}.NeedsFor("", s.Env)
	if err != nil {
		return nil, err
	}
	room := newCapacity(devices, usual, settings.MaxJobs)
	// A fragment outlives a quarantine. With no GPU left, every test should start and fail at once.
	if quarantined := len(s.Runner.Quarantined()); !c.fragment && quarantined < room.gpus {
		room.gpus -= quarantined
	}
	tests = slices.DeleteFunc(slices.Clone(tests), func(t plannedTest) bool { return t.filtered })
	needsGPU := func(t plannedTest) bool { return t.needs.Count != 0 }
	if len(tests) > 0 && !slices.ContainsFunc(tests, needsGPU) && !c.fragment {
		room.share = 0 // Bazel's own limits are the right ones
	}
	flags, warnings := room.flags(c.Version, c.Options)
	for _, warning := range warnings {
		c.console.Warnf("%s", warning)
	}
	flags = append(flags, poolDefines(c.Version, devices, usual)...)

	repacked, hasSpares := c.handoff.Local.repacked(s.Runner.GPUMemory())
	mixed := room.share > 0 && slices.ContainsFunc(tests, func(t plannedTest) bool {
		return t.needs.Count == 0 || repacked[t.label] || newCapacity(devices, t.needsWith(usual), 0).share != room.share && !t.queuedByBazel(c)
	})
	// A wrapper of the user's may have slots of its own, as many as their --local_test_jobs.
	if !mixed || c.testsAreRemote() || chained && settings.MaxJobs > 0 {
		return flags, nil
	}
	// Bazel gives every untagged test the same resources, so here the wrappers do the queueing.
	cpuTests := c.plainTestJobs(room.cpus)
	if hasSpares { // they had the slots before
		cpuTests = max(cpuTests, room.slots())
	}
	c.handoff.Local.CPUTests = cpuTests
	window := room.slots() + cpuTests + lookahead
	flags = append(flags, "--local_test_jobs="+strconv.Itoa(window))
	if jobs := c.Options.Value("jobs"); jobs == "" || jobs == "auto" {
		flags = append(flags, "--jobs="+strconv.Itoa(min(window+room.cpus, maxBazelJobs)))
	}
	return flags, gate{filepath.Join(c.state.repository().dir, gateFolder), cpuTests}.create()
}

// needsWith fills in the slots per GPU, which the settings may leave to the number of CPUs.
func (t plannedTest) needsWith(usual config.Needs) config.Needs {
	t.needs.JobsPerGPU = cmp.Or(t.needs.JobsPerGPU, usual.JobsPerGPU)
	return t.needs
}

// queuedByBazel reports whether the test tells Bazel's scheduler what it takes.
func (t plannedTest) queuedByBazel(c *Command) bool {
	byResource := queuesByTag(c.Version)
	return byResource && t.rule == gpuTestRule && len(t.env) > 0 || slices.ContainsFunc(t.tags, func(tag string) bool {
		return strings.HasPrefix(tag, "exclusive") || byResource && strings.HasPrefix(tag, resourceTag)
	})
}

// plainTestJobs returns how many tests Bazel would run at once without gpushard.
func (c *Command) plainTestJobs(cpus int) int {
	jobs, _ := numberOption(c.Options, "jobs", cpus)
	limit, _ := numberOption(c.Options, "local_test_jobs", 0)
	if limit == 0 {
		declared := c.Options.All("local_cpu_resources")
		for _, option := range c.Options.All("local_resources") {
			if amount, isCPU := strings.CutPrefix(option.Value, "cpu="); isCPU {
				option.Name, option.Value = "local_cpu_resources", amount
				declared = append(declared, option)
			}
		}
		limit, _ = numberOption(declared, "local_cpu_resources", cpus)
	}
	return min(cmp.Or(jobs, cpus), cmp.Or(limit, cpus), maxBazelJobs/2)
}
