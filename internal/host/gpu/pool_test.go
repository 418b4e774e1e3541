package gpu

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"gpushard/internal/base/environ"
)

func simulated(t testing.TB, spec string) Host {
	t.Helper()
	host, err := Discover(nil, spec)
	if err != nil {
		t.Fatal(err)
	}
	return host
}

func TestSelectPool(t *testing.T) {
	const amd, nvidia, mixed = "8xgfx90a", "4xsm_90", "2xgfx90a,1xgfx942,2xsm_90"
	for _, test := range []struct{ spec, env, gpus, arch, want, note, err string }{
		{spec: amd, gpus: "6, 1-3,2", want: "1,2,3,6"},
		{spec: amd, gpus: "F000:03:00.0,0000f000:05:00.0,gpu-5107,sim-gfx90a-0", want: "0,3,5,7"},
		{spec: amd, gpus: "99", err: "there is no GPU 99"},
		{spec: amd, gpus: "0-2000000000", err: "there is no GPU 8"},
		{spec: amd, gpus: "3-1", err: "is not an index"},
		{spec: amd, gpus: "1,", err: "is not an index"},
		{spec: amd, gpus: "03:00.0", err: `there is no GPU "03:00.0"`},
		{spec: amd, gpus: "GPU-51", err: "give more of it"},
		{spec: amd, env: "ROCR_VISIBLE_DEVICES=5,2", want: "2,5"},
		{spec: amd, env: "ROCR_VISIBLE_DEVICES=5,2", gpus: "2-3", err: `GPU 3 is hidden by ROCR_VISIBLE_DEVICES="5,2"`},
		{spec: amd, env: "ROCR_VISIBLE_DEVICES=2 GPUSHARD_LEASED_GPUS=2", gpus: "0-3", want: "2"},
		{spec: amd, env: "ROCR_VISIBLE_DEVICES=2 GPUSHARD_LEASED_GPUS=2", gpus: "3", err: "GPU 3 is hidden"},
		{spec: amd, env: "ROCR_VISIBLE_DEVICES= GPUSHARD_LEASED_GPUS=", err: "a test that leased none"},
		{spec: amd, env: "ROCR_VISIBLE_DEVICES=1 HIP_VISIBLE_DEVICES=2", err: "counts from 0"},
		{spec: amd, env: "ROCR_VISIBLE_DEVICES=2,3 CUDA_VISIBLE_DEVICES=2,3", want: "2,3", note: "one choice"},
		{spec: amd, env: "ROCR_VISIBLE_DEVICES=0,,1", err: "extra comma"},
		{spec: amd, env: "HSA_CU_MASK=1:0-7", gpus: "1", want: "1", note: "HSA_CU_MASK"},
		{spec: nvidia, env: "CUDA_VISIBLE_DEVICES=3,1gpu2,9,0", want: "1,3"},
		{spec: nvidia, env: "CUDA_VISIBLE_DEVICES=GPU-5102,0", want: "2"},
		{spec: nvidia, env: "CUDA_VISIBLE_DEVICES=GPU-51", err: "every GPU is hidden"},
		{spec: "1xsm_90", env: "CUDA_VISIBLE_DEVICES=GPU-", err: "every GPU is hidden"},
		{spec: nvidia, env: "CUDA_VISIBLE_DEVICES=0,0", err: "every GPU is hidden"},
		{spec: nvidia, env: "CUDA_VISIBLE_DEVICES=-1", err: "every GPU is hidden"},
		{spec: nvidia, env: "ROCR_VISIBLE_DEVICES= HIP_VISIBLE_DEVICES=", want: "0,1,2,3"},
		{spec: mixed, want: "2", note: "using gfx942 (GPU 2), which has the most compute units, and not sm_90 (GPU 0,1), gfx90a (GPU 0,1)"},
		{spec: mixed, arch: "SM_90", gpus: "1", want: "1"},
		{spec: mixed, arch: "gfx942", gpus: "0", err: "leave out every such GPU"},
		{spec: mixed, arch: "gfx1100", err: "this host has no such GPU"},
		{spec: "1xgfx90a,1xgfx90a:16GiB", want: "0,1", note: "GPUs differ"},
	} {
		t.Run(strings.Join([]string{test.spec, test.env, test.gpus, test.arch}, " "), func(t *testing.T) {
			pool, err := SelectPool(simulated(t, test.spec), strings.Fields(test.env), test.gpus, test.arch)
			wantError(t, err, test.err)
			same(t, "pool", test.want, Indices(pool.Devices))
			if notes := strings.Join(pool.Notes, "\n"); !strings.Contains(notes, test.note) || test.note == "" && notes != "" {
				t.Errorf("got notes %q, want %q", notes, test.note)
			}
		})
	}
}

