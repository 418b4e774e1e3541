package gpus_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/host/gpu"
)

const (
	firstUUID  = "GPU-aaaaaaaa-0000-0000-0000-000000000001"
	secondUUID = "GPU-bbbbbbbb-0000-0000-0000-000000000002"
)

// nvidiaHost has the stand-in NVML on its library path, and a /dev and /dev/shm of its own.
type nvidiaHost struct {
	*amdhost.Host
	env environ.Env
	log string
}

func startNVIDIA(t *testing.T, topology amdhost.Topology, flags ...string) nvidiaHost {
	t.Helper()
	dir := harness.Dir(t)
	buildLibrary(t, dir, "libnvidia-ml.so.1", "nvml.c", flags...)
	harness.WriteFiles(t, dir, map[string]string{"log": ""})
	host := nvidiaHost{Host: amdhost.Start(t, topology), log: filepath.Join(dir, "log")}
	host.env = with(harness.Env(t), "LD_LIBRARY_PATH="+dir, "FAKE_NVML_LOG="+host.log)
	hideNVIDIADriver(t, host.Host)
	host.shell(t, "touch /dev/nvidiactl /dev/nvidia0 /dev/nvidia1")
	return host
}

func (h nvidiaHost) shell(t *testing.T, script string) {
	t.Helper()
	h.Run(t, "", os.Environ(), "sh", "-ec", script).Want(t, 0)
}

// as returns an environment in which NVML behaves as the words say, and forgets its earlier answers.
func (h nvidiaHost) as(t *testing.T, words string, entries ...string) environ.Env {
	t.Helper()
	h.shell(t, "rm -f /dev/shm/gpushard-nvml-*")
	return with(h.env, append(entries, "FAKE_NVML="+words)...)
}

func (h nvidiaHost) starts(t *testing.T) int {
	return strings.Count(harness.ReadFile(t, h.log), "\n")
}

func summarize(listing gpu.Listing) (lines []string) {
	for _, g := range listing.GPUs {
		lines = append(lines, fmt.Sprintf("%d %.12s %s %s %d CUs %d GiB %t", g.Index, g.ID, g.PCI, g.Arch, g.CUs, *g.VRAM>>30, g.InPool))
	}
	return lines
}

func TestNVIDIADiscovery(t *testing.T) {
	host := startNVIDIA(t, amdhost.Topology{})
	const first = "0 GPU-aaaaaaaa 0000:9a:00.0 sm_90 132 CUs 80 GiB true"
	for words, want := range map[string][]string{
		"":       {first, "1 GPU-bbbbbbbb 0001:0b:00.0 sm_90 132 CUs 80 GiB true"},
		"mixed":  {first, "1 GPU-bbbbbbbb 0001:0b:00.0 sm_80 108 CUs 80 GiB false"},
		"mig":    {first, "1 MIG-cccccccc 0001:0b:00.0 sm_90 60 CUs 40 GiB true", "2 MIG-dddddddd 0001:0b:00.0 sm_90 32 CUs 20 GiB true"},
		"lost":   {first},
		"denied": {first},
	} {
		listing := list(t, host.Host, host.as(t, words))
		same(t, "GPUs with "+words, want, summarize(listing))
		same(t, "versions", gpu.Versions{NVIDIADriver: "580.65.06", CUDA: "12.8"}, listing.Versions)
	}
	host.Run(t, "", host.as(t, "lost"), "gpushard", "gpus").Want(t, 0, "fallen off the bus")
	host.Run(t, "", host.as(t, "alldenied"), "gpushard", "gpus").Want(t, 1, "no permission to open 2 NVIDIA GPUs")
	host.Run(t, "", host.as(t, "mismatch"), "gpushard", "gpus").Want(t, 1, "different versions", "reboot")
	host.Run(t, "", host.as(t, "", "GPUSHARD_NVML_LIBRARY=/missing.so"), "gpushard", "gpus").Want(t, 1, "cannot load NVML", "install the driver's utilities")
	host.Run(t, "", host.as(t, "mixed", "CUDA_VISIBLE_DEVICES=0"), "gpushard", "gpus").Want(t, 1, "ambiguous", "CUDA_DEVICE_ORDER=PCI_BUS_ID")
}

