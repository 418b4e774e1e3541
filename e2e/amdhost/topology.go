package amdhost

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

// Topology holds the files under /sys/class/kfd/kfd/topology, by relative path.
type Topology map[string]string

// Captured returns a topology taken from a real machine, and skips the test when it is absent.
func Captured(t testing.TB, name string) Topology {
	t.Helper()
	file, err := os.Open(harness.Outside(t, "topologies/"+name+".tar.gz"))
	must(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	must(t, err)
	topology := Topology{}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return topology
		}
		must(t, err)
		if _, path, ok := strings.Cut(header.Name, "/topology/"); ok && header.Typeflag == tar.TypeReg {
			content, err := io.ReadAll(archive)
			must(t, err)
			topology[path] = string(content)
		}
	}
}

func propertiesPath(node int) string { return fmt.Sprintf("nodes/%d/properties", node) }

// Get returns a node's property, which is 0 when absent.
func (t Topology) Get(node int, name string) uint64 {
	_, rest, _ := strings.Cut("\n"+t[propertiesPath(node)], "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseUint(text, 10, 64)
	return value
}

// Set changes or adds a node's property.
func (t Topology) Set(node int, name string, value uint64) {
	path := propertiesPath(node)
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(t[path])), func(line string) bool {
		return strings.HasPrefix(line, name+" ")
	})
	t[path] = fmt.Sprintf("%s %d\n", name, value) + strings.Join(lines, "")
}

func (t Topology) nodes() (nodes []int) {
	for node := 0; t[propertiesPath(node)] != ""; node++ {
		nodes = append(nodes, node)
	}
	return nodes
}

func (t Topology) gpuNodes() []int {
	return slices.DeleteFunc(t.nodes(), func(node int) bool { return t.Get(node, "simd_count") == 0 })
}

// complete adds what the ROCm runtime insists on and a capture may lack.
func (t Topology) complete() {
	t.provide("generation_id", "1\n")
	t.provide("system_properties", "platform_oem 0\nplatform_id 0\nplatform_rev 0\n")
	for _, node := range t.nodes() {
		folder := fmt.Sprintf("nodes/%d/", node)
		id, heap := 1000+node, 1
		if t.Get(node, "simd_count") == 0 {
			id, heap = 0, 0
			// The runtime looks a node's cores up in the real /proc/cpuinfo.
			t.Set(node, "cpu_core_id_base", 0)
			t.Set(node, "cpu_cores_count", 1)
		}
		t.provide(folder+"gpu_id", fmt.Sprintln(id))
		t.provide(folder+"mem_banks/0/properties", memoryBank(heap, 16<<30))
		t.Set(node, "caches_count", 0)
		for _, links := range []string{"io_links", "p2p_links"} {
			if t[folder+links+"/0/properties"] == "" {
				t.Set(node, links+"_count", 0)
			}
		}
	}
}

func (t Topology) provide(path, content string) {
	if t[path] == "" {
		t[path] = content
	}
}

func memoryBank(heap int, size uint64) string {
	return fmt.Sprintf("heap_type %d\nsize_in_bytes %d\nflags 0\nwidth 64\nmem_clk_max 1000\n", heap, size)
}