func TestNoFallbackFromABlockedVendor(t *testing.T) {
	host := simulated(t, "2xgfx942,1xsm_90")
	host.Faults = []Fault{{FaultPermission, AMD, "no permission", "ask"}}
	_, err := SelectPool(host, nil, "", "")
	same(t, "is ErrPermission", true, errors.Is(err, ErrPermission))
	pool, err := SelectPool(host, nil, "", "sm_90")
	wantError(t, err, "")
	same(t, "notes", []string{"no permission; ask"}, pool.Notes)
}

func TestMIGMasks(t *testing.T) {
	host := Host{Devices: []Device{
		{Index: 0, ID: "a", Vendor: NVIDIA, UUID: "MIG-aa", MIGPath: "MIG-GPU-11/1/0"},
		{Index: 1, ID: "b", Vendor: NVIDIA, UUID: "MIG-bb", MIGPath: "MIG-GPU-11/2/0", Partition: 1},
		{Index: 2, ID: "c", Vendor: NVIDIA, UUID: "GPU-22", CardIndex: 1},
	}}
	for mask, want := range map[string]string{"MIG-B,MIG-aa": "1,0", "MIG-GPU-11/2/0": "1", "MIG-aa,GPU-22": "0", "GPU-11": "0", "0": "0", "1": "2", "2": ""} {
		visible, err := host.Visible(environ.Env{cudaMask + "=" + mask})
		wantError(t, err, "")
		same(t, mask, want, Indices(visible))
	}
}

func TestPin(t *testing.T) {
	host := simulated(t, "4xgfx942")
	inherited := environ.Env{"GPU_DEVICE_ORDINAL=3", "HIP_VISIBLE_DEVICES=3", "HSA_OVERRIDE_GFX_VERSION=9.4.2", "GPUSHARD_LEASED_ARCH=old"}
	same(t, "two GPUs", environ.Env{
		"HSA_OVERRIDE_GFX_VERSION=9.4.2", "GPUSHARD_LEASED_GPUS=2,3", "GPUSHARD_LEASED_ARCH=gfx942", "GPUSHARD_LEASED_CUS=304",
		"GPUSHARD_LEASED_CHIPLETS=8", "ROCR_VISIBLE_DEVICES=2,3", "HIP_VISIBLE_DEVICES=0,1", "CUDA_VISIBLE_DEVICES=0,1",
	}, host.Pin(inherited, host.Devices[2:]))
	same(t, "none", environ.Env{
		"HSA_OVERRIDE_GFX_VERSION=9.4.2", "GPUSHARD_LEASED_GPUS=", "ROCR_VISIBLE_DEVICES=", "HIP_VISIBLE_DEVICES=", "CUDA_VISIBLE_DEVICES=",
	}, Host{}.Pin(inherited, nil))
}

func TestAChildSeesExactlyItsPin(t *testing.T) {
	host := simulated(t, "3xgfx942,3xsm_90")
	for _, spec := range []string{host.Simulated, ""} {
		host.Simulated = spec // real hosts are pinned by UUID
		for _, devices := range [][]Device{host.Devices[:1], host.Devices[1:3], host.Devices[3:4], host.Devices[4:]} {
			visible, err := host.Visible(host.Pin(nil, devices))
			wantError(t, err, "")
			same(t, "visible", devices, visible)
		}
	}
}