func TestOldNVML(t *testing.T) {
	host := startNVIDIA(t, amdhost.Topology{}, "-DOLD")
	same(t, "GPU", "0 GPU-aaaaaaaa 0000:9a:00.0 sm_90 0 CUs 80 GiB true", summarize(list(t, host.Host, host.env))[0])
}

func TestNVMLStartsOnlyWhenItMust(t *testing.T) {
	host := startNVIDIA(t, amdhost.TwoHives())
	fresh := list(t, host.Host, host.env)
	same(t, "cached listing", fresh, list(t, host.Host, host.env))
	same(t, "starts after two listings", 1, host.starts(t))

	// The first test on a GPU starts it once more, to learn the ECC count.
	for range 3 {
		host.Run(t, "", host.env, "gpushard", "run", "--gpus", firstUUID, "--", "true").Want(t, 0)
	}
	same(t, "starts after three tests", 2, host.starts(t))

	host.shell(t, "rm /dev/nvidia1")
	list(t, host.Host, host.env)
	same(t, "starts after the devices changed", 3, host.starts(t))

	host.shell(t, "rm /dev/nvidia* /dev/shm/gpushard-nvml-*")
	loaded := host.Run(t, "", with(host.env, "LD_DEBUG=files"), "gpushard", "gpus").Want(t, 0, "libc.so.6", "Pool: 8 of 8")
	if strings.Contains(loaded.Stderr, "libnvidia-ml") {
		t.Error("NVML was loaded on a host without its driver")
	}
}

func TestNVIDIAPinning(t *testing.T) {
	host := startNVIDIA(t, amdhost.TwoHives())
	masks := func(env environ.Env, flags ...string) string {
		script := `echo "${CUDA_VISIBLE_DEVICES-unset}|${CUDA_DEVICE_ORDER-unset}|${ROCR_VISIBLE_DEVICES-unset}|${HIP_VISIBLE_DEVICES-unset}"`
		argv := append(append([]string{"gpushard", "run"}, flags...), "--", "sh", "-c", script)
		return strings.TrimSpace(host.Run(t, "", env, argv...).Want(t, 0).Stdout)
	}
	same(t, "by UUID", secondUUID+"|unset||unset", masks(host.env, "--arch", "sm_90", "--gpus", "1"))
	same(t, "by index", "1|PCI_BUS_ID||unset", masks(with(host.env, "GPUSHARD_CUDA_MASK=index"), "--gpus", secondUUID))
	same(t, "an AMD test", "|unset|GPU-ab3100000000c0de|0", masks(host.env, "--gpus", "1", "--arch", "gfx90a"))
	same(t, "MIG has no index", "MIG-dddddddd-0000-0000-0000-000000000004|unset||unset",
		masks(host.as(t, "mig", "GPUSHARD_CUDA_MASK=index"), "--gpus", "MIG-dddd"))
}

func TestJetson(t *testing.T) {
	host := startNVIDIA(t, amdhost.Topology{})
	env := host.as(t, "jetson")
	same(t, "GPUs", []string{"0 GPU-bbbbbbbb  sm_90 132 CUs 80 GiB true"}, summarize(list(t, host.Host, env)))
	host.Run(t, "", env, "gpushard", "run", "--", "sh", "-c", `test "$CUDA_VISIBLE_DEVICES" = 0`).Want(t, 0)
	same(t, "source of readings", "nvml", examine(t, host.Host, "", env, 0).Readings[0].Source)
}

func TestWSL(t *testing.T) {
	host := startNVIDIA(t, amdhost.Topology{})
	host.shell(t, "rm /dev/nvidia*; touch /dev/dxg")
	host.Run(t, "", host.env, "gpushard", "gpus").Want(t, 0, "Pool: 2 of 2")
	host.Run(t, "", host.as(t, "mismatch"), "gpushard", "gpus").Want(t, 1, "different versions")
	if _, err := os.Stat("/dev/nvidiactl"); err == nil {
		t.Skip("this machine has a real NVML")
	}
	host.Run(t, "", host.as(t, "").Without("LD_LIBRARY_PATH"), "gpushard", "gpus").Want(t, 1, "this is WSL", "AMD GPU")
}
