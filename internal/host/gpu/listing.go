package gpu

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
)

const listingFormat = 1

// Listing is what `gpushard gpus` prints.
type Listing struct {
	FormatVersion int `json:"format_version"`
	// Format is the released name of FormatVersion.
	Format    int      `json:"format"`
	Count     int      `json:"count"`
	GPUs      []Listed `json:"gpus"`
	Simulated string   `json:"simulated,omitempty"`
	Versions  Versions `json:"versions"`
	// Class is nil when the pool is empty.
	Class  *Class  `json:"class"`
	Faults []Fault `json:"faults,omitempty"`
}

// Listed is a Device in which what is unknown, or does not apply, is null.
type Listed struct {
	Index       int     `json:"index"`
	ID          string  `json:"id"`
	Vendor      Vendor  `json:"vendor"`
	Name        *string `json:"name"`
	Arch        string  `json:"arch"`
	CUs         int     `json:"cus"`
	Chiplets    int     `json:"chiplets"`
	XCC         *int    `json:"xcc"`
	VRAM        *uint64 `json:"vram_bytes"`
	PCI         string  `json:"pci"`
	Card        string  `json:"pci_physical"`
	Partition   *int    `json:"partition"`
	UUID        *string `json:"uuid"`
	NUMANode    *int    `json:"numa_node"`
	Hive        *string `json:"hive_id"`
	KFDNode     *int    `json:"kfd_node"`
	KFDID       *uint64 `json:"gpu_id"`
	RenderMinor *int    `json:"render_minor"`
	InPool      bool    `json:"in_pool"`
}

// List describes a host and the pool chosen from it, which may be empty.
func List(host Host, pool Pool, env environ.Env) Listing {
	listing := Listing{
		FormatVersion: listingFormat, Format: listingFormat, Count: len(host.Devices), GPUs: []Listed{},
		Simulated: host.Simulated, Versions: host.Versions, Faults: host.Faults,
		Class: when(len(pool.Devices) > 0, pool.Class(env)),
	}
	for _, d := range host.Devices {
		fromKFD := d.Vendor == AMD && host.Simulated == ""
		listing.GPUs = append(listing.GPUs, Listed{
			Index: d.Index, ID: d.ID, Vendor: d.Vendor, Arch: d.Arch, CUs: d.CUs, Chiplets: d.Chiplets,
			PCI: d.PCI, Card: d.Card, InPool: pool.Contains(d),
			Name:        when(d.Name != "", d.Name),
			XCC:         when(d.Vendor == AMD, d.Chiplets),
			VRAM:        when(d.VRAM > 0, d.VRAM),
			Partition:   when(d.Partitioned, d.Partition),
			UUID:        when(d.UUID != "", d.UUID),
			NUMANode:    when(d.NUMANode >= 0, d.NUMANode),
			Hive:        when(d.Hive != "", d.Hive),
			KFDNode:     when(fromKFD, d.KFDNode),
			KFDID:       when(d.KFDID > 0, d.KFDID),
			RenderMinor: when(fromKFD, d.RenderMinor),
		})
	}
	return listing
}

func when[T any](known bool, value T) *T {
	if !known {
		return nil
	}
	return &value
}

// WriteTable writes the listing for people. It writes nothing for a host with no GPU.
func (l Listing) WriteTable(w io.Writer) error {
	if len(l.GPUs) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "GPU\tARCH\tCUS\tCHIPLETS\tVRAM\tPCI\tPARTITION\tNUMA\tHIVE\tUUID\tPOOL")
	// A hive's ID has 20 digits, and all that matters is which GPUs share it.
	hives := map[string]string{}
	hiveNumber := func(id string) string {
		hives[id] = cmp.Or(hives[id], strconv.Itoa(len(hives)))
		return hives[id]
	}
	inPool := 0
	for _, g := range l.GPUs {
		member := "no"
		if g.InPool {
			member = "yes"
			inPool++
		}
		fmt.Fprintf(table, "%d\t%s\t%d\t%d\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", g.Index, g.Arch, g.CUs, g.Chiplets,
			cell(g.VRAM, console.Size), cmp.Or(g.PCI, "-"), cell(g.Partition, strconv.Itoa), cell(g.NUMANode, strconv.Itoa),
			cell(g.Hive, hiveNumber), cell(g.UUID, console.Printable), member)
	}
	if l.Class != nil {
		fmt.Fprintf(table, "\nPool: %d of %s, %s\n", inPool, console.Count(l.Count, "GPU"), console.Printable(l.Class.String()))
	}
	return table.Flush()
}

func cell[T any](value *T, format func(T) string) string {
	if value == nil {
		return "-"
	}
	return format(*value)
}
