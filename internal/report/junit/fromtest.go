package junit

import (
	"bytes"
	"slices"

	"gpushard/internal/result"
)

// FromTest makes a test's JUnit file from its attempts. It keeps the framework's own cases, adds
// a case for whatever those do not show, and embeds the record for ReadRecord.
func FromTest(test result.Test) Document {
	return Document{Name: test.Name, Comment: encodeRecord(test), Suites: fromAttempts(test)}
}

// ForShard returns the suites that stand for a test among others: those of its JUnitPath, brought
// into line with its verdict and attempts, or else those that FromTest makes. Their names start
// with the test's, since some readers collapse cases of the same name.
func ForShard(test result.Test) []Suite {
	var suites []Suite
	if data, err := ReadFile(test.JUnitPath); err == nil && !isBlank(data) {
		suites = fromFinished(test, data)
	} else {
		suites = fromAttempts(test)
	}
	for i := range suites {
		if name := suites[i].Name; name != test.Name && name != groupName(test.Name, suites[i].Property(propertyGroup)) {
			suites[i].Name = test.Name + ": " + name
		}
	}
	return suites
}

func fromAttempts(test result.Test) []Suite {
	var suites []Suite
	for _, attempts := range byGroup(test.Attempts) {
		final := attempts[len(attempts)-1]
		group := builder{test: test, final: final}
		group.readCases(final.FrameworkXML)
		group.showEnding()
		group.showRetries(attempts[:len(attempts)-1])
		group.showOutput()
		for i := range group.suites {
			group.suites[i].Name = groupName(group.suites[i].Name, final.Group)
			stamp(&group.suites[i], test, final)
		}
		suites = append(suites, group.suites...)
	}
	whole := builder{test: test, final: test.Last(), suites: suites}
	return whole.finish()
}

// fromFinished starts from a file that is either FromTest's or, if the wrapper was killed or not
// used, the framework's or Bazel's. It covers the last attempts; Bazel's own retries come before.
func fromFinished(test result.Test, data []byte) []Suite {
	b := builder{test: test, final: test.Last()}
	b.readCases(data)
	covered := 1
	if record, ok := ParseRecord(data); ok && b.damage == "" {
		covered = len(record.Attempts)
	} else {
		b.showEnding()
	}
	b.showRetries(slices.DeleteFunc(slices.Clone(test.Attempts[:max(0, len(test.Attempts)-covered)]),
		func(a result.Attempt) bool { return a.Status == result.Passed || a.Status == result.Skipped }))
	for i := range b.suites {
		stamp(&b.suites[i], test, lastOfGroup(test, b.suites[i].Property(propertyGroup)))
	}
	return b.finish()
}

func lastOfGroup(test result.Test, group string) result.Attempt {
	for _, attempt := range slices.Backward(test.Attempts) {
		if attempt.Group == group {
			return attempt
		}
	}
	return test.Last()
}

// byGroup splits attempts by Group, in order of first appearance.
func byGroup(attempts []result.Attempt) (groups [][]result.Attempt) {
	for _, attempt := range attempts {
		i := slices.IndexFunc(groups, func(group []result.Attempt) bool { return group[0].Group == attempt.Group })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], attempt)
	}
	return groups
}

func groupName(name, group string) string {
	if group == "" {
		return name
	}
	return name + " [" + group + "]"
}

func isBlank(data []byte) bool { return len(bytes.TrimSpace(data)) == 0 }
