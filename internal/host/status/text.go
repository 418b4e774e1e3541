package status

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"gpushard/internal/base/console"
)

// Text lays the status out for people. With color, what needs attention is red.
func (s Status) Text(color bool) string {
	var text strings.Builder
	if s.Simulated != "" {
		fmt.Fprintf(&text, "Simulated GPUs: %s\n", s.Simulated)
	}
	table := newTable(&text)
	fmt.Fprintln(table, "GPU\tARCH\tLEASED\tMEMORY IN USE\tBUSY\tNOTE")
	for _, device := range s.GPUs {
		memory, busy, note := "-", "-", device.note()
		if device.MemoryUsed != nil {
			memory = console.Size(*device.MemoryUsed) + " of " + console.Size(device.VRAM)
		}
		if device.BusyPercent != nil {
			busy = fmt.Sprintf("%d%%", *device.BusyPercent)
		}
		if color && note != "" {
			note = "\x1b[31m" + note + "\x1b[0m"
		}
		fmt.Fprintf(table, "%d\t%s\t%.0f%%\t%s\t%s\t%s\n", device.Index, device.Arch, 100*device.Leased, memory, busy, note)
	}
	_ = table.Flush() // a builder takes every write
	s.writeCallers(&text, "holder", s.Holders)
	s.writeCallers(&text, "waiter", s.Waiters)
	if len(s.Quarantine) > 0 {
		text.WriteString("\nIn quarantine\n" + QuarantineText(s.Quarantine))
	}
	return text.String()
}

func (g GPU) note() string {
	var notes []string
	if g.Quarantined {
		notes = append(notes, "quarantined")
	}
	if g.Lost {
		notes = append(notes, "lost")
	}
	if g.UnleasedMemory {
		notes = append(notes, "memory in use, but nobody has leased it")
	}
	return strings.Join(notes, "; ")
}

func (s Status) writeCallers(text io.Writer, kind string, callers []Caller) {
	fmt.Fprintf(text, "\n%s\n", console.Count(len(callers), kind))
	if len(callers) == 0 {
		return
	}
	table := newTable(text)
	fmt.Fprintln(table, "GPU\tSHARE\tMEMORY\tFOR\tUSER\tPID\tTEST")
	for _, caller := range callers {
		share, memory := "whole", "-"
		if caller.Share < 1 {
			share = fmt.Sprintf("1/%.0f", 1/caller.Share)
		}
		if caller.Nested {
			share += " (nested)"
		}
		if caller.Memory > 0 {
			memory = console.Size(caller.Memory)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%d\t%s\n", s.describeGPUs(caller), share, memory,
			s.Time.Sub(caller.Since).Round(time.Second), caller.UID, caller.PID, console.Printable(caller.Name))
	}
	_ = table.Flush()
}

func (s Status) describeGPUs(caller Caller) string {
	if caller.Locks != nil {
		return console.Printable(strings.Join(caller.Locks, ","))
	}
	if caller.Count == 0 {
		return "a NUMA node"
	}
	if len(caller.GPUs) == 0 {
		return fmt.Sprintf("wants %d", caller.Count)
	}
	names := make([]string, len(caller.GPUs))
	for i, id := range caller.GPUs {
		names[i] = console.Printable(id)
		if at := slices.IndexFunc(s.GPUs, func(g GPU) bool { return g.ID == id }); at >= 0 {
			names[i] = strconv.Itoa(s.GPUs[at].Index)
		}
	}
	return strings.Join(names, ",")
}

// QuarantineText lays out quarantined GPUs with their evidence.
func QuarantineText(entries []Quarantine) string {
	var text strings.Builder
	table := newTable(&text)
	fmt.Fprintln(table, "GPU\tID\tSINCE\tUNTIL\tEVIDENCE")
	for _, entry := range entries {
		index := "-"
		if entry.Index != nil {
			index = strconv.Itoa(*entry.Index)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", index, console.Printable(entry.GPU),
			entry.Since.Local().Format(time.DateTime), entry.Until.Local().Format(time.DateTime), console.Printable(entry.Evidence))
	}
	_ = table.Flush()
	return text.String()
}

func newTable(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }
