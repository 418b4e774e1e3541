package bench

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

// wantVerdicts takes text such as "gemm regression", in any order.
func (p project) wantVerdicts(want ...string) {
	p.Helper()
	var got []string
	for _, b := range p.result().Benchmarks {
		got = append(got, b.Name+" "+string(b.Verdict))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		p.Errorf("the verdicts are %q, want %q", got, want)
	}
}

func TestUnitsAreConvertedOrRefused(t *testing.T) {
	p := newProject(t)
	run := func(before, now string) harness.Result {
		return p.bench("--higher-is-better", "--max-runs=5", "--against=./takes "+before, "./takes", now)
	}
	run("1.82T/s", "926.1G/s").Want(t, 1, "regression: -49.1%", "median 926.1 G/s")
	run("1 GiB/s", "1074MB/s").Want(t, 0, "pass: +0.0%")
	run("9 GB/s", "9 TFLOPS").Want(t, 2, "cannot be compared")
	run("9", "9q").Want(t, 2, "not a known unit")
	run("1.8 TMACs", "926 GMACs").Want(t, 2, "cannot be compared")
}

func TestEachMetricIsGated(t *testing.T) {
	p := newProject(t)
	const prints = `echo gemm $0 us; echo attn $1 GB/s`
	run := func(gemm, attn string) harness.Result {
		return p.bench("--metric=", `--metric=gemm (\S+)`, `--metric=attn (\S+)`, "--against=sh -c '"+prints+"' 10 10", "sh", "-c", prints, gemm, attn)
	}
	run("20", "20").Want(t, 1)
	p.wantVerdicts(`gemm (\S+) regression`, `attn (\S+) pass`)
	run("5", "5").Want(t, 1)
	p.wantVerdicts(`gemm (\S+) pass`, `attn (\S+) regression`)
	p.bench("--against=./takes 1", "sh", "-c", "echo gemm time: 9; echo attn time: 1").Want(t, 0, `different names, such as "gemm time:" and "attn time:"`)
}

func TestANameGroupMakesASuite(t *testing.T) {
	p := newProject(t)
	run := func(output string, args ...string) harness.Result {
		harness.WriteFiles(t, p.dir, map[string]string{"output": output})
		return p.bench(append([]string{"--metric=", `--metric=^(?P<name>\S+) (\S+ us)`, "--baseline=b.json", "--max-runs=5", "--gpus=0"}, append(args, "cat", "output")...)...)
	}
	run("<a> 10 us\nb 10 us\nc 10 us\n", "--update").Want(t, 0, "baseline recorded for 3 benchmarks", "--max-runs was raised to 6")
	run("<a> 12 us\nb 10 us\nd 10 us\n").Want(t, 1, "4 benchmarks: 1 regression, 1 error, 1 pass, 1 new", "vanished")
	p.wantVerdicts("<a> regression", "b pass", "c error", "d new")
	p.wantIn("reports/shard-0.xml", `tests="4" failures="1" errors="1"`, `<skipped type="new"`, `name="&lt;a`)
	p.wantIn("reports/bench.html", "<td>&lt;a&gt;", `<circle cx="100%"`, `<circle cx="50%"`)
	p.wantIn("reports/bench.md", "|   :")
	run("<a> 10 us\nb 10 us\n").Want(t, 1, "vanished")
	run("<a> 10 us\nb 10 us\n", "--update").Want(t, 0, `no longer reports, such as "c"`)
	run("<a> 10 us\nb 10 us\nd 1 us\n").Want(t, 0)
	run("nothing\n").Want(t, 2, "no line")
}

func TestAnUnreadableReferenceIsNoNewBenchmark(t *testing.T) {
	p := newProject(t)
	p.bench("--metric=", `--metric=^(?P<name>\S+) (\S+)`, "--against=echo a 1us; echo b 3q; echo c FAILED", "printf", `a 1us\nb 30us\nc 1us\n`).Want(t, 1, "not a known unit")
	p.wantVerdicts("a pass", "b error", "c new")
}

