package health

import (
	"encoding/json"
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
	whole := gpu.Device{Vendor: gpu.AMD, Card: "0000:11:00.0", KFDNode: 2, KFDID: 77, RenderMinor: 128, VRAM: 8192}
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
		}, Reading{MemoryUsed: new(uint64(4096)), BusyPercent: new(37), UncorrectableECC: new(uint64(3)), ECCCounters: map[string]uint64{"umc": 2, "gfx": 1}, Source: "sysfs"}},
		"MI300": {whole, map[string]string{
			card + "ras/aca_umc": "ue: 4\nce: 0\nde: 1\n", card + "ras/aca_gfx": "Query currently inaccessible\n",
			card + "ras/aca_mmhub": "ue: 1\nce: 0\nde: 0\n", card + "ras/mmhub_err_count": "ue: 1\nce: 0\n",
		}, Reading{UncorrectableECC: new(uint64(5)), ECCCounters: map[string]uint64{"umc": 4, "mmhub": 1}, Source: "sysfs"}},
		"APU": {whole, map[string]string{
			card + "mem_info_vram_total": "512\n", card + "mem_info_vram_used": "100\n", card + "mem_info_gtt_used": "5000\n",
		}, Reading{MemoryUsed: new(uint64(5100)), Source: "sysfs"}},
		"a card's use of host memory": {whole, map[string]string{
			card + "mem_info_vram_total": "8192\n", card + "mem_info_vram_used": "100\n", card + "mem_info_gtt_used": "5000\n",
		}, Reading{MemoryUsed: new(uint64(100)), Source: "sysfs"}},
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
	if got := read(sys, gpu.Host{Simulated: "1xgfx942"}, []gpu.Device{{Vendor: gpu.AMD}}, time.Minute); !cmp.Equal(got[0], Reading{}) {
		t.Errorf("got %+v, want nothing", got[0])
	}
}

func TestAFailedReadIsNoRise(t *testing.T) {
	for name, test := range map[string]struct {
		history []map[string]uint64
		want    string
	}{
		"a block comes back":         {[]map[string]uint64{{"umc": 2, "gfx": 1}, {"gfx": 1}, {"umc": 2, "gfx": 1}}, ""},
		"a block is read at last":    {[]map[string]uint64{{"gfx": 1}, {"umc": 2, "gfx": 1}}, ""},
		"AMD SMI's total comes back": {[]map[string]uint64{{amdSMICounter: 5}, {amdSMICounter: 0}, {amdSMICounter: 5}}, ""},
		"another source":             {[]map[string]uint64{{amdSMICounter: 0}, {"umc": 2}}, ""},
		"a rise across a gap":        {[]map[string]uint64{{"umc": 2}, {}, {"umc": 3}}, "uncorrectable ECC errors rose from 2 to 3"},
		"a rise beside a gap":        {[]map[string]uint64{{"umc": 9, "gfx": 0}, {"gfx": 1}}, "uncorrectable ECC errors rose from 0 to 1"},
	} {
		var known baseline
		got := ""
		for _, counters := range test.history {
			var reading Reading
			for counter, count := range counters {
				reading.countECC(counter, count)
			}
			got += known.rise(reading)
			known = known.updated(reading)
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAReleasedBaselineStillCounts(t *testing.T) {
	var released baseline
	if err := json.Unmarshal([]byte(`{"ecc":2,"source":"sysfs","read":"2026-01-01T00:00:00Z"}`), &released); err != nil {
		t.Fatal(err)
	}
	now := Reading{Source: "sysfs"}
	now.countECC("umc", 3)
	if got := released.rise(now); !strings.HasSuffix(got, "from 2 to 3") {
		t.Errorf("got %q", got)
	}
}