func TestClass(t *testing.T) {
	class := func(spec, gpus string, edit func(*Host), env ...string) Class {
		host := simulated(t, spec)
		edit(&host)
		pool, err := SelectPool(host, nil, gpus, "")
		wantError(t, err, "")
		return pool.Class(env)
	}
	asIs := func(*Host) {}
	base := class("8xgfx942", "", asIs)
	same(t, "text", "simulated gfx942 (304 CUs, 8 chiplets, 192 GiB)", base.String())
	same(t, "another pool", base, class("4xgfx942", "2", asIs))
	same(t, "retired pages", base, class("2xgfx942", "", func(h *Host) { h.Devices[0].VRAM -= 8 << 20 }))
	seen := map[Class]string{base: "the base"}
	for name, other := range map[string]Class{
		"architecture": class("1xgfx950", "", asIs),
		"VRAM":         class("1xgfx942:256GiB", "", asIs),
		"one odd GPU":  class("2xgfx942", "", func(h *Host) { h.Devices[1].CUs = 80 }),
		"real":         class("1xgfx942", "", func(h *Host) { h.Simulated = "" }),
		"driver":       class("1xgfx942", "", func(h *Host) { h.Versions.AMDDriver = "6.10" }),
		"ROCm":         class("1xgfx942", "", func(h *Host) { h.Versions.ROCm = "7.0" }),
		"override":     class("1xgfx942", "", asIs, "HSA_OVERRIDE_GFX_VERSION=9.4.0"),
		"one override": class("1xgfx942", "", asIs, "HSA_OVERRIDE_GFX_VERSION_2=9.4.0"),
	} {
		if twin, ok := seen[other]; ok {
			t.Errorf("%s has the class of %s", name, twin)
		}
		seen[other] = name
	}
}

func TestSimulate(t *testing.T) {
	devices := simulated(t, "8xgfx90a:512MiB").Devices
	same(t, "hives", "1,1,1,1,2,2,2,2", join(devices, func(d Device) string { return d.Hive }))
	same(t, "NUMA nodes", []int{0, 1}, []int{devices[3].NUMANode, devices[4].NUMANode})
	same(t, "VRAM", 512<<20, devices[0].VRAM)
	for spec, want := range map[string]string{
		"gfx942": "number of GPUs", "0xgfx942": "number of GPUs", "4xgfx942,": "number of GPUs",
		"4": "not an architecture", "4xmi300": "not an architecture", "4xgfx9z2": "not an architecture",
		"1xsm_90:16": "MiB or GiB", "1xsm_90:0GiB": "MiB or GiB",
		"200xgfx942,57xsm_90": "at most 256", "99999999999999999999xgfx942": "at most 256",
	} {
		_, err := Discover(nil, spec)
		wantError(t, err, want)
	}
	_, err := Discover(environ.Env{"GPUSHARD_CUDA_MASK=numbers"}, "1xsm_90")
	wantError(t, err, "use uuid or index")
}

func FuzzSimulate(f *testing.F) {
	for _, seed := range []string{"4xgfx942", "2xgfx90a:16GiB, 1xsm_90,2xgfx90a", "256xsm_120", "x:,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		host, _ := simulateHost(spec)
		seen := map[string]bool{}
		for _, d := range host.Devices {
			if seen[d.ID] || seen[d.UUID] || seen[d.PCI] || !strings.HasPrefix(d.ID, "sim-") || d.VRAM == 0 {
				t.Fatalf("%q gave %+v", spec, d)
			}
			seen[d.ID], seen[d.UUID], seen[d.PCI] = true, true, true
		}
	})
}

func FuzzPoolStaysInsideMasks(f *testing.F) {
	f.Add("2,0", "1", "0", "0-3")
	f.Add("GPU-5101, 0x2", "GPU-51", "GPU-5104,MIG-", "f000:01:00.0")
	f.Add("2,3", "2,3", "+1x", "all")
	host := simulated(f, "4xgfx942,2xsm_90")
	f.Fuzz(func(t *testing.T, rocr, hip, cuda, gpus string) {
		env := environ.Env{rocrMask + "=" + rocr, hipMask + "=" + hip, cudaMask + "=" + cuda}
		pool, err := SelectPool(host, env, gpus, "")
		visible, _ := host.Visible(env)
		if (err == nil) == (len(pool.Devices) == 0) || slices.ContainsFunc(pool.Devices, func(d Device) bool { return !contains(visible, d) }) {
			t.Errorf("pool %s and error %v, with %s visible", Indices(pool.Devices), err, Indices(visible))
		}
	})
}
