package junit

import "slices"

const (
	// maxPending is how many bytes of suites the parser gathers before it hands on those that are complete.
	maxPending = 256 << 10
	// maxSuite is the size at which a suite is continued in another of the same name, so that no
	// more than this is ever unpacked at once.
	maxSuite = 2 << 20
)

// pendingSuite is a suite that the parser has not yet added to its document.
type pendingSuite struct {
	Suite
	size   int
	closed bool
	// partial is set once some of what the suite held, or a suite inside it, has been handed on.
	partial bool
}

// addCase makes room first, so that every open suite still has a case in it to carry its output.
func (p *parser) addCase(suite *pendingSuite, c Case, properties []Property) {
	if p.gathered > maxPending {
		p.handOn()
	}
	size := c.size() + sizeOfProperties(properties)
	suite.Cases, suite.Properties = append(suite.Cases, c), append(suite.Properties, properties...)
	suite.size, p.gathered = suite.size+size, p.gathered+size
}

// handOn moves the closed suites, and the start of an open one that is too large, to the document.
func (p *parser) handOn() {
	for i, suite := range p.pending {
		switch {
		case suite.closed:
			p.document.add(suite.Suite)
		case suite.size > maxSuite && len(suite.Cases) > 0:
			suite.partial, suite.Seconds = true, secondsOf(suite.Cases)
			p.document.add(suite.Suite)
			suite.Cases, suite.Properties, suite.Stdout, suite.Stderr, suite.size = nil, nil, "", "", 0
		case i < len(p.pending)-1:
			suite.partial = true
		}
	}
	p.pending, p.gathered = slices.DeleteFunc(p.pending, func(s *pendingSuite) bool { return s.closed }), 0
}

// close stops an outer suite from counting the time of those inside it. One with no case is
// dropped, and the first suite inside it gets its properties and output.
func (p *parser) close(suite *pendingSuite) {
	at := len(p.pending) - 1
	for p.pending[at] != suite {
		at--
	}
	inner := p.pending[at+1:]
	if suite.closed = true; len(inner) > 0 || suite.partial || suite.Seconds == 0 {
		suite.Seconds = secondsOf(suite.Cases)
	}
	p.gathered += len(suite.Stdout) + len(suite.Stderr)
	if len(suite.Cases) > 0 {
		return
	}
	if len(inner) > 0 {
		heir := inner[0]
		heir.Properties = append(suite.Properties, heir.Properties...)
		heir.Stdout, heir.Stderr = joinText(suite.Stdout, heir.Stdout), joinText(suite.Stderr, heir.Stderr)
	}
	p.pending = slices.Delete(p.pending, at, at+1)
}

func secondsOf(cases []Case) (seconds float64) {
	for _, c := range cases {
		seconds += c.Seconds
	}
	return seconds
}
