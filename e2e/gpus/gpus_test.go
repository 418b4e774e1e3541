// Package gpus_test checks discovery, pinning, readings and doctor on simulated hosts.
package gpus_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/host/gpu"
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func with(env environ.Env, entries ...string) environ.Env { return slices.Concat(env, entries) }

func list(t *testing.T, host *amdhost.Host, env environ.Env) gpu.Listing {
	t.Helper()
	return decode[gpu.Listing](t, host.Run(t, "", env, "gpushard", "gpus", "--json").Want(t, 0).Stdout)
}

func poolAddresses(listing gpu.Listing) []string {
	addresses := []string{}
	for _, g := range listing.GPUs {
		if g.InPool {
			addresses = append(addresses, g.PCI)
		}
	}
	return addresses
}

// buildLibrary compiles a stand-in for a vendor's library into dir.
func buildLibrary(t *testing.T, dir, name, source string, flags ...string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	argv := append([]string{harness.Tool(t, "gcc"), "-shared", "-fPIC", "-o", path, "testdata/" + source}, flags...)
	harness.Run(t, "", os.Environ(), argv...).Want(t, 0)
	return path
}

func TestCapturedTopologies(t *testing.T) {
	type listing struct {
		Count int
		GPUs  []map[string]any
	}
	for _, name := range []string{"mi210-8gpu-2hives", "mi308x-cpx-32", "vega10-old-kernel"} {
		t.Run(name, func(t *testing.T) {
			host := amdhost.Start(t, amdhost.Captured(t, name))
			want := decode[listing](t, harness.ReadFile(t, harness.Outside(t, "topologies/"+name+".expected.json")))
			got := decode[listing](t, host.Run(t, "", harness.Env(t), "gpushard", "gpus", "--json").Want(t, 0).Stdout)
			if got.Count != want.Count || len(got.GPUs) != len(want.GPUs) {
				t.Fatalf("%d GPUs, want %d", len(got.GPUs), want.Count)
			}
			for i, fields := range want.GPUs {
				for field, value := range fields {
					// The simulated host makes these up where the capture lacks them.
					if value == nil && (field == "gpu_id" || field == "vram_bytes") {
						continue
					}
					if actual, present := got.GPUs[i][field]; !present || actual != value {
						t.Errorf("GPU %d has %s %v, want %v", i, field, actual, value)
					}
				}
			}
		})
	}
}

func TestTable(t *testing.T) {
	env := with(harness.Env(t), "ROCR_VISIBLE_DEVICES=2")
	got := harness.Run(t, "", env, "gpushard", "gpus", "--simulate", "2xgfx942,1xgfx1100:20GiB").Want(t, 0)
	same(t, "table", `GPU  ARCH     CUS  CHIPLETS  VRAM     PCI           PARTITION  NUMA  HIVE  UUID                  POOL
0    gfx942   304  8         192 GiB  f000:00:00.0  -          0     0     GPU-5100000000000000  no
1    gfx942   304  8         192 GiB  f000:01:00.0  -          0     0     GPU-5101000000000000  no
2    gfx1100  96   1         20 GiB   f000:02:00.0  -          0     -     GPU-5102000000000000  yes

Pool: 1 of 3 GPUs, simulated gfx1100 (96 CUs, 1 chiplet, 20 GiB)
`, got.Stdout)
}

func TestEmptyPoolsAreToldApart(t *testing.T) {
	env, host := harness.Env(t), amdhost.Start(t, amdhost.TwoHives())
	host.Run(t, "", env, "gpushard", "gpus", "--gpus", "99").Want(t, 2, "there is no GPU 99", "gfx90a (GPU 0,1,2,3,4,5,6,7)")
	host.Run(t, "", env, "gpushard", "gpus", "--arch", "gfx942").Want(t, 2, "no such GPU", "choose from gfx90a")
	host.Run(t, "", with(env, "HIP_VISIBLE_DEVICES="), "gpushard", "gpus").Want(t, 0, `every GPU is hidden by HIP_VISIBLE_DEVICES=""`)
	host.RemoveDevice(t, "/dev/kfd")
	host.Run(t, "", env, "gpushard", "gpus").Want(t, 1, "/dev/kfd is missing", "--device /dev/kfd")

	empty := amdhost.Start(t, amdhost.Topology{})
	hideNVIDIADriver(t, empty)
	empty.Run(t, "", env, "gpushard", "gpus", "--json").Want(t, 1, `"gpus": []`, "no GPU found", "GPUSHARD_SIMULATE=4xgfx942")
}

// hideNVIDIADriver gives the host an empty /proc/driver, whatever the machine under it has.
func hideNVIDIADriver(t *testing.T, host *amdhost.Host) {
	t.Helper()
	host.Run(t, "", os.Environ(), "sh", "-c", "[ ! -d /proc/driver ] || mount -t tmpfs none /proc/driver").Want(t, 0)
}

func TestUserWithoutPermission(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can become another user")
	}
	env, host, dir := harness.Env(t), amdhost.Start(t, amdhost.TwoHives()), harness.Dir(t)
	harness.Run(t, dir, env, "cp", harness.Binary(t, "gpushard"), dir).Want(t, 0)
	asNobody := func(args ...string) harness.Result {
		argv := append([]string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "./gpushard"}, args...)
		return host.Run(t, dir, with(env, "ROCR_VISIBLE_DEVICES=0", "GPUSHARD_LEASE_DIR=/dev/shm/leases"), argv...)
	}
	asNobody("gpus").Want(t, 0, "Pool: 1 of 8")

	// One closed node stops the runtime even when the mask leaves it out.
	host.RestrictDevice(t, "/dev/dri/renderD133")
	asNobody("gpus").Want(t, 1, "no permission to open /dev/dri/renderD133", "has mode 0600 and group root")
	host.Run(t, "", env, "sh", "-c", "chgrp video /dev/dri/renderD133 && chmod 660 /dev/dri/renderD133").Want(t, 0)
	asNobody("gpus").Want(t, 1, "usermod -aG video $USER", "--group-add 44")
	host.RestrictDevice(t, "/dev/kfd")
	asNobody("doctor").Want(t, 1, "error    permissions: no permission to open /dev/kfd and 1 other device", "fix: /dev/kfd has mode")

	// What counts is the effective user, which access(2) does not ask about.
	host.Run(t, "", env, "chgrp", "4242", "/dev/kfd").Want(t, 0)
	host.Run(t, dir, env, "setpriv", "--ruid=65534", "./gpushard", "gpus").Want(t, 0, "Pool: 8 of 8")
	host.Run(t, "", env, "sh", "-c", "chmod 666 /dev/dri/renderD133 && chmod 660 /dev/kfd").Want(t, 0)
	host.Run(t, dir, env, "setpriv", "--euid=65534", "--regid=65534", "--clear-groups", "./gpushard", "gpus").Want(t, 1, "open /dev/kfd", "--group-add 4242")
}
