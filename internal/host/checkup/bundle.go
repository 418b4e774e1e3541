package checkup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/version"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/health"
)

const (
	bundleFormat = 1
	kfdTopology  = "/sys/class/kfd/kfd/topology/"
)

// The states of a device node in a bundle.
const (
	NodeOpens   = "opens"
	NodeDenied  = "denied"
	NodeMissing = "missing"
)

// Bundle is what a bug report needs of a host. It is built from a list of what may be shared, so it
// has no path, name or message of the user's, and each GPU's serial number has a stand-in.
type Bundle struct {
	FormatVersion int    `json:"format_version"`
	Gpushard      string `json:"gpushard"`
	// Env holds the masks and overrides, as NAME=VALUE.
	Env []string `json:"env"`
	// Topology holds the files under /sys/class/kfd/kfd/topology, and Sys the readings' files under /sys/class.
	Topology map[string]string `json:"topology"`
	Sys      map[string]string `json:"sys"`
	// Nodes gives the state of each AMD device node, by its path.
	Nodes map[string]string `json:"nodes"`

	// The rest is what gpushard made of the host.
	Listing   gpu.Listing `json:"listing"`
	Readings  []Reading   `json:"readings"`
	Findings  []Finding   `json:"findings"`
	SelfTests []SelfTest  `json:"self_tests,omitempty"`
}

// cardFiles are the files of a card that readings come from, beside its ECC counters.
var cardFiles = []string{
	"mem_info_vram_total", "mem_info_vram_used", "mem_info_gtt_total", "mem_info_gtt_used", "gpu_busy_percent",
	"current_compute_partition", "current_memory_partition",
}

// NewBundle describes the host that was examined.
func NewBundle(subject Subject, report Report) Bundle {
	names := standIns{}
	bundle := Bundle{
		FormatVersion: bundleFormat, Gpushard: version.Number,
		Topology: map[string]string{}, Sys: map[string]string{}, Nodes: map[string]string{}, Findings: []Finding{},
	}
	host := subject.Host
	if host.Simulated == "" {
		bundle.readTopology(names)
		bundle.readCards(host)
	}
	pool, _ := gpu.SelectPool(host, subject.Env, "", "")
	host.Devices, host.Faults = names.devices(host.Devices), slices.Clone(host.Faults)
	pool.Host, pool.Devices = host, names.devices(pool.Devices)
	for i := range host.Faults {
		host.Faults[i].Message, host.Faults[i].Fix = "", ""
	}
	bundle.Env = names.env(subject.Env, subject.Host.Devices)
	bundle.Listing = gpu.List(host, pool, bundle.Env)
	for _, reading := range report.Readings {
		reading.ID = names.id(reading.ID)
		bundle.Readings = append(bundle.Readings, reading)
	}
	for _, finding := range report.Findings {
		bundle.Findings = append(bundle.Findings, Finding{Kind: finding.Kind, Severity: finding.Severity})
	}
	for _, test := range report.SelfTests {
		bundle.SelfTests = append(bundle.SelfTests, names.selfTest(test))
	}
	return bundle
}

// Write stores the bundle as JSON, which a user can read before sending it.
func (b Bundle) Write(path string) error {
	data, err := json.MarshalIndent(b, "", "  ")
	if err == nil {
		err = os.WriteFile(path, append(data, '\n'), 0o666)
	}
	if err != nil {
		return fmt.Errorf("cannot write the bundle: %w", err)
	}
	return nil
}

func (b *Bundle) readTopology(names standIns) {
	for _, pattern := range []string{"properties", "gpu_id", "mem_banks/*/properties", "io_links/*/properties", "p2p_links/*/properties"} {
		paths, _ := filepath.Glob(kfdTopology + "nodes/*/" + pattern)
		for _, path := range paths {
			// A node that a device cgroup withholds cannot be read, and is kept as an empty one.
			text, _ := os.ReadFile(path)
			b.Topology[strings.TrimPrefix(path, kfdTopology)] = names.properties(string(text))
			if minor := regexp.MustCompile(`(?m)^drm_render_minor ([1-9]\d*)$`).FindSubmatch(text); minor != nil {
				b.noteNode("/dev/dri/renderD" + string(minor[1]))
			}
		}
	}
	if len(b.Topology) > 0 {
		b.noteNode("/dev/kfd")
	}
}

func (b *Bundle) noteNode(path string) {
	node, err := os.OpenFile(path, os.O_RDWR, 0)
	switch {
	case err == nil:
		b.Nodes[path], _ = NodeOpens, node.Close()
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.EPERM):
		b.Nodes[path] = NodeMissing
	default:
		b.Nodes[path] = NodeDenied
	}
}

func (b *Bundle) readCards(host gpu.Host) {
	for _, device := range host.Devices {
		if device.Vendor != gpu.AMD {
			continue
		}
		card := health.CardFolder("/sys", device)
		paths := health.ECCFiles(card)
		for _, name := range cardFiles {
			paths = append(paths, filepath.Join(card, name))
		}
		for _, path := range paths {
			if text, err := os.ReadFile(path); err == nil {
				b.Sys[fmt.Sprintf("drm/renderD%d/device%s", device.RenderMinor, strings.TrimPrefix(path, card))] = string(text)
			}
		}
		// One made-up process stands for all that use the device.
		if used := health.ProcessMemory("/sys", device); used != nil {
			b.Sys[fmt.Sprint("kfd/kfd/proc/1/vram_", device.KFDID)] = fmt.Sprintln(*used)
		}
	}
}
