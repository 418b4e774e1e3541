package gpus_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/health"
)

// totals drops the parts of each ECC count.
func totals(readings []health.Reading) []health.Reading {
	for i := range readings {
		readings[i].ECCCounters = nil
	}
	return readings
}

func TestAMDSMIReadings(t *testing.T) {
	// They are not in the library's order. No render node has the minor, so sysfs adds nothing.
	devices := []gpu.Device{
		{Vendor: gpu.AMD, RenderMinor: -1, Card: "0001:11:00.0", Partitioned: true, Partition: 1},
		{Vendor: gpu.AMD, RenderMinor: -1, Card: "0000:31:00.0"},
		{Vendor: gpu.AMD, RenderMinor: -1, Card: "0000:11:00.0"},
		{Vendor: gpu.AMD, RenderMinor: -1, Card: "0000:77:00.0"},
	}
	for _, major := range []int{23, 24, 25, 26, 27, 28} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			rocm := t.TempDir()
			if err := os.Mkdir(filepath.Join(rocm, "lib"), 0o755); err != nil {
				t.Fatal(err)
			}
			host := gpu.Host{Libraries: gpu.Libraries{Runtimes: []gpu.Runtime{{Folder: rocm + "/lib"}}}}
			library := buildLibrary(t, rocm, fmt.Sprint("lib/libamd_smi.so.", major), "amdsmi.c", fmt.Sprint("-DMAJOR=", major))
			if major == 23 {
				host.Libraries.AMDSMI = library // too old to be looked for
			}
			want := []health.Reading{
				{BusyPercent: new(18), UncorrectableECC: new(uint64(171)), Source: "amdsmi"},
				{MemoryUsed: new(uint64(0x31 << 24)), UncorrectableECC: new(uint64(490)), Source: "amdsmi"},
				{MemoryUsed: new(uint64(0x11 << 24)), BusyPercent: new(17), UncorrectableECC: new(uint64(170)), Source: "amdsmi"},
				{},
			}
			if major < 24 || major > 27 {
				want[0].Source = ""
				for i := range want {
					want[i].BusyPercent, want[i].UncorrectableECC = nil, nil
				}
			}
			same(t, "readings", want, totals(health.Read(host, devices)))
			same(t, "what tests inherit", "", os.Getenv("RSMI_MUTEX_THREAD_ONLY"))
		})
	}
}

func TestNVMLReadings(t *testing.T) {
	first := gpu.Device{Vendor: gpu.NVIDIA, Card: "0000:9a:00.0", UUID: firstUUID}
	second := gpu.Device{Vendor: gpu.NVIDIA, Card: "0001:0b:00.0", UUID: secondUUID}
	instance := gpu.Device{Vendor: gpu.NVIDIA, Card: second.Card, Partitioned: true, UUID: "MIG-dddddddd-0000-0000-0000-000000000004"}
	healthy := health.Reading{MemoryUsed: new(uint64(1 << 20)), BusyPercent: new(10), UncorrectableECC: new(uint64(0)), Source: "nvml"}
	for words, test := range map[string]struct {
		device gpu.Device
		want   health.Reading
	}{
		"hog":    {second, health.Reading{MemoryUsed: new(uint64(30 << 30)), BusyPercent: new(20), UncorrectableECC: new(uint64(3)), Source: "nvml"}},
		"mig":    {instance, health.Reading{MemoryUsed: new(uint64(4 << 20)), UncorrectableECC: new(uint64(0)), Source: "nvml"}},
		"lost":   {second, health.Reading{Lost: true, Source: "nvml"}},
		"denied": {second, health.Reading{}},
	} {
		t.Run(words, func(t *testing.T) {
			host := gpu.Host{Libraries: gpu.Libraries{NVML: buildLibrary(t, harness.Dir(t), "nvml.so", "nvml.c", `-DWORDS="`+words+`"`)}}
			same(t, "readings", []health.Reading{healthy, test.want}, totals(health.Read(host, []gpu.Device{first, test.device})))
		})
	}
}