func TestGoogleBenchmark(t *testing.T) {
	p := newProject(t)
	source := filepath.Join(harness.Root(t), "e2e/bench/testdata/kernels.cc")
	if built := harness.Run(t, p.dir, p.env, harness.Tool(t, "g++"), source, "-o", "kernels", "-lbenchmark"); strings.Contains(built.Stderr, "benchmark.h: No such file") {
		harness.Missing(t, "libbenchmark-dev")
	} else {
		built.Want(t, 0)
	}
	run := func(now string, args ...string) harness.Result {
		return p.bench(append([]string{"--metric=", "--format=google-benchmark", "--warmup=0", "--max-runs=6"}, append(args, "sh", "-c", now)...)...)
	}
	const before, gemm, attn, conv = "--against=gemm=500 attn=900 ./kernels", "gemm/iterations:2/manual_time", "attn/iterations:2/manual_time", "conv/iterations:2/manual_time"
	run("gemm=500 attn=1000 ./kernels --benchmark_repetitions=2", before).Want(t, 1, "900 us", "+11.1%")
	p.wantVerdicts(gemm+" pass", attn+" regression")
	run("gemm=500 ./kernels; attn=900 ./kernels --benchmark_repetitions=3 --benchmark_report_aggregates_only", before).Want(t, 0)
	run("gemm=-1 conv=5 ./kernels", before).Want(t, 1, "out of memory", "vanished")
	p.wantVerdicts(gemm+" error", attn+" error", conv+" new")

	// One error counts, in a warm-up or after the benchmark has passed. attn's two modes keep the series going.
	for _, failing := range []string{"1", "13"} {
		harness.WriteFiles(t, p.dir, map[string]string{"runs": ""})
		run(`echo >>runs; n=$(wc -l <runs); gemm=$((n == `+failing+` ? -1 : 500)) attn=$((n % 2 ? 100 : 9000)) ./kernels`,
			before, "--warmup=1", "--max-runs=15").Want(t, 1, "out of memory")
		p.wantVerdicts(gemm+" error", attn+" too_noisy")
	}

	rates := []string{"--metric=bytes_per_second", "--name=kernels", "--baseline=b.json"}
	run("gemm=500 attn=900 ./kernels --benchmark_out=saved.json >/dev/null; cat saved.json", append(rates, "--update")...).Want(t, 0)
	run("gemm=400 attn=1800 ./kernels", rates...).Want(t, 1, "-50.0%")
	p.wantVerdicts(gemm+" pass", attn+" regression")
	run("gemm=1 ./kernels", "--against=gemm=-1 ./kernels").Want(t, 2, "nothing was compared")
	run("echo hello", before).Want(t, 2, "no Google Benchmark JSON")
	run("gemm=1 ./kernels", before, "--metric=flops").Want(t, 2, `no benchmark reported "flops"`)
}

func TestABaselineThatLostItsUnit(t *testing.T) {
	p := newProject(t)
	harness.WriteFiles(t, p.dir, map[string]string{"b.json": `{"format_version": 1, "baselines": [{"name": "r", "arch": "gfx942", "model": "304 CUs, 8 chiplets, 192 GiB", "gpus": 1, "simulated": true,
		"metric": "time: (\\S+)", "command": "echo time: 900 GB/s", "unit": "", "recorded": "2026-12-29T05:18:03Z", "samples": [900, 900, 900, 900, 900]}]}`})
	run := func(now string) harness.Result {
		return p.bench("--name=r", "--higher-is-better", "--baseline=b.json", "./takes", now)
	}
	run("900GB/s").Want(t, 0, "taken to be in GB/s")
	run("450GB/s").Want(t, 1, "regression")
	run("900000KB/s").Want(t, 2, "record it again")
}

func TestCaseGroupsGiveNoNumber(t *testing.T) {
	p := newProject(t)
	harness.WriteFiles(t, p.dir, map[string]string{
		"gpushard.toml": "[[workaround]]\nname='w'\nmatch='*'\ncases='Slow*'\nenv={X='1'}\nreason='r'\nexpires=2999-01-01\n",
	})
	p.bench("--against=./takes 1", "./takes", "1").Want(t, 1, "no group's number can stand for the whole")
}
