package store

import (
	"fmt"
	"io"

	"gpushard/internal/base/console"
)

// WriteText prints a line for each check, with its fix.
func (r Report) WriteText(w io.Writer) {
	fmt.Fprintln(w, console.Printable(r.Cache))
	for _, check := range r.Checks {
		fmt.Fprintf(w, "  %-12s %-8s %s\n", check.Name, check.Status, check.Message)
		if check.Fix != "" {
			fmt.Fprintf(w, "  %-21s fix: %s\n", "", check.Fix)
		}
	}
}
