package junit

import (
	"cmp"
	"errors"
	"slices"

	"gpushard/internal/result"
)

const (
	damagedXML = "the test's JUnit XML is damaged, so cases may be missing"
	// maxRetryText bounds what is kept of the failures of one earlier attempt.
	maxRetryText = 16 << 20
)

// builder adds to the suites of one final attempt what their framework could not know.
type builder struct {
	test     result.Test
	final    result.Attempt
	document Document
	// damage says what is wrong with the framework's XML, if anything.
	damage string
}

func (b *builder) isOwn(c Case) bool {
	return c.Classname == b.test.Name && c.Name == groupName(b.test.Name, b.final.Group)
}

// editOwn edits the case that stands for the test as a whole, adding it if need be.
func (b *builder) editOwn(change func(*Case)) {
	if b.document.editFirst(func(suite *Suite) bool {
		i := slices.IndexFunc(suite.Cases, b.isOwn)
		if i >= 0 {
			change(&suite.Cases[i])
		}
		return i >= 0
	}) {
		return
	}
	// It takes only the time that the framework's suites leave, so that totals stay true.
	seconds := saneSeconds(b.final.Duration().Seconds() - b.document.totals().seconds)
	own := Case{Name: groupName(b.test.Name, b.final.Group), Classname: b.test.Name, Seconds: seconds}
	change(&own)
	suite := Suite{Name: b.test.Name, Seconds: seconds, Cases: []Case{own}}
	stamper(b.test, b.final)(&suite)
	b.document.add(suite)
}

func (b *builder) add(outcome Outcome) {
	b.editOwn(func(c *Case) { c.Outcomes = append(c.Outcomes, outcome) })
}

func (b *builder) takeCases(document Document, err error) {
	if b.document = document; err != nil && !errors.Is(err, errBlank) {
		b.damage = damagedXML + "; its complete cases were kept (" + err.Error() + ")"
	}
}

// showEnding adds how the attempt ended, unless the framework's cases already say all of it.
func (b *builder) showEnding() {
	switch status := b.final.Status; status {
	case result.Passed, result.Flaky, result.Skipped, "":
		if b.damage != "" {
			b.add(Outcome{Kind: Error, Type: "damaged_xml", Message: damagedXML, Text: b.damage})
		} else if status == result.Skipped && b.document.Empty() {
			b.add(b.ending(status))
		}
	case result.Failed:
		if b.damage != "" || !b.document.Failed() {
			b.add(b.ending(status))
		}
	default:
		b.add(b.ending(status))
	}
}

// ending puts the output in the body, which is all that GitLab shows.
func (b *builder) ending(status result.Status) Outcome {
	attempt := b.final
	if attempt.Status != status {
		attempt.Status, attempt.Message = status, ""
	}
	if status == b.test.Status {
		attempt.Message = cmp.Or(attempt.Message, b.test.Message)
	}
	outcome := Outcome{Kind: Failure, Type: string(status), Message: attempt.Describe(), Text: b.damage}
	switch {
	case !status.IsFailure():
		outcome.Kind = Skipped
		return outcome
	case status == result.Infrastructure:
		outcome.Kind = Error
	}
	outcome.Text = joinText(joinText(b.headline(attempt), b.damage), attempt.Output)
	return outcome
}

func (b *builder) headline(attempt result.Attempt) string {
	if len(attempt.GPUs) == 0 || b.test.Cached {
		return attempt.Describe()
	}
	return "on " + attempt.Where() + ": " + attempt.Describe()
}

// showRetries hangs each earlier attempt on the cases that failed in it, or else on the test's own
// case. Its output goes with the first of them only.
func (b *builder) showRetries(earlier []result.Attempt) {
	for _, attempt := range earlier {
		if attempt.Status == result.Passed || attempt.Status == result.Skipped {
			continue // it was repeated for another reason than a failure
		}
		if attempt.TooNarrow {
			continue // it did not fail
		}
		retry := Outcome{
			Type: cmp.Or(string(attempt.Cause), string(attempt.Status)), Message: b.headline(attempt), Stdout: attempt.Output,
		}
		shown := false
		if failures := failuresIn(attempt); len(failures) > 0 {
			shown = b.document.editSome(true, func(suite *Suite) (changed bool) {
				for i := range suite.Cases {
					if text, ok := failures[suite.Cases[i].fullName()]; ok {
						retry.Text = text
						addRetry(&suite.Cases[i], retry)
						changed, retry.Stdout = true, ""
					}
				}
				return changed
			})
		}
		if !shown {
			b.editOwn(func(own *Case) {
				// A passing case of our own must not call a test flaky that went on to fail.
				if b.final.Status.IsFailure() && !own.Failed() {
					own.Outcomes = append(own.Outcomes, b.ending(b.final.Status))
				}
				addRetry(own, retry)
			})
		}
	}
}

func addRetry(c *Case, retry Outcome) {
	if retry.Kind = FlakyFailure; c.Failed() {
		retry.Kind = RerunFailure
	}
	c.Outcomes = append(c.Outcomes, retry)
}

// failuresIn maps the full names of the first failed cases to what their framework said.
func failuresIn(attempt result.Attempt) map[string]string {
	failures, room := map[string]string{}, maxRetryText
	for suite := range AttemptSuites(attempt) {
		for _, c := range suite.Cases {
			for _, outcome := range c.Outcomes {
				if (outcome.Kind == Failure || outcome.Kind == Error) && room > 0 {
					failures[c.fullName()] = joinText(failures[c.fullName()], cmp.Or(outcome.Text, outcome.Message))
					room -= outcome.size() + len(c.fullName())
				}
			}
		}
	}
	return failures
}

// showOutput keeps the final attempt's output once: in the failure that ending made, in the only
// case, or in the first suite that failed.
func (b *builder) showOutput() {
	if b.document.Empty() {
		b.editOwn(func(*Case) {})
	}
	if suites := b.document.Suites; len(suites) > 0 && b.isOwn(suites[len(suites)-1].Cases[0]) {
		own := &suites[len(suites)-1].Cases[0]
		isEnding := func(o Outcome) bool {
			return o.Type == string(b.final.Status) && (o.Kind == Failure || o.Kind == Error)
		}
		if !slices.ContainsFunc(own.Outcomes, isEnding) {
			own.Stdout = joinText(own.Stdout, b.final.Output)
		}
		return
	}
	failed := b.document.Failed()
	b.document.editFirst(func(suite *Suite) bool {
		if failed && !suite.Failed() {
			return false
		}
		suite.Stdout = joinText(suite.Stdout, b.final.Output)
		return true
	})
}

// finish makes sure that the test has a case, and that its cases are no greener than its verdict.
func (b *builder) finish() Document {
	switch status := b.test.Status; {
	case status.IsFailure() && !b.document.Failed(),
		status == result.Skipped && b.document.Empty(),
		status == result.NotRun && !b.shows(status):
		b.add(b.ending(status))
	case b.document.Empty():
		b.editOwn(func(*Case) {})
	}
	return b.document
}

func (b *builder) shows(status result.Status) bool {
	for suite := range b.document.All() {
		if slices.ContainsFunc(suite.Cases[0].Outcomes, func(o Outcome) bool { return o.Type == string(status) }) {
			return true
		}
	}
	return false
}
