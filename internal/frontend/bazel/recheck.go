package bazel

import (
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/engine/session"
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
	if options.Value("remote_download_outputs") != "minimal" {
		return nil
	}
	regex := `.*/test\.xml`
	if users := options.Value(option); users != "" {
		regex = users + "|" + regex // older releases take only the last
	}
	return []string{"--" + option + "=" + regex}
}

// recheck runs again the tests whose pass had less than they get now, and returns the outcome with
// their new results. A key cannot show that a test's cases skipped on a smaller pool, that part of
// its pool was in quarantine, or that its tags were unknown or changed under a Bazel that takes no salt.
func (c *Command) recheck(s *session.Session, first Outcome, planned []plannedTest) (Outcome, error) {
	late, err := c.planLate(s, planned, first.Build)
	if err != nil || first.Interrupted || c.handoff.Keyed.Remote {
		return first, err
	}
	plans := map[string]plannedTest{}
	for _, test := range slices.Concat(planned, late) {
		plans[test.label] = test
	}
	var labels []string
	for _, test := range first.Tests {
		plan, known := plans[plainLabel(labelOf(test))]
		if known && (test.Cached || plan.late) && !test.Status.IsFailure() && c.hadTooLittle(test, plan) {
			labels = append(labels, labelOf(test))
		}
	}
	if labels = slices.Compact(labels); len(labels) == 0 {
		return first, nil
	}
	c.console.Printf("running %s again, starting with %s: its pass had fewer GPUs or other workarounds than apply now",
		console.Count(len(labels), "test"), console.Printable(labels[0]))
	again := *c
	again.rechecking, again.Flags = true, slices.Concat(c.Flags, c.recheckFlags())
	second, err := again.run(c.lineFor(labels))
	if err != nil {
		return first, err
	}
	return first.withRecheck(second, labels), nil
}

// recheckFlags run tests afresh, and keep the second command from replacing what the first wrote of every test.
func (c *Command) recheckFlags() []string {
	flags := []string{"--nocache_test_results"}
	for _, option := range strings.Fields(`build_event_json_file build_event_binary_file build_event_text_file
		execution_log_json_file execution_log_binary_file execution_log_compact_file experimental_execution_log_compact_file profile`) {
		if path := c.Options.Value(option); path != "" && (!strings.HasPrefix(path, "/dev/") || strings.HasPrefix(path, "/dev/shm/")) {
			flags = append(flags, "--"+option+"="+recheckPath(path))
		}
	}
	if c.Line.Command == "coverage" {
		flags = append(flags, "--combined_report=none")
	}
	return flags
}

// recheckPath names the second command's file. The ending stays, since Bazel chooses a format by it.
func recheckPath(path string) string {
	dir, name := filepath.Split(path)
	return dir + "recheck-" + name
}

// withRecheck returns the outcome of both commands, the second of which ran these tests again.
func (o Outcome) withRecheck(second Outcome, labels []string) Outcome {
	kept := slices.DeleteFunc(o.Tests, func(test result.Test) bool { return slices.Contains(labels, labelOf(test)) })
	if second.Build != nil && (second.ExitCode == 0 || second.ExitCode == exitTestsFailed && o.ExitCode != 0) {
		second.ExitCode, second.Build = o.ExitCode, o.Build
	}
	second.Tests = append(kept, second.Tests...)
	return second
}

func (c *Command) hadTooLittle(test result.Test, plan plannedTest) bool {
	skipped := len(test.Shortfalls()) > 0 && !plan.needs.NoWiden
	if !skipped && !plan.late && plan.needs.Count != config.CountAll && c.saltsKeys() {
		return false
	}
	record, _ := junit.ReadRecord(test.JUnitPath) // unlike the test, it still names the GPUs
	if len(record.Attempts) == 0 {
		return false
	}
	due := plan.needs.Count
	if due == config.CountAll && (c.saltsKeys() || !plan.env.Has(needsPrefix+"COUNT")) || skipped && due != 0 {
		due = len(c.handoff.Local.Pool.Devices)
	}
	applying := workaroundsFor(c.handoff.Settings(), plan.label, plan.tags)
	return len(record.Last().GPUs) < due || slices.ContainsFunc(record.Attempts, func(attempt result.Attempt) bool {
		return slices.ContainsFunc(attempt.Workarounds, func(name string) bool {
			return !slices.ContainsFunc(applying, func(w config.Workaround) bool { return w.Name == name })
		})
	})
}
