package doctor

import (
	"fmt"
	"io"

	"gpushard/internal/base/console"
)

// Print writes the findings to out, and the notes and a summary to messages. isCMake says that the report is of build folders.
func (r Report) Print(out io.Writer, messages *console.Console, isCMake bool) {
	Print(out, r.Findings)
	printNotes(messages, r.Notes)
	if isCMake {
		messages.Printf("%s in %s", console.Count(r.Faults(), "fault"), console.Count(len(r.Checked), "build folder"))
		return
	}
	summary := console.Count(r.Faults(), "fault") + " in " + console.Count(len(r.Checked), "Bazel command")
	for _, ignored := range r.Ignored {
		messages.Printf("ignored: %s [%s]: %s", console.Printable(ignored.Where()), ignored.Kind, console.Printable(ignored.Reason))
	}
	if len(r.Unchecked) > 0 {
		summary += "; " + console.Count(len(r.Unchecked), "place") + " not checked, where 'gpushard bazel' would check the real command"
	}
	if r.Faults() > 0 {
		messages.Printf("to ignore a finding, put '# gpushard: ignore KIND: REASON' on its line or above it")
	}
	messages.Printf("%s", summary)
}

// Print writes only the rc lines to stdout, so that it can be appended to an rc file.
func (p *Plan) Print(stdout, stderr io.Writer, messages *console.Console) {
	for _, line := range p.Lines {
		fmt.Fprintln(stdout, console.Printable(line))
	}
	if len(p.Lines) == 0 {
		messages.Printf("no rc lines to add")
	}
	printNotes(messages, p.Notes)
	if len(p.Remaining) > 0 {
		messages.Printf("%s left for you to fix:", console.Count(len(p.Remaining), "finding"))
		Print(stderr, p.Remaining)
	}
}

func printNotes(messages *console.Console, notes []string) {
	for _, note := range notes {
		messages.Printf("note: %s", console.Printable(note))
	}
}
