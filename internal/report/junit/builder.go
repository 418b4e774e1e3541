package junit

import (
	"cmp"
	"slices"

	"gpushard/internal/result"
)

const damagedXML = "the test's JUnit XML is damaged, so cases may be missing"

// builder adds to the suites of one final attempt what their framework could not know.
type builder struct {
	test   result.Test
	final  result.Attempt
	suites []Suite
	// damage says what is wrong with the framework's XML, if anything.
	damage string
}

// ownCase returns the case that stands for the test as a whole, adding it if need be.
func (b *builder) ownCase() *Case {
	name := groupName(b.test.Name, b.final.Group)
	for _, suite := range b.suites {
		for i, c := range suite.Cases {
			if c.Name == name && c.Classname == b.test.Name {
				return &suite.Cases[i]
			}
		}
	}
	// It takes only the time that the framework's suites leave, so that totals stay true.
	seconds := b.final.Duration().Seconds()
	for _, suite := range b.suites {
		seconds -= suite.Seconds
	}
	seconds = saneSeconds(seconds)
	cases := []Case{{Name: name, Classname: b.test.Name, Seconds: seconds}}
	b.suites = append(b.suites, Suite{Name: b.test.Name, Seconds: seconds, Cases: cases})
	return &cases[0]
}

func (b *builder) add(outcome Outcome) {
	c := b.ownCase()
	c.Outcomes = append(c.Outcomes, outcome)
}

func (b *builder) readCases(data []byte) {
	if isBlank(data) {
		return
	}
	var err error
	b.suites, err = Parse(data)
	for i := range b.suites {
		b.suites[i].Name = cmp.Or(b.suites[i].Name, b.test.Name)
	}
	if err != nil {
		b.damage = damagedXML + "; its complete cases were kept (" + err.Error() + ")"
	}
}

// showEnding adds how the attempt ended, unless the framework's cases already say all of it.
func (b *builder) showEnding() {
	switch status := b.final.Status; status {
	case result.Passed, result.Flaky, result.Skipped, "":
		if b.damage != "" {
			b.add(Outcome{Kind: Error, Type: "damaged_xml", Message: damagedXML, Text: b.damage})
		} else if status == result.Skipped && len(b.suites) == 0 {
			b.add(b.ending(status))
		}
	case result.Failed:
		if b.damage != "" || !Failed(b.suites) {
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
		if attempt.TooNarrow {
			continue // it did not fail
		}
		retry := Outcome{
			Type: cmp.Or(string(attempt.Cause), string(attempt.Status)), Message: b.headline(attempt), Stdout: attempt.Output,
		}
		shown := false
		failures := failuresIn(attempt.FrameworkXML)
		for _, suite := range b.suites {
			for i := 0; i < len(suite.Cases) && len(failures) > 0; i++ {
				if text, ok := failures[suite.Cases[i].fullName()]; ok {
					retry.Text = text
					addRetry(&suite.Cases[i], retry)
					shown, retry.Stdout = true, ""
				}
			}
		}
		if !shown {
			// A passing case of our own must not call a test flaky that went on to fail.
			if own := b.ownCase(); b.final.Status.IsFailure() && !own.Failed() {
				b.add(b.ending(b.final.Status))
			}
			addRetry(b.ownCase(), retry)
		}
	}
}

func addRetry(c *Case, retry Outcome) {
	if retry.Kind = FlakyFailure; c.Failed() {
		retry.Kind = RerunFailure
	}
	c.Outcomes = append(c.Outcomes, retry)
}

// failuresIn maps the full name of each failed case to what its framework said.
func failuresIn(data []byte) map[string]string {
	suites, _ := Parse(data) // what an earlier attempt lost does not decide anything
	failures := map[string]string{}
	for _, suite := range suites {
		for _, c := range suite.Cases {
			for _, outcome := range c.Outcomes {
				if outcome.Kind == Failure || outcome.Kind == Error {
					failures[c.fullName()] = joinText(failures[c.fullName()], cmp.Or(outcome.Text, outcome.Message))
				}
			}
		}
	}
	return failures
}

// showOutput keeps the final attempt's output once: in the failure that ending made, in the only
// case, or in the first suite that failed.
func (b *builder) showOutput() {
	if len(b.suites) == 0 {
		b.ownCase()
	}
	last := &b.suites[len(b.suites)-1]
	if own := &last.Cases[0]; own.Classname == b.test.Name && own.Name == groupName(b.test.Name, b.final.Group) {
		isEnding := func(o Outcome) bool {
			return o.Type == string(b.final.Status) && (o.Kind == Failure || o.Kind == Error)
		}
		if !slices.ContainsFunc(own.Outcomes, isEnding) {
			own.Stdout = joinText(own.Stdout, b.final.Output)
		}
		return
	}
	suite := &b.suites[max(0, slices.IndexFunc(b.suites, Suite.Failed))]
	suite.Stdout = joinText(suite.Stdout, b.final.Output)
}

// finish makes sure that the test has a case, and that its cases are no greener than its verdict.
func (b *builder) finish() []Suite {
	before := len(b.suites)
	status := b.test.Status
	switch {
	case status.IsFailure() && !Failed(b.suites),
		status == result.Skipped && before == 0,
		status == result.NotRun && !b.shows(status):
		b.add(b.ending(status))
	case before == 0:
		b.ownCase()
	}
	for i := before; i < len(b.suites); i++ {
		stamp(&b.suites[i], b.test, b.final)
	}
	return b.suites
}

func (b *builder) shows(status result.Status) bool {
	return slices.ContainsFunc(b.suites, func(s Suite) bool {
		return slices.ContainsFunc(s.Cases[0].Outcomes, func(o Outcome) bool { return o.Type == string(status) })
	})
}
