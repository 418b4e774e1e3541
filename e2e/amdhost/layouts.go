package amdhost

import (
	"fmt"
	"testing"

	"gpushard/e2e/harness"
)

// StartMI300X makes a host with two MI300X of 192 GiB, whose ECC counters are ACA's files. GPU n's
// are under drm/renderD(128+n)/device/ras.
func StartMI300X(t testing.TB) *Host {
	t.Helper()
	var cards []card
	files := map[string]string{}
	for i, bus := range []uint64{0x85, 0x05} {
		cards = append(cards, card{
			targetVersion: 90402, deviceID: 0x74a1, cus: 304, vram: 192 << 30,
			location: bus << 8, uniqueID: 0x5e71_a100_0000_0000 | bus, hive: 0x41fe_0000_0000_0001,
		})
		folder := fmt.Sprintf("drm/renderD%d/device/", 128+i)
		files[folder+"mem_info_vram_total"], files[folder+"mem_info_vram_used"] = fmt.Sprintln(192<<30), fmt.Sprintln(280<<20)
		files[folder+"mem_info_gtt_used"], files[folder+"gpu_busy_percent"] = fmt.Sprintln(20<<20), "0\n"
		for _, block := range []string{"umc", "gfx", "sdma", "mmhub", "xgmi_wafl"} {
			files[folder+"ras/aca_"+block] = "ue: 0\nce: 0\nde: 0\n"
		}
	}
	host := Start(t, build(cards))
	host.WriteSys(t, files)
	return host
}

// StartStrixHalo makes a host with an APU that has 512 MiB of VRAM and may use 96 GiB of the host's
// memory, of which 20 GiB is in use.
func StartStrixHalo(t testing.TB) *Host {
	t.Helper()
	host := Start(t, build([]card{{targetVersion: 110501, deviceID: 0x1586, cus: 40, vram: 96 << 30, location: 0xc3 << 8}}))
	const folder = "drm/renderD128/device/"
	host.WriteSys(t, map[string]string{
		folder + "mem_info_vram_total": fmt.Sprintln(512 << 20), folder + "mem_info_vram_used": "0\n",
		folder + "mem_info_gtt_total": fmt.Sprintln(96 << 30), folder + "mem_info_gtt_used": fmt.Sprintln(20 << 30),
	})
	return host
}

// InstallTheRock gives the host an /opt that holds only ROCm, laid out as TheRock packages it.
func (h *Host) InstallTheRock(t testing.TB, version string) {
	t.Helper()
	h.Run(t, "", harness.Env(t), "sh", "-ec", `mount -t tmpfs none /opt; mkdir -p "/opt/rocm/core-$0/.info" "/opt/rocm/core-$0/lib"
		cd /opt/rocm; ln -s "core-$0" core; ln -s "core-$0/lib" lib; echo "$0" > core/.info/version`, version).Want(t, 0)
}
