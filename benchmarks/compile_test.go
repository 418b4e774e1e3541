package benchmarks

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gpushard/e2e/cacheserver"
	"gpushard/e2e/harness"
	"gpushard/internal/format/ninja"
)

const googletestSources = "/usr/src/googletest"

// BenchmarkCompileCache configures and builds googletest with its tests, each time in a fresh home
// and a new build folder. The baselines are no cache, and ccache talking straight to nginx.
// With -short it builds only the library, to show that the benchmark works.
func BenchmarkCompileCache(b *testing.B) {
	if _, err := os.Stat(googletestSources); err != nil {
		harness.Missing(b, googletestSources)
	}
	script := "cmake -G Ninja -B build -S " + googletestSources + " -DBUILD_GMOCK=OFF -Dgtest_build_tests=ON && ninja -C build"
	if testing.Short() {
		script += " gtest_main"
	}
	ccache, dir := harness.CompileCache(b, "ccache-4.7"), harness.Dir(b)
	env := harness.Env(b).With("GPUSHARD_SIMULATE", "1xgfx942")
	harness.Binary(b, "gpushard")
	build := func(settings []string, front ...string) (float64, harness.Result) {
		if err := os.RemoveAll(filepath.Join(dir, "build")); err != nil {
			b.Fatal(err)
		}
		home := harness.Dir(b)
		fresh := append(env.With("HOME", home).With("XDG_CACHE_HOME", home), settings...)
		start := time.Now()
		run := harness.Run(b, dir, fresh, append(front, "sh", "-c", script)...).Want(b, 0)
		return time.Since(start).Seconds(), run
	}
	for b.Loop() {
		url := cacheserver.StartNginx(b, cacheserver.NginxOptions{}).URL
		ours := []string{"gpushard", "exec", "--cache", url, "--"}
		direct := []string{"CMAKE_C_COMPILER_LAUNCHER=" + ccache, "CMAKE_CXX_COMPILER_LAUNCHER=" + ccache, "CCACHE_REMOTE_STORAGE=" + url + "/direct"}
		uncached, _ := build(nil)
		cold, _ := build(nil, ours...)
		// Two runs in one home fill the direct store with no third compile: one fetches, and one passes on.
		kept := "CCACHE_DIR=" + harness.Dir(b)
		build([]string{kept}, ours...)
		build(append(direct, kept, "CCACHE_RESHARE=1"))
		warmDirect, _ := build(direct)
		warm, run := build(nil, ours...)
		run.Want(b, 0, " 0 misses")
		if warmDirect > 2*warm {
			b.Fatalf("ccache alone took %.1f s against %.1f s, so its store was not warm", warmDirect, warm)
		}
		b.ReportMetric(uncached, "uncached-s")
		b.ReportMetric(warm, "warm-s")
		b.ReportMetric(cold/uncached, "cold-x-uncached")
		b.ReportMetric(warm/uncached, "warm-x-uncached")
		b.ReportMetric(warm/warmDirect, "warm-x-direct")
	}
	b.ReportMetric(0, "ns/op")
}

const headersPerObject, headerPool = 500, 5000

// writeNinjaBuild leaves in dir what ninja and ccache would after compiling every object, and a script
// that plays that build. Each object reads version.h and its own selection of the other headers.
func writeNinjaBuild(b *testing.B, dir string, objects int) {
	files := map[string]string{"build/" + ninja.CMakeCacheFile: "CMAKE_HOME_DIRECTORY:INTERNAL=" + dir + "\n"}
	deps, paths := []byte(ninja.DepsHeader), uint32(0)
	addPath := func(path string) uint32 {
		padded := path + "\x00\x00\x00"[:(4-len(path)%4)%4]
		deps = append(binary.LittleEndian.AppendUint32(deps, uint32(len(padded)+4)), padded...)
		deps, paths = binary.LittleEndian.AppendUint32(deps, ^paths), paths+1
		return paths - 1
	}
	addPath(dir + "/build/version.h")
	for i := range headerPool {
		name := fmt.Sprintf("include/part%d/header%d.h", i/100, i)
		files[name] = strings.Repeat("int function(int argument);\n", 200)
		addPath(dir + "/" + name)
	}
	var manifest, log, results strings.Builder
	manifest.WriteString("rule cc\n  command = ccache /usr/bin/cc $defines -I" + dir + "/include -O3 -fPIC -Wall -Wextra -MD -MT $out -MF $out.d -o $out -c $in\n")
	log.WriteString("# ninja log v5\n")
	future := time.Now().Add(24 * time.Hour).UnixNano() // so that each run takes the entries for its own
	for i := range objects {
		name, output := fmt.Sprintf("lib/part%d/source%d.c", i/100, i), fmt.Sprintf("CMakeFiles/part%d.dir/source%d.c.o", i/100, i)
		files[name] = name
		fmt.Fprintf(&manifest, "build %s: cc %s/%s\n  defines = -DPART=%d\n", output, dir, name, i/100)
		fmt.Fprintf(&log, "0\t5000\t%d\t%s\t0\n", future, output)
		fmt.Fprintf(&results, "# %s/%s\ncache_miss\n", dir, name)
		source := addPath(dir + "/" + name)
		record := []uint32{addPath(output), 0, 0, source, 0}
		for n := range headersPerObject - 1 {
			record = append(record, uint32(1+(i*31+n*7)%headerPool))
		}
		deps, _ = binary.Append(binary.LittleEndian.AppendUint32(deps, uint32(4*len(record))|1<<31), binary.LittleEndian, record)
	}
	files["build/"+ninja.BuildFile], files["build/"+ninja.LogFile], files["build/"+ninja.DepsFile] = manifest.String(), log.String(), string(deps)
	files["results"] = results.String()
	files["play"] = "#!/bin/sh\necho \"#define BUILT \\\"$1\\\"\" >build/version.h\ntouch build/.ninja_log\ncat results >>\"$CCACHE_STATSLOG\"\n"
	harness.WriteFiles(b, dir, files)
}

func explainNinja(b *testing.B, objects int) cost {
	dir, env := harness.Dir(b), harness.Env(b).With("GPUSHARD_SIMULATE", "1xgfx942")
	writeNinjaBuild(b, dir, objects)
	harness.Run(b, dir, env, "gpushard", "exec", "./play", "2026-01-01").Want(b, 0)
	spent, run := measure(b, dir, env, "gpushard", "exec", "./play", "2026-01-02")
	run.Want(b, 0, fmt.Sprintf("top cause: stamp build/version.h (%d actions", objects))
	return spent
}

// BenchmarkExplainNinja measures all that `gpushard exec` does after a build of 20,000 objects with
// 500 headers each, all of which miss: it reads the folder, compares it with the last build and
// stores it. The growth figures are against a tenth of that, so 10 is linear. -short takes a hundredth of each.
func BenchmarkExplainNinja(b *testing.B) {
	objects := 20_000
	if testing.Short() {
		objects /= 100
	}
	for b.Loop() {
		small, large := explainNinja(b, objects/10), explainNinja(b, objects)
		b.ReportMetric(large.seconds, "s")
		b.ReportMetric(large.megabytes, "peak-MB")
		b.ReportMetric(large.seconds/small.seconds, "time-growth")
		b.ReportMetric(large.megabytes/small.megabytes, "memory-growth")
	}
	b.ReportMetric(0, "ns/op")
}
