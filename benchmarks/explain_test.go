package benchmarks

import (
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"gpushard/e2e/harness"
	"gpushard/internal/cache/explain"
	"gpushard/internal/format/execlog/logtest"
)

const explainSmall, explainLarge = 20_000, 200_000

// explainBuild is a C++ build: in each package nine compiles that share headers, and an archive.
// From one variant to the next PATH and one header change, so every action misses and is traced.
func explainBuild(actions int, variant string) iter.Seq[logtest.Spawn] {
	const bin = "bazel-out/k8-opt/bin/"
	toolchain := &logtest.Set{Files: []logtest.File{
		{Path: "external/local_config_rocm/crosstool/clang/bin/crosstool_wrapper_driver", Content: "driver"},
		{Path: "external/com_google_absl/absl/status/status.h", Content: "status"},
	}}
	env := []string{"PATH=/opt/" + variant + "/bin:/usr/bin:/bin", "PWD=/proc/self/cwd"}
	flags := strings.Fields("external/local_config_rocm/crosstool/clang/bin/crosstool_wrapper_driver -U_FORTIFY_SOURCE " +
		"-fstack-protector -Wall -O2 -DNDEBUG -std=c++17 -fPIC -iquote . -iquote bazel-out/k8-opt/bin -DTENSORFLOW_USE_ROCM=1")
	return func(yield func(logtest.Spawn) bool) {
		for p := range actions / 10 {
			dir := fmt.Sprintf("xla/service/gpu/package_%d", p)
			header := logtest.File{Path: dir + "/library.h", Content: dir}
			if p == 7 {
				header.Content += variant
			}
			headers := &logtest.Set{Files: []logtest.File{header}, Sets: []*logtest.Set{toolchain}}
			library := logtest.File{Path: bin + dir + "/liblibrary.a", Content: header.Content + ".a"}
			archive := logtest.Spawn{
				Label: "//" + dir + ":library", Mnemonic: "CppArchive", Env: env, Time: time.Second,
				Args: []string{"/usr/bin/ar", "rcsD", library.Path}, Outputs: []logtest.File{library},
			}
			for n := range 9 {
				source, stem := fmt.Sprintf("%s/source_%d.cc", dir, n), fmt.Sprintf("%s%s/_objs/library/source_%d", bin, dir, n)
				object := logtest.File{Path: stem + ".o", Content: source + header.Content}
				compile := logtest.Spawn{
					Label: archive.Label, Mnemonic: "CppCompile", Env: env, Time: 5 * time.Second,
					Args:    append(flags[:len(flags):len(flags)], "-MF", stem+".d", "-frandom-seed="+object.Path, "-c", source, "-o", object.Path),
					Inputs:  logtest.Set{Files: []logtest.File{{Path: source, Content: source}}, Sets: []*logtest.Set{headers}},
					Outputs: []logtest.File{{Path: stem + ".d", Content: stem}, object},
				}
				archive.Args, archive.Inputs.Files = append(archive.Args, object.Path), append(archive.Inputs.Files, object)
				if !yield(compile) {
					return
				}
			}
			if !yield(archive) {
				return
			}
		}
	}
}

func explainLogs(b *testing.B, format logtest.Format, actions int) (old, now string) {
	dir := harness.Dir(b)
	var group errgroup.Group
	for _, variant := range []string{"old", "new"} {
		group.Go(func() error {
			file, err := os.Create(filepath.Join(dir, variant))
			if err != nil {
				return err
			}
			defer file.Close()
			return logtest.Write(file, format, explainBuild(actions, variant))
		})
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
	return filepath.Join(dir, "old"), filepath.Join(dir, "new")
}

func explainRun(b *testing.B, old, now string, actions int) cost {
	spent, explained := measure(b, harness.Dir(b), harness.Env(b), "gpushard", "cache", "explain", "--json", "--against", old, now)
	output := explained.Want(b, 0).Stdout
	var got explain.Explanation
	if err := json.Unmarshal([]byte(output), &got); err != nil {
		b.Fatal(err)
	}
	if c := got.Causes; len(c) != 2 || c[0].Subject != "PATH" || c[0].Actions != actions || c[1].Kind != explain.Source || c[1].Actions != 10 {
		b.Fatalf("wrong explanation:\n%s", output)
	}
	return spent
}

// BenchmarkExplain compares two logs of 200,000 actions. The growth figures are against a tenth of
// that, so 10 is linear. The baseline is one jq pass that only picks out each spawn's hit flag.
func BenchmarkExplain(b *testing.B) {
	for _, format := range []logtest.Format{logtest.JSON, logtest.Binary, logtest.Compact} {
		b.Run(string(format), func(b *testing.B) {
			smallOld, smallNew := explainLogs(b, format, explainSmall)
			old, now := explainLogs(b, format, explainLarge)
			for b.Loop() {
				small, large := explainRun(b, smallOld, smallNew, explainSmall), explainRun(b, old, now, explainLarge)
				b.ReportMetric(large.seconds, "s")
				b.ReportMetric(large.megabytes, "peak-MB")
				b.ReportMetric(large.seconds/small.seconds, "time-growth")
				b.ReportMetric(large.megabytes/small.megabytes, "memory-growth")
				if format == logtest.JSON {
					jq, picked := measure(b, harness.Dir(b), harness.Env(b), harness.Tool(b, "jq"), "-c", ".cacheHit", old, now)
					picked.Want(b, 0)
					b.ReportMetric(jq.seconds, "jq-s")
					b.ReportMetric(jq.seconds/large.seconds, "x-faster-than-jq")
				}
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
