package amdhost

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/host/checkup"
)

// Replay makes the host that a file from `gpushard doctor --bundle` describes. The environment
// has that user's masks, ROCm version and NVML, and the bundle holds what gpushard concluded there.
func Replay(t testing.TB, path string) (*Host, environ.Env, checkup.Bundle) {
	t.Helper()
	var bundle checkup.Bundle
	must(t, json.Unmarshal([]byte(harness.ReadFile(t, path)), &bundle))
	if bundle.FormatVersion != 1 {
		t.Fatalf("%s has format %d, and only 1 can be replayed", path, bundle.FormatVersion)
	}
	// The file is somebody else's, and its names become paths.
	for _, files := range []map[string]string{bundle.Topology, bundle.Sys} {
		for name := range files {
			if !filepath.IsLocal(name) {
				t.Fatalf("%s names a file outside /sys: %q", path, name)
			}
		}
	}

	topology := Topology(maps.Clone(bundle.Topology))
	// A GPU that a device cgroup withheld could not be read. A GPU with no device node has the same effect.
	for node := 0; ; node++ {
		properties, listed := topology[propertiesPath(node)]
		if !listed {
			break
		}
		if properties == "" {
			topology[propertiesPath(node)] = fmt.Sprintf(gpuProperties, 4, 90010, 0, 0xffff, node<<8, 1000+node, 0, 0)
		}
	}
	host := Start(t, topology)
	host.WriteSys(t, bundle.Sys)
	nodes := []string{"/dev/kfd"}
	for _, node := range topology.gpuNodes() {
		nodes = append(nodes, fmt.Sprint("/dev/dri/renderD", topology.Get(node, "drm_render_minor")))
	}
	for _, node := range nodes {
		if bundle.Nodes[node] == checkup.NodeDenied {
			host.RestrictDevice(t, node)
		} else if bundle.Nodes[node] != checkup.NodeOpens {
			host.RemoveDevice(t, node)
		}
	}

	versions, rocm := bundle.Listing.Versions, harness.Dir(t)
	host.Run(t, "", os.Environ(), "sh", "-ec", `mount -t tmpfs none /sys/module; mkdir /sys/module/amdgpu; echo "$0" > /sys/module/amdgpu/version`,
		versions.AMDDriver).Want(t, 0)
	harness.WriteFiles(t, rocm, map[string]string{".info/version": versions.ROCm})
	env := harness.Env(t).With("ROCM_PATH", rocm)
	for _, entry := range bundle.Env {
		name, value, _ := strings.Cut(entry, "=")
		if strings.Contains(name, "_DEVICE") || strings.HasPrefix(name, "HSA_OVERRIDE_GFX_VERSION") {
			env = env.With(name, value)
		}
	}
	return host, replayNVIDIA(t, host, env, bundle), bundle
}
