// Package amdhost runs commands on what looks like an AMD GPU host: a KFD topology at its real place
// in /sys, device nodes in /dev, and an empty /dev/shm. The real HIP runtime can list its GPUs.
package amdhost

import (
	"bytes"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
)

//go:embed enter.sh
var enterScript string

// Host is a mount namespace that lasts until its test ends. Commands run on it share /dev/shm and
// may leave servers, such as Bazel's, for later ones.
type Host struct {
	// PCI holds each GPU's address, by index, as Visible prints it.
	PCI []string

	root string
	pid  int
}

// Start makes a host. It needs root or user namespaces.
func Start(t testing.TB, topology Topology) *Host {
	t.Helper()
	topology = maps.Clone(topology)
	topology.complete()
	host := &Host{root: harness.Dir(t)}
	harness.WriteFiles(t, filepath.Join(host.root, "sys/devices/virtual/kfd/kfd/topology"), topology)
	must(t, os.MkdirAll(filepath.Join(host.root, "sys/class/kfd"), 0o755))
	must(t, os.Symlink("../../devices/virtual/kfd/kfd", filepath.Join(host.root, "sys/class/kfd/kfd")))

	unshare := []string{"--mount"}
	if os.Geteuid() != 0 {
		unshare = append(unshare, "--map-root-user")
	}
	if out, err := exec.Command("unshare", append(unshare, "true")...).CombinedOutput(); err != nil {
		harness.Missing(t, fmt.Sprintf("the right to make a mount namespace (%s)", bytes.TrimSpace(out)))
	}
	args := append(unshare, "bash", "-c", enterScript, "enter.sh", host.root, "kfd")
	for _, node := range topology.gpuNodes() {
		location := topology.Get(node, "location_id")
		host.PCI = append(host.PCI, fmt.Sprintf("%04x:%02x:%02x.%d", topology.Get(node, "domain"), location>>8&0xff, location>>3&0x1f, location&7))
		args = append(args, fmt.Sprint("dri/renderD", topology.Get(node, "drm_render_minor")))
	}
	host.pid = harness.Hold(t, exec.Command("unshare", args...))
	return host
}

// Argv returns a command line that runs argv in dir on the host, for harness.Run or harness.Command.
// The program is looked up on the PATH that it is given, and takes over the process, so signals reach it.
func (h *Host) Argv(dir string, argv ...string) []string {
	enter := []string{"nsenter", "--target", strconv.Itoa(h.pid), "--mount"}
	if os.Geteuid() != 0 {
		enter = append(enter, "--user", "--preserve-credentials")
	}
	if dir == "" {
		dir = h.root
	}
	return slices.Concat(enter, []string{"env", "--chdir", dir, "--"}, argv)
}

// Run is harness.Run on the host.
func (h *Host) Run(t testing.TB, dir string, env environ.Env, argv ...string) harness.Result {
	t.Helper()
	return harness.Run(t, dir, env, h.Argv(dir, argv...)...)
}

// WriteSys writes files under the host's /sys/class, such as drm/renderD128/device/gpu_busy_percent.
func (h *Host) WriteSys(t testing.TB, files map[string]string) {
	t.Helper()
	harness.WriteFiles(t, filepath.Join(h.root, "sys/class"), files)
}

// RemoveDevice takes a node such as /dev/dri/renderD130 away, as a container that lacks it would.
func (h *Host) RemoveDevice(t testing.TB, path string) {
	t.Helper()
	h.Run(t, "", os.Environ(), "sh", "-c", `umount "$0" && rm "$0"`, path).Want(t, 0)
}

// RestrictDevice leaves a node that only root may open.
func (h *Host) RestrictDevice(t testing.TB, path string) {
	t.Helper()
	h.Run(t, "", os.Environ(), "sh", "-c", `umount "$0" && chmod 600 "$0"`, path).Want(t, 0)
}

// Visible returns the path of a program that prints, on one line, the PCI address of each GPU that
// the real HIP runtime shows it, in HIP's order, or "none".
func Visible(t testing.TB) string {
	t.Helper()
	path := filepath.Join(harness.ToolsDir(), "hip", "visible")
	if _, err := os.Stat(path); err != nil {
		harness.Missing(t, "the HIP runtime")
	}
	return path
}

// Seen returns the addresses in Visible's output.
func Seen(output string) []string {
	return slices.DeleteFunc(strings.Fields(output), func(word string) bool { return word == "none" })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
