package session

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
)

const dryRunFormat = 1

// listed is one test of a dry run.
type listed struct {
	Name string `json:"name"`
	// Count is a number of GPUs, with "all" worked out for this pool.
	Count     int    `json:"count"`
	Memory    uint64 `json:"memory_bytes,omitempty"`
	Exclusive bool   `json:"exclusive"`
	Arch      string `json:"arch,omitempty"`
	// Spare marks a test that runs outside the slots, since it has used no GPU.
	Spare      bool     `json:"spare,omitempty"`
	HostMemory uint64   `json:"host_memory_bytes,omitempty"`
	Gets       string   `json:"gets"`
	Why        []string `json:"why"`
}

// List adds a test to a dry run's list, which is printed when the session ends.
func (s *Session) List(name string, needs config.Needs, why []config.Declaration) {
	entry := listed{Name: name, Count: needs.Count, Memory: needs.Memory, Exclusive: needs.Exclusive, Arch: needs.Arch, Gets: s.Runner.Gets(needs)}
	entry.Memory, entry.Spare, entry.HostMemory = cmp.Or(needs.Memory, needs.Learned.Memory), needs.Learned.Spare, needs.Learned.HostMemory
	if needs.Count == config.CountAll {
		entry.Count = len(s.Runner.Pool().Devices)
	}
	for _, declaration := range why {
		entry.Why = append(entry.Why, declaration.Source)
	}
	if len(why) == 0 {
		entry.Why = []string{"default"}
	}
	s.Record.locked(func() { s.dryRun = append(s.dryRun, entry) })
}

func (s *Session) printDryRun() error {
	if s.Flags.JSON {
		encoder := json.NewEncoder(s.Stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(struct {
			FormatVersion int      `json:"format_version"`
			Tests         []listed `json:"tests"`
		}{dryRunFormat, append([]listed{}, s.dryRun...)})
	}
	table := tabwriter.NewWriter(s.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TEST\tGETS\tWHY")
	for _, test := range s.dryRun {
		fmt.Fprintf(table, "%s\t%s\t%s\n", console.Printable(test.Name), test.Gets, console.Printable(strings.Join(test.Why, ", then ")))
	}
	return table.Flush()
}
