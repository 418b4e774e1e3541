package gpus_test

import (
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
	"gpushard/internal/host/gpu"
)

func TestMasksAgreeWithHIP(t *testing.T) {
	const rocr, hip, cuda = "ROCR_VISIBLE_DEVICES=", "HIP_VISIBLE_DEVICES=", "CUDA_VISIBLE_DEVICES="
	cases := [][]string{
		{},
		{cuda + "5,6"},
		{"GPU_DEVICE_ORDINAL=1"},
		{hip + "1", cuda + "2"},
		{hip, cuda + "2"},
		{rocr + "6,4,2", hip + "2,0"},
		{rocr + "1", cuda + "2"},
		{rocr + "1,0", hip + "1,0"},
	}
	for _, mask := range []string{
		"", "-1", "all", "2,0", "0,9,1", "0,0,1", "1, 2", "1,", "0,,1", "3,+1,0x2", "3,07,010", "0b1", "3x",
		"GPU-ab31,4", "GPU-AB31", "1,GPU-ab,2", "GPU-ab3100000000c0de0",
	} {
		cases = append(cases, []string{rocr + mask}, []string{hip + mask})
	}
	agree(t, amdhost.TwoHives(), cases)
	agree(t, amdhost.Partitioned(), [][]string{{rocr + "5,11"}, {rocr + "GPU-0c01"}, {hip + "GPU-0c01"}, {rocr + "6,7", hip + "GPU-0c01"}})
}

func agree(t *testing.T, topology amdhost.Topology, cases [][]string) {
	base, host, visible := harness.Env(t), amdhost.Start(t, topology), amdhost.Visible(t)
	for _, masks := range cases {
		t.Run(strings.Join(masks, " "), func(t *testing.T) {
			t.Parallel()
			env := with(base, masks...)
			// A mask that stops the runtime shows no GPU, so exit codes do not matter here.
			want := slices.Sorted(slices.Values(amdhost.Seen(host.Run(t, "", env, visible).Stdout)))
			listing := decode[gpu.Listing](t, host.Run(t, "", env, "gpushard", "gpus", "--json").Stdout)
			same(t, "pool", want, slices.Sorted(slices.Values(poolAddresses(listing))))
		})
	}
}

// pinned returns what HIP sees under a lease on the whole of a --gpus list.
func pinned(t *testing.T, host *amdhost.Host, gpus string, masks ...string) []string {
	t.Helper()
	argv := []string{"gpushard", "run", "--gpus", gpus, "--count", "all", "--", amdhost.Visible(t)}
	return amdhost.Seen(host.Run(t, "", with(harness.Env(t), masks...), argv...).Want(t, 0).Stdout)
}

func TestHIPSeesExactlyItsLease(t *testing.T) {
	withoutUUIDs := amdhost.TwoHives()
	for node := 2; node < 10; node++ {
		withoutUUIDs.Set(node, "unique_id", 0)
	}
	for name, topology := range map[string]func(*testing.T) amdhost.Topology{
		"two hives":   func(*testing.T) amdhost.Topology { return amdhost.TwoHives() },
		"partitioned": func(*testing.T) amdhost.Topology { return amdhost.Partitioned() },
		"no UUIDs":    func(*testing.T) amdhost.Topology { return withoutUUIDs },
		"MI210":       func(t *testing.T) amdhost.Topology { return amdhost.Captured(t, "mi210-8gpu-2hives") },
		"MI308X":      func(t *testing.T) amdhost.Topology { return amdhost.Captured(t, "mi308x-cpx-32") },
	} {
		t.Run(name, func(t *testing.T) {
			host := amdhost.Start(t, topology(t))
			same(t, "one", host.PCI[2:3], pinned(t, host, "2"))
			same(t, "several", host.PCI[5:8], pinned(t, host, "5-7"))
			same(t, "by address", host.PCI[3:4], pinned(t, host, host.PCI[3]))
			same(t, "under masks", host.PCI[6:7], pinned(t, host, "all", "ROCR_VISIBLE_DEVICES=1,6", "HIP_VISIBLE_DEVICES=1"))
			same(t, "under Slurm", host.PCI[2:4], pinned(t, host, "all", "ROCR_VISIBLE_DEVICES=2,3", "CUDA_VISIBLE_DEVICES=2,3"))
			host.Run(t, "", harness.Env(t), "gpushard", "run", "--count", "0", "--", amdhost.Visible(t)).Want(t, 0, "none")
		})
	}
}

func TestContainerWithSomeGPUs(t *testing.T) {
	env, host := harness.Env(t), amdhost.Start(t, amdhost.Partitioned())
	before := list(t, host, env)
	for _, minor := range []string{"128", "129", "133"} {
		host.RemoveDevice(t, "/dev/dri/renderD"+minor)
	}
	after := list(t, host, env)
	same(t, "pool", amdhost.Seen(host.Run(t, "", env, amdhost.Visible(t)).Want(t, 0).Stdout), poolAddresses(after))
	same(t, "count", 9, after.Count)
	same(t, "ID, which other containers must agree on", before.GPUs[6].ID, after.GPUs[3].ID)
	same(t, "pinned by the container's index", host.PCI[6:7], pinned(t, host, "3"))
}
