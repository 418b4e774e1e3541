package gpu

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func (s system) write(t testing.TB, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(string(s)+path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(string(s)+path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func (s system) remove(t *testing.T, paths ...string) {
	t.Helper()
	for _, path := range paths {
		if err := os.RemoveAll(string(s) + path); err != nil {
			t.Fatal(err)
		}
	}
}

// addGPU writes a gfx942 node. Lines in extra come first, and so win.
func (s system) addGPU(t testing.TB, node int, extra string) {
	t.Helper()
	folder := fmt.Sprint(kfdNodes, node)
	s.write(t, folder+"/properties", extra+fmt.Sprintf("simd_count 1216\nsimd_per_cu 4\nnum_xcc 8\ngfx_target_version 90402\n"+
		"location_id %d\ndrm_render_minor %d\nunique_id %d\nmem_banks_count 2\nio_links_count 2\n", node<<8, 128+node, node))
	s.write(t, folder+"/mem_banks/0/properties", "heap_type 1\nsize_in_bytes 206141652992\n")
	s.write(t, folder+"/mem_banks/1/properties", "heap_type 4\nsize_in_bytes 65536\n")
	s.write(t, folder+"/io_links/0/properties", "node_to 0\nweight 52\n")
	s.write(t, folder+"/io_links/1/properties", "node_to 1\nweight 20\n")
	s.write(t, fmt.Sprint("/dev/dri/renderD", 128+node), "")
}

func newSystem(t testing.TB, gpuNodes ...int) system {
	s := system(t.TempDir())
	s.write(t, kfdDevice, "")
	s.write(t, "/proc/sys/kernel/osrelease", "6.8.0\n")
	s.write(t, kfdNodes+"0/properties", "cpu_cores_count 8\nsimd_count 0\n")
	s.write(t, kfdNodes+"1/properties", "cpu_cores_count 8\nsimd_count 0\n")
	for _, node := range gpuNodes {
		s.addGPU(t, node, "")
	}
	return s
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(Libraries{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if text == "" && err != nil || text != "" && (err == nil || !strings.Contains(err.Error(), text)) {
		t.Errorf("got error %v, want %q", err, text)
	}
}

func TestDiscoverAMD(t *testing.T) {
	s := newSystem(t, 9)
	s.addGPU(t, 10, "domain 1\nhive_id 18446744073709551615\n")
	s.write(t, kfdNodes+"10/gpu_id", "4242\n")
	s.write(t, "/opt/rocm/.info/version", "6.4.1-83\n")
	host := s.discover(nil)
	same(t, "second GPU", Device{
		Index: 1, ID: "amd-0001:0a:00.0", Vendor: AMD, Arch: "gfx942", CUs: 304, Chiplets: 8, VRAM: 206141652992,
		PCI: "0001:0a:00.0", Card: "0001:0a:00.0", UUID: "GPU-000000000000000a", NUMANode: 1, Hive: "18446744073709551615",
		KFDNode: 10, KFDID: 4242, RenderMinor: 138,
	}, host.Devices[1])
	same(t, "versions", Versions{AMDDriver: "linux-6.8.0", ROCm: "6.4.1-83"}, host.Versions)

	pool, err := SelectPool(host, nil, "1", "")
	wantError(t, err, "")
	data, _ := json.Marshal(pool)
	var decoded Pool
	wantError(t, json.Unmarshal(data, &decoded), "")
	same(t, "pool after JSON", pool, decoded)
}

func TestAbsentFiles(t *testing.T) {
	s := newSystem(t, 2, 3, 4)
	s.remove(t, kfdNodes+"2/mem_banks", kfdNodes+"2/io_links", kfdNodes+"3/io_links", kfdNodes+"4/properties")
	s.write(t, "/sys/bus/pci/devices/0000:03:00.0/numa_node", "3\n")
	devices := s.discover(nil).Devices
	same(t, "GPUs", "0,1", Indices(devices))
	same(t, "VRAM", 0, devices[0].VRAM)
	same(t, "NUMA nodes", []int{-1, 3}, []int{devices[0].NUMANode, devices[1].NUMANode})
}

func TestPartitionInTheTopBits(t *testing.T) {
	s := newSystem(t, 2, 4)
	s.addGPU(t, 3, fmt.Sprintln("location_id", 1<<28|2<<8))
	var got []string
	for _, d := range s.discover(nil).Devices {
		got = append(got, fmt.Sprint(d.ID, " ", d.Card, " ", d.Partitioned, " ", d.Partition))
	}
	same(t, "devices", []string{
		"amd-0000:02:00.0 0000:02:00.0 true 0",
		"amd-0000:02:00.0-1 0000:02:00.0 true 1",
		"amd-0000:04:00.0 0000:04:00.0 false 0",
	}, got)
}

func TestContainerWithoutDevices(t *testing.T) {
	s := newSystem(t, 2, 3)
	s.remove(t, "/dev")
	_, err := SelectPool(s.discover(nil), nil, "", "")
	wantError(t, err, "2 AMD GPUs that this container or cgroup was not given")
	same(t, "is ErrNoGPU", true, errors.Is(err, ErrNoGPU))
}

func TestAMDArch(t *testing.T) {
	same(t, "architectures", []string{"gfx90a", "gfx1201", "gfx900", "gfx1032", "unknown"},
		[]string{amdArch(90010, 0), amdArch(120001, 0x7550), amdArch(0, 0x6860), amdArch(100300, 0x73ff), amdArch(0, 1)})
}

func TestVerifyAMD(t *testing.T) {
	for name, test := range map[string]struct {
		uniqueID string
		change   func(system)
		want     string
	}{
		"nothing":      {change: func(system) {}},
		"partitioned":  {change: func(s system) { s.addGPU(t, 3, "simd_count 152\n") }, want: "is now gfx942 (38 CUs"},
		"architecture": {change: func(s system) { s.addGPU(t, 3, "gfx_target_version 90500\n") }, want: "is now gfx950"},
		"memory":       {change: func(s system) { s.remove(t, kfdNodes+"4/mem_banks") }, want: "8 chiplets, 0 B"},
		"another card": {change: func(s system) { s.addGPU(t, 4, "unique_id 99\n") }, want: "was replaced"},
		"driver":       {change: func(s system) { s.write(t, "/sys/module/amdgpu/version", "6.10.5") }, want: `is now "6.10.5"`},
		"no GPUs":      {change: func(s system) { s.remove(t, "/sys", "/dev") }, want: "none of them is here"},
		"not passed":   {change: func(s system) { s.remove(t, "/dev/dri/renderD131") }, want: "renderD131 is missing"},
		"one died":     {change: func(s system) { s.remove(t, "/dev/dri/renderD131", kfdNodes+"3") }},
		"renumbered":   {uniqueID: "unique_id 0\n", change: func(s system) { s.remove(t, "/dev/dri/renderD130") }, want: "renderD130 is missing"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSystem(t, 2, 3)
			s.addGPU(t, 4, test.uniqueID)
			pool, err := SelectPool(s.discover(nil), nil, "1-2", "")
			wantError(t, err, "")
			test.change(s)
			wantError(t, pool.verify(s), test.want)
		})
	}
}

func TestCPULists(t *testing.T) {
	cpus, _ := parseCPUList("0-2,8,10-11")
	same(t, "CPUs", []int{0, 1, 2, 8, 10, 11}, cpus)
	_, err := NodeCPUs(-1)
	wantError(t, err, "unknown")
	_, err = NodeCPUs(9999)
	wantError(t, err, "node9999/cpulist")
}

func FuzzCPUList(f *testing.F) {
	for _, seed := range []string{"", "0-3,8", "3-1", "0-2000000000", "1,,2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if cpus, ok := parseCPUList(text); len(cpus) > maxCPUs || ok && text != "" && len(cpus) == 0 {
			t.Errorf("%q gave %d CPUs", text, len(cpus))
		}
	})
}

func FuzzProperties(f *testing.F) {
	for _, seed := range []string{"simd_count 8\nsimd_per_cu 0", "location_id 4294967295\ndomain 7", "simd_count\nnum_xcc x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if device := amdDevice(2, properties(text)); !strings.HasSuffix(device.Card, ".0") || strings.Contains(device.ID, "/") || device.Arch == "" {
			t.Errorf("%q gave %+v", text, device)
		}
	})
}
