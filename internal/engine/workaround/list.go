package workaround

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/base/secret"
	"gpushard/internal/config"
)

// Listed is a workaround as it may be shown, without its secrets.
type Listed struct {
	config.Workaround
	Expired bool `json:"expired"`
}

// List returns the workarounds of the settings, and the names of those that have expired.
func List(settings config.Settings) (listed []Listed, expired []string) {
	listed = []Listed{}
	for _, w := range settings.Workarounds {
		w.Env, w.EnvAppend = withoutSecrets(w.Env), withoutSecrets(w.EnvAppend)
		listed = append(listed, Listed{w, w.Expired(time.Now())})
		if w.Expired(time.Now()) {
			expired = append(expired, console.Printable(w.Name))
		}
	}
	return listed, expired
}

func withoutSecrets(variables map[string]string) map[string]string {
	shown := map[string]string{}
	for name, value := range variables {
		shown[name] = secret.Value(name, value)
	}
	return shown
}

// WriteTable prints a row for each workaround.
func WriteTable(out io.Writer, listed []Listed) error {
	if len(listed) == 0 {
		_, err := fmt.Fprintln(out, "No workarounds.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tEXPIRES\tTESTS\tCASES\tREASON")
	for _, w := range listed {
		expires, tests, cases := w.Expires, slices.Clone(w.Match), "all"
		if w.Expired {
			expires += " (expired)"
		}
		for _, tag := range w.Tags {
			tests = append(tests, "tag "+tag)
		}
		if len(w.Cases) > 0 {
			cases = strings.Join(w.Cases, ", ")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", console.Printable(w.Name), expires,
			console.Printable(strings.Join(tests, ", ")), console.Printable(cases), console.Printable(w.Reason))
	}
	return table.Flush()
}
