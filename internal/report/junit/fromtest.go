package junit

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"gpushard/internal/result"
)

// FromTest makes a test's JUnit file from its attempts. It keeps the framework's own cases, adds
// a case for whatever those do not show, and embeds the record for ReadRecord.
func FromTest(test result.Test) Document {
	test = test.Hidden(nil)
	document := fromAttempts(test)
	test.Cases = document.CountCases(test)
	document.Name, document.Comment = test.Name, encodeRecord(test)
	return document
}

// ForShard returns the suites that stand for a test among others: those of its JUnitPath, brought
// into line with its verdict and attempts, or else those that FromTest makes. Their names start
// with the test's, since some readers collapse cases of the same name. host, if set, is where it ran.
func ForShard(test result.Test, host string) Document {
	document := suitesOf(test)
	document.Edit(func(suite *Suite) {
		if suite.Name != test.Name && suite.Name != groupName(test.Name, suite.Property(propertyGroup)) {
			suite.Name = test.Name + ": " + suite.Name
		}
		if host != "" {
			suite.Hostname = host
		}
	})
	return document
}

func suitesOf(test result.Test) Document {
	test = test.Hidden(nil)
	file, content, err := open(test.JUnitPath)
	if errors.Is(err, fs.ErrNotExist) {
		return fromAttempts(test)
	}
	var found Document
	if err == nil {
		defer file.Close()
		if found, err = parse(content, secretsOf(test.Last())); errors.Is(err, errBlank) {
			return fromAttempts(test)
		}
	}
	return fromFinished(test, found, err)
}

func fromAttempts(test result.Test) Document {
	var all Document
	for _, attempts := range byGroup(test.Attempts) {
		final := attempts[len(attempts)-1]
		group := builder{test: test, final: final}
		group.takeCases(readAttempt(final))
		group.showEnding()
		group.showRetries(attempts[:len(attempts)-1])
		group.showOutput()
		stamp := stamper(test, final)
		group.document.Edit(func(suite *Suite) {
			suite.Name = groupName(cmp.Or(suite.Name, test.Name), final.Group)
			stamp(suite)
		})
		all.Append(group.document)
	}
	whole := builder{test: test, final: test.Last(), document: all}
	return whole.finish()
}

// fromFinished starts from a file that is either FromTest's or, if the wrapper was killed or not
// used, the framework's or Bazel's. It covers the last attempts; Bazel's own retries come before.
func fromFinished(test result.Test, found Document, damage error) Document {
	b := builder{test: test, final: test.Last()}
	b.takeCases(found, damage)
	covered := 1
	if record, ok := ReadRecord(test.JUnitPath); ok && b.damage == "" {
		covered = len(record.Attempts)
	} else {
		b.showEnding()
	}
	b.showRetries(test.Attempts[:max(0, len(test.Attempts)-covered)])
	b.document.Edit(func(suite *Suite) {
		suite.Name = cmp.Or(suite.Name, test.Name)
		stamper(test, lastOfGroup(test, suite.Property(propertyGroup)))(suite)
	})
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

// Reconcile returns suites that were made for the test earlier, with a failure added if it has
// failed and they do not show that.
func Reconcile(test result.Test, suites Document) Document {
	if !test.Status.IsFailure() {
		return suites
	}
	b := builder{test: test, final: test.Last(), document: suites}
	return b.finish()
}
