package health

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/host/gpu"
)

func sysfsWith(t *testing.T, files map[string]string) string {
	sys := t.TempDir()
	for name, content := range files {
		path := filepath.Join(sys, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return sys
}

func TestSysfsReadings(t *testing.T) {
	const card, kfd = "bus/pci/devices/0000:11:00.0/", "class/kfd/kfd/"
	whole := gpu.Device{Vendor: gpu.AMD, Card: "0000:11:00.0", KFDNode: 2, KFDID: 77, RenderMinor: 128}
	partition := whole
	partition.Partitioned, partition.Partition = true, 1
	for name, test := range map[string]struct {
		device gpu.Device
		files  map[string]string
		want   Reading
	}{
		"whole card": {whole, map[string]string{
			card + "mem_info_vram_used": "4096\n", card + "gpu_busy_percent": "37\n",
			card + "ras/umc_err_count": "ue: 2\nce: 50\n", card + "ras/gfx_err_count": "ue: 1\nce: 0\n", card + "ras/sdma_err_count": "",
		}, Reading{MemoryUsed: new(uint64(4096)), BusyPercent: new(37), UncorrectableECC: new(uint64(3)), Source: "sysfs"}},
		"through the render node": {
			whole,
			map[string]string{"class/drm/renderD128/device/gpu_busy_percent": "0\n"},
			Reading{BusyPercent: new(0), Source: "sysfs"},
		},
		"partition": {partition, map[string]string{
			card + "mem_info_vram_used": "9999\n", kfd + "proc/10/vram_77": "100\n", kfd + "proc/11/vram_77": "20\n", kfd + "proc/11/vram_78": "5\n",
		}, Reading{MemoryUsed: new(uint64(120)), Source: "sysfs"}},
		"no files":         {whole, nil, Reading{}},
		"nonsense":         {whole, map[string]string{card + "mem_info_vram_used": "N/A", card + "gpu_busy_percent": "65535"}, Reading{}},
		"dropped":          {whole, map[string]string{kfd + "topology/nodes/0/gpu_id": "0"}, Reading{Lost: true, Source: "sysfs"}},
		"off the bus":      {whole, map[string]string{card + "config": strings.Repeat("\xff", 64)}, Reading{Lost: true, Source: "sysfs"}},
		"virtual function": {whole, map[string]string{card + "config": "\xff\xff\xff\xff" + strings.Repeat("\x00", 60)}, Reading{}},
	} {
		t.Run(name, func(t *testing.T) {
			host := gpu.Host{Libraries: gpu.Libraries{AMDSMI: "/missing.so"}}
			got := read(sysfsWith(t, test.files), host, []gpu.Device{test.device}, time.Minute)
			if diff := cmp.Diff([]Reading{test.want}, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestReadingsOutliveAHungLibrary(t *testing.T) {
	libraryMutex.Lock() // as a call that never returned would leave it
	defer libraryMutex.Unlock()
	sys := sysfsWith(t, map[string]string{"class/drm/renderD0/device/gpu_busy_percent": "100"})
	if got := read(sys, gpu.Host{}, []gpu.Device{{Vendor: gpu.AMD}}, time.Millisecond); got[0].Source != "sysfs" {
		t.Errorf("got %+v, want the reading from sysfs", got[0])
	}
}

func TestSimulatedDevicesAreNotRead(t *testing.T) {
	sys := sysfsWith(t, map[string]string{"class/kfd/kfd/topology/nodes/5/gpu_id": "1"})
	if got := read(sys, gpu.Host{Simulated: "1xgfx942"}, []gpu.Device{{Vendor: gpu.AMD}}, time.Minute); got[0] != (Reading{}) {
		t.Errorf("got %+v, want nothing", got[0])
	}
}
