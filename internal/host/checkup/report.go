package checkup

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"gpushard/internal/base/console"
)

const reportFormat = 1

// Severity says what a finding means for tests.
type Severity string

// The severities.
const (
	OK      Severity = "ok"
	Warning Severity = "warning" // tests run, but may be slower or less safe
	Error   Severity = "error"   // tests cannot run, or some will fail
)

// Kind names what was checked.
type Kind string

// The kinds of check.
const (
	Settings    Kind = "settings"
	Devices     Kind = "devices"
	Permissions Kind = "permissions"
	Masks       Kind = "masks"
	Pool        Kind = "pool"
	Versions    Kind = "versions"
	LeaseDir    Kind = "lease-dir"
	Quarantine  Kind = "quarantine"
	Health      Kind = "health"
	Memory      Kind = "unleased-memory"
	SelfTested  Kind = "self-test"
)

// Finding is the outcome of one check. All but an OK one have a fix.
type Finding struct {
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message,omitempty"`
	Fix      string   `json:"fix,omitempty"`
}

// Report is what `gpushard doctor` prints.
type Report struct {
	FormatVersion int `json:"format_version"`
	// Format is the released name of FormatVersion.
	Format int `json:"format"`
	// Findings are the warnings and errors, and Passed the checks that found nothing wrong.
	Findings  []Finding  `json:"findings"`
	Passed    []Finding  `json:"passed"`
	Readings  []Reading  `json:"readings"`
	SelfTests []SelfTest `json:"self_tests,omitempty"`
}

func (r *Report) pass(kind Kind, format string, args ...any) {
	r.Passed = append(r.Passed, Finding{Kind: kind, Severity: OK, Message: fmt.Sprintf(format, args...)})
}

func (r *Report) add(kind Kind, severity Severity, message, fix string) {
	r.Findings = append(r.Findings, Finding{kind, severity, message, fix})
}

// addExplained adds another package's message, which gives its fix after a semicolon if it has one.
func (r *Report) addExplained(kind Kind, severity Severity, text, otherFix string) {
	message, fix, _ := strings.Cut(text, "; ")
	r.add(kind, severity, message, cmp.Or(fix, otherFix))
}

// Count returns the number of findings of a severity.
func (r Report) Count(severity Severity) (count int) {
	for _, finding := range r.Findings {
		if finding.Severity == severity {
			count++
		}
	}
	return count
}

// WriteText writes the report for people, with what needs attention last.
func (r Report) WriteText(w io.Writer) error {
	var text strings.Builder
	for _, findings := range [][]Finding{r.Passed, r.Findings} {
		for _, finding := range findings {
			fmt.Fprintf(&text, "%-8s %s: %s\n", finding.Severity, finding.Kind, console.Printable(finding.Message))
			if finding.Fix != "" {
				fmt.Fprintf(&text, "%-8s fix: %s\n", "", console.Printable(finding.Fix))
			}
		}
	}
	fmt.Fprintf(&text, "\n%s, %s\n", console.Count(r.Count(Error), "error"), console.Count(r.Count(Warning), "warning"))
	_, err := io.WriteString(w, text.String())
	return err
}
