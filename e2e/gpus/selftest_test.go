package gpus_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/host/checkup"
	"gpushard/internal/host/lease"
)

// startWithHIP returns an MI300X host whose ROCm has the stand-in runtime.
func startWithHIP(t *testing.T) (*amdhost.Host, environ.Env) {
	host, rocm := amdhost.StartMI300X(t), harness.Dir(t)
	hideNVIDIADriver(t, host)
	harness.WriteFiles(t, rocm, map[string]string{"core/.info/version": "10.0.0\n", "core/lib/.keep": ""})
	buildLibrary(t, rocm, "core/lib/libamdhip64.so.7", "runtime.c")
	return host, with(harness.Env(t), "ROCM_PATH="+rocm)
}

func TestSelfTestOnAMD(t *testing.T) {
	t.Parallel()
	host, env := startWithHIP(t)
	selfTest := func(env environ.Env, flags ...string) harness.Result {
		return host.Run(t, "", env, append([]string{"gpushard", "doctor", "--self-test"}, flags...)...)
	}
	sound := selfTest(env).Want(t, 0, "GPU 0: a pinned process saw only it", "GPU 1: a pinned process saw only it", "libamdhip64.so.7")
	// The simulated host has no fdinfo.
	same(t, "warnings", 2, strings.Count(sound.Stdout, "a process's memory cannot be measured"))
	sound.Want(t, 0, "0 errors, 2 warnings")

	for words, want := range map[string]string{
		"unmasked": "a process pinned to GPU 0 sees 2 GPUs",
		"swapped":  "pinned to GPU 0 (0000:85:00.0) got another GPU (0000:05:00.0)",
		"corrupt":  "GPU 0 failed: the data that was read back is not what was written",
		"full":     "GPU 0 failed: hipMalloc failed with hipErrorOutOfMemory",
		"abort":    "GPU 0 failed: the runtime ended the process",
	} {
		selfTest(with(env, "FAKE_RUNTIME="+words), "--gpus=0").Want(t, 1, want)
	}
	// The stand-in left its last figure in the file, so the reading does not rise this time.
	selfTest(with(env, "FAKE_RUNTIME=small"), "--gpus=0").Want(t, 0, "reads 192 GiB of memory and the runtime 24 GiB", "408 MiB before and 408 MiB after")
	selfTest(env.Without("ROCM_PATH"), "--gpus=0").Want(t, 1, "no runtime loads", "set ROCM_PATH")
	selfTest(env, "--simulate=1xgfx942").Want(t, 1, "no real GPU")
	host.Run(t, "", env, "gpushard", "run", "--gpus=1", "--exclusive", "--", "gpushard", "doctor", "--self-test").Want(t, 0, "GPU 1: a pinned process")

	held, err := lease.Dir{Path: env.Get("GPUSHARD_LEASE_DIR")}.Acquire(t.Context(), lease.Request{Count: 1, Slots: 8}, []lease.GPU{{ID: "amd-0000:85:00.0"}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer held.Release()
	selfTest(with(env, "GPUSHARD_WAIT=0.1s"), "--gpus=0").Want(t, 1, "GPU 0 was not tested: it was not free")
}

func TestSelfTestOnNVIDIA(t *testing.T) {
	t.Parallel()
	host := startNVIDIA(t, amdhost.Topology{})
	dir := host.env.Get("LD_LIBRARY_PATH")
	buildLibrary(t, dir, "libcuda.so.1", "runtime.c")
	env, bundle := with(host.env, "FAKE_NVML_PROCESSES="+dir+"/processes", "CUDA_VISIBLE_DEVICES=GPU-bbbbbbbb"), dir+"/bundle.json"
	output := host.Run(t, "", env, "gpushard", "doctor", "--self-test", "--json", "--bundle", bundle).Want(t, 0, "saw only it").Stdout
	same(t, "the child's memory", 128<<20, *decode[checkup.Report](t, output).SelfTests[0].Usage.PeakGPUMemory)
	wantNone(t, harness.ReadFile(t, bundle), "aaaaaaaa", "bbbbbbbb", dir)
	host.Run(t, "", with(env, "FAKE_RUNTIME=swapped"), "gpushard", "doctor", "--self-test").Want(t, 1, "got another GPU")
}

func wantNone(t *testing.T, text string, private ...string) {
	t.Helper()
	for _, word := range private {
		if strings.Contains(strings.ToLower(text), strings.ToLower(word)) {
			t.Errorf("the bundle holds %q:\n%s", word, text)
		}
	}
}

func TestABundleHoldsNothingPrivate(t *testing.T) {
	t.Parallel()
	host, env := startWithHIP(t)
	path := filepath.Join(harness.Dir(t), "bundle.json")
	env = with(env, "ROCR_VISIBLE_DEVICES=GPU-5E71A10000000085,hunter2", "API_TOKEN=hunter2", "FAKE_RUNTIME=abort")
	host.Run(t, "", env, "gpushard", "quarantine", "add", "1", "--reason=ask someone").Want(t, 0)
	host.Run(t, "", env, "unshare", "--uts", "sh", "-c", `hostname node-x17 && exec gpushard doctor --self-test --bundle "$0"`, path).Want(t, 1, "wrote "+path)
	wantNone(t, harness.ReadFile(t, path), "node-x17", "hunter2", "someone", env.Get("ROCM_PATH"), env.Get("GPUSHARD_LEASE_DIR"),
		"5e71a1", fmt.Sprint(0x5e71_a100_0000_0085), fmt.Sprint(0x41fe_0000_0000_0001))
	host.Run(t, "", env, "gpushard", "doctor", "--bundle", path+"/file").Want(t, 2, "cannot write the bundle")
}

// replay checks that gpushard makes of a replayed host what it made of the user's.
func replay(t *testing.T, path string) {
	t.Helper()
	host, env, bundle := amdhost.Replay(t, path)
	hideNVIDIADriver(t, host)
	listing := list(t, host, env)
	same(t, "GPUs", bundle.Listing.GPUs, listing.GPUs)
	same(t, "class", bundle.Listing.Class, listing.Class)
	same(t, "faults", len(bundle.Listing.Faults), len(listing.Faults))
	same(t, "readings", bundle.Readings, decode[checkup.Report](t, host.Run(t, "", env, "gpushard", "doctor", "--json").Stdout).Readings)
	if len(bundle.Topology) > 0 {
		same(t, "what HIP sees", poolAddresses(listing), amdhost.Seen(host.Run(t, "", env, amdhost.Visible(t)).Stdout))
	}
}

func TestABundleFromNVIDIAReplays(t *testing.T) {
	t.Parallel()
	host := startNVIDIA(t, amdhost.Topology{})
	for words, mask := range map[string]string{"hog": secondUUID, "mixed": "GPU-aaaaaaaa", "mig": "MIG-dddddddd", "lost": "0", "jetson": "0"} {
		t.Run(words, func(t *testing.T) {
			dir := harness.Dir(t)
			host.Run(t, dir, host.as(t, words, "CUDA_VISIBLE_DEVICES="+mask), "gpushard", "doctor", "--bundle", "bundle.json")
			replay(t, dir+"/bundle.json")
		})
	}
}

func TestABundleReplays(t *testing.T) {
	for name, start := range map[string]func(*testing.T) (*amdhost.Host, []string){
		"MI300X": func(t *testing.T) (*amdhost.Host, []string) {
			host := amdhost.StartMI300X(t)
			host.WriteSys(t, map[string]string{"drm/renderD129/device/ras/aca_umc": "ue: 3\nce: 1\nde: 0\n"})
			return host, []string{"ROCR_VISIBLE_DEVICES=GPU-5e71a10000000005", "HSA_OVERRIDE_GFX_VERSION=9.4.2"}
		},
		"partitions in a container": func(t *testing.T) (*amdhost.Host, []string) {
			host := amdhost.Start(t, amdhost.Partitioned())
			host.RemoveDevice(t, "/dev/dri/renderD129")
			host.WriteSys(t, map[string]string{"kfd/kfd/proc/77/vram_1005": "4096\n"})
			return host, []string{"HIP_VISIBLE_DEVICES=1,2,5"}
		},
		"MI210": func(t *testing.T) (*amdhost.Host, []string) {
			return amdhost.Start(t, amdhost.Captured(t, "mi210-8gpu-2hives")), []string{"CUDA_VISIBLE_DEVICES=4,5"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host, masks := start(t)
			hideNVIDIADriver(t, host)
			rocm := harness.Dir(t)
			harness.WriteFiles(t, rocm, map[string]string{".info/version": "7.2.0\n"})
			host.Run(t, rocm, with(harness.Env(t), append(masks, "ROCM_PATH="+rocm)...), "gpushard", "doctor", "--bundle", "bundle.json").Want(t, 0)
			replay(t, rocm+"/bundle.json")
		})
	}
}

func TestTodaysLayouts(t *testing.T) {
	t.Parallel()
	host, env := amdhost.StartMI300X(t), harness.Env(t)
	hideNVIDIADriver(t, host)
	host.Run(t, "", with(env, "ROCM_PATH=/missing"), "gpushard", "gpus").Want(t, 0, "its version is not in the tests' cache key")
	host.InstallTheRock(t, "10.0.0")
	same(t, "ROCm", "10.0.0", list(t, host, env).Class.ROCm)
	host.Run(t, "", env, "gpushard", "run", "--gpus=0", "--", "sh", "-c",
		"echo 'ue: 1' > /sys/class/drm/renderD128/device/ras/aca_umc; exit 1").Want(t, 1, "quarantined GPU 0", "rose from 0 to 1")

	amdhost.StartStrixHalo(t).Run(t, "", env, "gpushard", "status").Want(t, 0, "20 GiB of 96 GiB")
}
