package doctor

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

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
	KindUnkeyedHost       = "unkeyed-host"
	KindCredentials       = "credentials"
	KindNoRepositoryCache = "no-repository-cache"
	KindSlowCheckout      = "slow-checkout"

	// Only a CMake build folder has these.
	KindAbsolutePath = "absolute-path"
	KindEvicted      = "evicted"
	KindUncacheable  = "uncacheable"
)

var kinds = []string{
	KindNoCache, KindEnv, KindNotUploaded, KindStamp, KindDeviceIndex, KindUnkeyedWrapper, KindUnkeyedHost, KindCredentials,
	KindNoRepositoryCache, KindSlowCheckout,
}

// FormatVersion is the version of the JSON form of a Report and of a Plan.
const FormatVersion = 1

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
	// Also has the other places with the same fault and the same fix.
	Also []Place `json:"also,omitempty"`

	// subject tells apart findings of one kind on one line.
	subject string
	// topic joins findings whose messages differ only in the job that they name.
	topic string
	// rcLines may fix it from the end of the workspace's rc file.
	rcLines []string
}

func (f Finding) same(other Finding) bool {
	return f.Kind == other.Kind && f.File == other.File && f.Line == other.Line && f.subject == other.subject
}

func (f Finding) rank() int { return slices.Index([]string{Error, Warning, Info}, f.Severity) }

// Where returns "file:line", or the file alone.
func (f Finding) Where() string { return Place{f.File, f.Line}.String() }

// Place is a line of a file, or with Line 0 the whole file.
type Place struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

func inOrder(findings []Finding) []Finding {
	return slices.SortedStableFunc(slices.Values(findings), func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
}

// Grouped makes one finding of a fault that is repeated, and puts the gravest first.
func Grouped(findings []Finding) []Finding {
	groups, at := []Finding{}, map[[4]string]int{}
	for _, f := range inOrder(findings) {
		key, place := [4]string{f.Kind, f.Severity, f.Fix, cmp.Or(f.topic, f.Message)}, Place{f.File, f.Line}
		if i, seen := at[key]; !seen {
			at[key], groups = len(groups), append(groups, f)
		} else if first := &groups[i]; place != (Place{first.File, first.Line}) && !slices.Contains(first.Also, place) {
			first.Also = append(first.Also, place)
		}
	}
	return groups
}

// Unchecked is a job, script or command that could not be followed.
type Unchecked struct {
	Place
	// Job is empty for a whole workflow.
	Job    string `json:"job,omitempty"`
	Reason string `json:"reason"`
}

// Report is the outcome of an examination.
type Report struct {
	FormatVersion int `json:"format_version"`
	// Findings has the gravest first.
	Findings []Finding `json:"findings"`
	// Checked names the commands that were examined.
	Checked []string  `json:"checked"`
	Ignored []Ignored `json:"ignored"`
	// Unchecked lists what could not be followed. Notes say the same in fewer lines, and what was examined only in part.
	Unchecked []Unchecked `json:"unchecked"`
	Notes     []string    `json:"notes"`
}

// NewReport returns a report whose lists are empty in JSON, and not null.
func NewReport() Report {
	return Report{FormatVersion: FormatVersion, Checked: []string{}, Ignored: []Ignored{}, Unchecked: []Unchecked{}, Notes: []string{}}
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
		var places []string
		for _, place := range f.Also {
			places = append(places, place.String())
		}
		if places != nil {
			fmt.Fprintf(w, "    also: %s\n", console.Printable(strings.Join(places, " ")))
		}
	}
}
