package coverage_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/engine/coverage"
	"gpushard/internal/result"
)

func TestWants(t *testing.T) {
	for want, reasons := range map[result.Resource][]string{
		result.Devices: {
			"Test requires at least 2 devices (1 available)", "Requires >=8 devices.", "Test requires 8 global devices.",
			"needs two or more GPUs", "Not enough devices (1)", "too few devices for test", "Need more devices",
			"Need an even number of devices", "expected devices greater than 2", "This test won't raise with 1 device.",
			"only one GPU detected", "multi-GPU not supported", "requires multiple CUDA devices", "needs 2+ GPUs",
			"condition: torch.cuda.device_count() < 2", "len(jax.devices()) < 4", "world_size must be 4", "needs 8 MI300X GPUs",
			"Skipping because devices < 2", "requires more than one GPU", "num_gpus=1", "needs 4x gfx942 cards", "No peer access",
			"Need at least 2 CUDA-capable devices", "requires 2 Hopper GPUs", "Need at least 4 NVLink connected GPUs", "needs dual GPUs",
			"Test requires at least 2 TPU or GPU devices", "GPUs found: 1, need 2", "Test requires a 2x2 mesh",
		},
		result.Memory: {
			"Insufficient cuda:0 memory", "Not enough GPU memory", "CUDA out of memory", "skipped due to OOM",
			"needs 40GB", "requires 20 GiB of VRAM", "hipErrorOutOfMemory: out of memory", "device memory is too small",
		},
		"": {
			"", "Only works on GPU with capability >= sm90", "Not supported on ROCm", "Test requires GPU or TPU",
			"Test runs only on TPU with at least 2 devices", "Shared memory size limit exceeded", "needs a gfx942 GPU",
			"pinned_host memory kind not supported", "requires at least 2 processes", "fp8 is not supported on this device",
			"needs a compute capability 8.9 device", "needs CUDA 12 on NVIDIA GPUs",
		},
	} {
		for _, reason := range reasons {
			if got := coverage.Wants(reason); got != want {
				t.Errorf("Wants(%q) = %q, want %q", reason, got, want)
			}
		}
	}
}

func TestFind(t *testing.T) {
	devices := func(name, reason string) []result.Shortfall {
		return []result.Shortfall{{Case: name, Reason: reason, Of: result.Devices}}
	}
	noise := strings.Repeat("a line that needs 2 GPUs and is nothing of the kind\n", 2000)
	for name, test := range map[string]struct {
		xml, output string
		want        []result.Shortfall
	}{
		"googletest's output": {
			output: noise + "[ RUN      ] A.B\na.cc:3: Skipped\nneeds 2 GPUs\n[  SKIPPED ] A.B (0 ms)\n" + noise, want: devices("", "needs 2 GPUs"),
		},
		"a reason of several lines": {
			output: "a.cc:3: Skipped\nCannot run AllReduce:\nneeds 2 GPUs\n[  SKIPPED ] A.B (0 ms)\n" + noise, want: devices("", "needs 2 GPUs"),
		},
		"a reason that starts a new line": {output: "a.cc:3: Skipped\n\nneeds 2 GPUs\n", want: devices("", "needs 2 GPUs")},
		"Catch2's output": {
			output: "a.cc:3: SKIPPED:\nexplicitly with message:\n  needs 2 GPUs\n\n" + noise, want: devices("", "needs 2 GPUs"),
		},
		"absltest's output":    {output: "[  SKIPPED ] A.test_b - needs 2 GPUs\n", want: devices("", "needs 2 GPUs")},
		"a script's last line": {output: "SKIP: needs 2 GPUs", want: devices("", "SKIP: needs 2 GPUs")},
		"names are no reasons": {
			output: "[ RUN      ] Multi_Gpu.Skips\na.cc:3: Skipped\nno fp8\n[  SKIPPED ] Multi_Gpu.Skips (0 ms)\n" +
				"multi_gpu_test.py::test_a SKIPPED (no fp8)\n",
		},
		"XML names the case, and a reason counts once": {
			xml: `<testsuite><testcase classname="A" name="b"><skipped message="a.cc:3&#10;needs 2 GPUs"/></testcase>
				<testcase classname="A" name="c"><skipped>needs 2 GPUs</skipped></testcase>
				<testcase classname="A" name="d"><skipped message="multi_gpu_test.cc:9&#10;no fp8"/></testcase></testsuite>`,
			output: "SKIP: needs 2 GPUs\n", want: devices("A.b", "needs 2 GPUs"),
		},
		"XML with no reason": {
			xml:    `<testsuite><testcase classname="A" name="b" result="skipped"/></testsuite>`,
			output: "a.cc:3: Skipped\nneeds 2 GPUs\n", want: devices("", "needs 2 GPUs"),
		},
	} {
		for _, size := range []int{1, 7, 1 << 20} {
			var scanner coverage.Scanner
			for piece := range slices.Chunk([]byte(test.output), size) {
				_, _ = scanner.Write(piece)
			}
			if diff := cmp.Diff(test.want, coverage.Find(result.Attempt{FrameworkXML: []byte(test.xml)}, &scanner)); diff != "" {
				t.Errorf("%s, written %d bytes at a time:\n%s", name, size, diff)
			}
		}
	}
}
