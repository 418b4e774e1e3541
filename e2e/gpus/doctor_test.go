package gpus_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/host/checkup"
	"gpushard/internal/host/lease"
)

// examine runs doctor and wants its findings, each given as "severity kind: start of the message".
func examine(t *testing.T, host *amdhost.Host, dir string, env environ.Env, code int, want ...string) checkup.Report {
	t.Helper()
	output := host.Run(t, dir, env, "gpushard", "doctor", "--json").Want(t, code).Stdout
	report := decode[checkup.Report](t, output)
	if len(report.Findings) != len(want) {
		t.Fatalf("want findings %q, got:\n%s", want, output)
	}
	for i, finding := range report.Findings {
		got := string(finding.Severity) + " " + string(finding.Kind) + ": " + finding.Message
		if !strings.HasPrefix(got, want[i]) || finding.Fix == "" {
			t.Errorf("got %q with fix %q, want %q and a fix", got, finding.Fix, want[i])
		}
	}
	return report
}

func soundHost(t *testing.T) (*amdhost.Host, environ.Env) {
	host, rocm := amdhost.Start(t, amdhost.TwoHives()), harness.Dir(t)
	hideNVIDIADriver(t, host)
	harness.WriteFiles(t, rocm, map[string]string{".info/version": "6.3.3-74\n"})
	return host, with(harness.Env(t), "ROCM_PATH="+rocm)
}

func TestDoctorOnASoundHost(t *testing.T) {
	host, env := soundHost(t)
	examine(t, host, "", env, 0)
	host.Run(t, "", env, "gpushard", "doctor").Want(t, 0, "8 GPUs found", "ROCm 6.3.3-74", "readings come from sysfs", "0 errors, 0 warnings")

	library := buildLibrary(t, harness.Dir(t), "smi.so", "amdsmi.c", "-DMAJOR=28")
	host.Run(t, "", with(env, "GPUSHARD_AMDSMI_LIBRARY="+library), "gpushard", "doctor").Want(t, 0, "AMD SMI 28 is outside 24 to 27")
}

func TestDoctorShowsEveryFaultAtOnce(t *testing.T) {
	host, env := soundHost(t)
	dir := harness.Dir(t)
	harness.WriteFiles(t, dir, map[string]string{"gpushard.toml": "jobs-per-gpus = 2\n", "file": ""})
	host.RemoveDevice(t, "/dev/kfd")
	examine(t, host, dir, with(env, "ROCR_VISIBLE_DEVICES=1", "HIP_VISIBLE_DEVICES=2", "GPUSHARD_LEASE_DIR="+dir+"/file/leases"), 1,
		"error settings: "+dir+"/gpushard.toml:1",
		"error masks: every GPU is hidden",
		"error devices: /dev/kfd is missing",
		"error lease-dir: cannot write")
}

func TestDoctorOnTheEnvironment(t *testing.T) {
	host, env := soundHost(t)
	private := filepath.Join(harness.Dir(t), "private")
	if err := os.Mkdir(private, 0o700); err != nil {
		t.Fatal(err)
	}
	examine(t, host, "", with(env, "GPUSHARD_GPUS=99"), 1, "error pool: cannot use --gpus 99")
	examine(t, host, "", with(env, "HSA_OVERRIDE_GFX_VERSION=gfx90a"), 1, "error masks: HSA_OVERRIDE_GFX_VERSION=gfx90a is malformed")
	examine(t, host, "", with(env, "HSA_CU_MASK=1:0-7", "ROCM_PATH=/missing", "GPUSHARD_LEASE_DIR="+private), 0,
		"warning pool: HSA_CU_MASK", "warning versions: no ROCm", "warning lease-dir: "+private+" has mode")

	empty := amdhost.Start(t, amdhost.Topology{})
	hideNVIDIADriver(t, empty)
	examine(t, empty, "", env, 1, "error devices: no GPU found")
	examine(t, empty, "", with(env, "GPUSHARD_SIMULATE=2xsm_90"), 0, "warning devices: the GPUs are simulated")
}

func TestDoctorOnLeasesAndReadings(t *testing.T) {
	host, env := soundHost(t)
	host.WriteSys(t, map[string]string{
		"drm/renderD129/device/mem_info_vram_used": "8589934592\n",
		"drm/renderD130/device/mem_info_vram_used": "11000000\n",
		"drm/renderD130/device/ras/umc_err_count":  "ue: 2\nce: 9\n",
	})
	const ecc = "warning health: GPU 2 (0000:11:00.0) has had 2 uncorrectable"
	report := examine(t, host, "", env, 0, ecc, "warning unleased-memory: GPU 1 has 8 GiB")
	same(t, "source", "sysfs", report.Readings[1].Source)

	dir, id := lease.Dir{Path: env.Get("GPUSHARD_LEASE_DIR")}, report.Readings[1].ID
	held, err := dir.Acquire(t.Context(), lease.Request{Count: 1, Slots: 1}, []lease.GPU{{ID: id}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer held.Release()
	examine(t, host, "", env, 0, ecc)

	if err := dir.Quarantine(context.Background(), lease.Quarantine{GPU: id, Evidence: "it hung", Until: time.Now().Add(time.Hour)}); err != nil {
		t.Fatal(err)
	}
	examine(t, host, "", env, 0, "warning quarantine: GPU 1 is quarantined", ecc)
	examine(t, host, "", with(env, "ROCR_VISIBLE_DEVICES=1"), 1, "warning quarantine: GPU 1", "error quarantine: every GPU")
}

func TestDoctorOnNVIDIA(t *testing.T) {
	host := startNVIDIA(t, amdhost.Topology{})
	examine(t, host.Host, "", host.env, 0)
	examine(t, host.Host, "", with(host.env, "FAKE_NVML=lost"), 1, "error health: GPU 1 (0001:0b:00.0) is lost")
	examine(t, host.Host, "", host.as(t, "lost"), 1, "error devices: the GPU that nvidia-smi numbers 0 is left out")
	examine(t, host.Host, "", host.as(t, "exclusive hog"), 0,
		"warning devices: GPU 1 is in exclusive compute mode", "warning health: GPU 1", "warning unleased-memory: GPU 1 has 30 GiB")
}
