package doctor

import (
	"fmt"
	"io"
	"slices"

	"gpushard/internal/base/console"
)

// The kinds of finding.
const (
	KindNoCache           = "no-cache"
	KindEnv               = "env"
	KindNotUploaded       = "not-uploaded"
	KindStamp             = "stamp"
	KindDeviceIndex       = "device-index"
	KindUnkeyedWrapper    = "unkeyed-wrapper"
	KindCredentials       = "credentials"
	KindNoRepositoryCache = "no-repository-cache"
	KindSlowCheckout      = "slow-checkout"
)

// The severities. Info is advice that may not apply, and is no fault.
const (
	Error   = "error"
	Warning = "warning"
	Info    = "info"
)

// Finding is one fault in the configuration. It holds no secret.
type Finding struct {
	Kind     string `json:"kind"`
	Severity string `json:"severity"`
	// File is relative to the workspace when it is inside it. Line is 0 when the fault is a missing line.
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
	Fix     string `json:"fix"`

	// subject tells apart findings of one kind on one line.
	subject string
	// rcLines may fix it from the end of the workspace's rc file.
	rcLines []string
}

func (f Finding) same(other Finding) bool {
	return f.Kind == other.Kind && f.File == other.File && f.Line == other.Line && f.subject == other.subject
}

func (f Finding) rank() int { return slices.Index([]string{Error, Warning, Info}, f.Severity) }

// Where returns "file:line", or the file alone.
func (f Finding) Where() string {
	if f.Line == 0 {
		return f.File
	}
	return fmt.Sprintf("%s:%d", f.File, f.Line)
}

// Report is the outcome of an examination.
type Report struct {
	// Findings has the gravest first.
	Findings []Finding `json:"findings"`
	// Checked names the commands that were examined.
	Checked []string `json:"checked"`
	// Notes tell what could not be examined.
	Notes []string `json:"notes"`
}

// Faults counts the errors and warnings.
func (r Report) Faults() int {
	faults := 0
	for _, finding := range r.Findings {
		if finding.Severity != Info {
			faults++
		}
	}
	return faults
}

// Print writes findings in the form that editors and CI logs turn into links.
func Print(w io.Writer, findings []Finding) {
	for _, f := range findings {
		fmt.Fprintf(w, "%s: %s: %s [%s]\n    fix: %s\n",
			console.Printable(f.Where()), f.Severity, console.Printable(f.Message), f.Kind, console.Printable(f.Fix))
	}
}
