package bazel

import (
	"slices"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// recordFlags make Bazel fetch each cached test.xml, which holds the record that recheck reads.
func recordFlags(version bazelrc.Version, options bazelrc.Options) []string {
	option := "remote_download_regex"
	if !version.AtLeast(7) {
		option = "experimental_" + option
	}
	if options.Value("remote_download_outputs") != "minimal" || options.Has(option) {
		return nil
	}
	return []string{"--" + option + `=.*/test\.xml`}
}

// recheck runs again the tests whose cached pass had less than they get now, and returns the
// outcome with their new results. A key cannot say so in two cases: the test's cases skipped on a
// smaller pool, or its tags changed under a Bazel that takes no salt.
func (c *Command) recheck(first Outcome, planned []plannedTest) (Outcome, error) {
	if first.Interrupted || c.handoff.Keyed.Remote {
		return first, nil
	}
	plans := map[string]plannedTest{}
	for _, test := range planned {
		plans[test.label] = test
	}
	var labels []string
	for _, test := range first.Tests {
		plan, known := plans[plainLabel(labelOf(test))]
		if known && test.Cached && !test.Status.IsFailure() && c.hadTooLittle(test, plan) {
			labels = append(labels, labelOf(test))
		}
	}
	if labels = slices.Compact(labels); len(labels) == 0 {
		return first, nil
	}
	c.console.Printf("running %s again, starting with %s: the cached pass had fewer GPUs or other workarounds than apply now",
		console.Count(len(labels), "test"), console.Printable(labels[0]))
	line := c.lineFor(labels)
	line.Flags = append(line.Flags, "--nocache_test_results")
	second, err := c.run(line)
	if err != nil {
		return first, err
	}
	kept := slices.DeleteFunc(first.Tests, func(test result.Test) bool { return slices.Contains(labels, labelOf(test)) })
	if second.ExitCode == 0 && second.Build != nil {
		second.ExitCode, second.Build = first.ExitCode, first.Build
	}
	second.Tests = append(kept, second.Tests...)
	return second, nil
}

func (c *Command) hadTooLittle(test result.Test, plan plannedTest) bool {
	skipped := len(test.Shortfalls()) > 0 && !plan.needs.NoWiden
	if !skipped && c.saltsKeys() {
		return false
	}
	record, _ := junit.ReadRecord(test.JUnitPath) // unlike the test, it still names the GPUs
	if len(record.Attempts) == 0 {
		return false
	}
	due := plan.needs.Count
	if due == config.CountAll && !plan.env.Has(needsPrefix+"COUNT") || skipped && due != 0 {
		due = len(c.handoff.Local.Pool.Devices)
	}
	applying := workaroundsFor(c.handoff.Settings(), plan.label, plan.tags)
	return len(record.Last().GPUs) < due || slices.ContainsFunc(record.Attempts, func(attempt result.Attempt) bool {
		return slices.ContainsFunc(attempt.Workarounds, func(name string) bool {
			return !slices.ContainsFunc(applying, func(w config.Workaround) bool { return w.Name == name })
		})
	})
}
