package compilecache

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/cacheserver"
	"gpushard/e2e/harness"
	"gpushard/internal/cache/compile"
)

func (c *ci) read(path string) string { return harness.ReadFile(c.t, filepath.Join(c.dir, path)) }

func TestDefaultsLeaveTheObjectsAsTheyAre(t *testing.T) {
	t.Parallel()
	for _, launcher := range everyLauncher {
		t.Run(launcher, func(t *testing.T) {
			t.Parallel()
			const object = "build/CMakeFiles/tiny.dir/c.c.o" // it has __FILE__
			c := newCI(t, launcher)
			c.set("CFLAGS", "-g")
			c.checkOut()
			harness.Run(t, c.dir, c.env, "sh", "-c", configure+" && ninja -C build").Want(t, 0)
			plain := c.read(object)
			c.freshContainer().Want(t, 0, "0 hits, 3 misses", "top cause: new first build")
			cold := c.read(object)
			c.wantAllHits(c.freshContainer())
			if cold != plain || c.read(object) != plain {
				t.Error("the object differs from the plain build's")
			}
			c.dir = filepath.Join(c.top, "elsewhere")
			c.freshContainer()
			if strings.Contains(c.read("build/CMakeFiles/tiny.dir/b.c.o"), filepath.Join(c.top, "checkout")) {
				t.Error("the debug information names another checkout")
			}
		})
	}
}

func TestChoiceOfLauncher(t *testing.T) {
	t.Parallel()
	c := newCI(t, oldCcache)
	c.link(harness.CompileCache(t, sccache))
	c.checkOut()
	const show = `echo "[$CMAKE_C_COMPILER_LAUNCHER $CMAKE_CXX_COMPILER_LAUNCHER $CMAKE_CUDA_COMPILER_LAUNCHER $CMAKE_HIP_COMPILER_LAUNCHER]"`
	four := func(name string) string {
		return "[" + strings.TrimSpace(strings.Repeat(filepath.Join(c.top, "bin", name)+" ", 4)) + "]"
	}
	if run := c.gpushard("exec", "sh", "-c", show).Want(t, 0, four("ccache")); strings.Contains(run.Stderr, "compile cache") {
		t.Errorf("a command that compiled nothing got a closing line:\n%s", run.Stderr)
	}
	c.gpushard("exec", "--compile-cache=sccache", "sh", "-c", show).Want(t, 0, four("sccache"))
	c.gpushard("exec", "--compile-cache=distcc", "sh", "-c", show).Want(t, 2, "none of auto, ccache, sccache and off")
	harness.WriteFiles(t, c.dir, map[string]string{"off.toml": `compile-cache = "off"`})
	c.gpushard("exec", "--settings=off.toml", "sh", "-c", show).Want(t, 0, "[   ]")
	c.remove(filepath.Join(c.top, "bin", "sccache"))
	c.gpushard("exec", "--compile-cache=sccache", "sh", "-c", show).Want(t, 2, "sccache, which is not on PATH")
	c.set("CMAKE_CXX_COMPILER_LAUNCHER", "mine")
	c.gpushard("exec", "sh", "-c", show).Want(t, 0, "[ mine  ]")
}

func TestUsersOwnLauncherAndSettingsAreKept(t *testing.T) {
	t.Parallel()
	c := newCI(t, oldCcache)
	log := filepath.Join(c.top, "own.log")
	c.set("CCACHE_STATSLOG", log)
	c.freshContainer()
	c.wantAllHits(c.freshContainer())
	if got := strings.Count(harness.ReadFile(t, log), "# "); got != 2*objects {
		t.Errorf("the user's own log has %d compiles", got)
	}
	c.link(harness.CompileCache(t, sccache))
	for _, want := range []string{"0 hits, 3 misses", "3 hits, 0 misses"} {
		c.remove(c.env.Get("HOME"))
		c.checkOut()
		c.gpushard("exec", "sh", "-c", configure+" -DCMAKE_C_COMPILER_LAUNCHER=sccache && ninja -C build").Want(t, 0, want)
	}
}

func TestProjectThatStartsItsOwnLauncher(t *testing.T) {
	t.Parallel()
	for _, own := range []string{"ccache", "sccache"} {
		c := newCI(t, oldCcache)
		c.link(harness.CompileCache(t, sccache))
		c.files["CMakeLists.txt"] = sources["CMakeLists.txt"] + "include(third_party/lib/cmake/tools/cache.cmake)\n"
		c.files["third_party/lib/cmake/tools/cache.cmake"] = "set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE " + own + ")\n"
		c.freshContainer()
		c.wantAllHits(c.freshContainer())
	}
}

func TestCompilerThatIsAlreadySccache(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*ci){
		"in CC": func(c *ci) { c.set("CC", "sccache "+c.env.Get("CC")) },
		"by a link": func(c *ci) {
			links := harness.Dir(c.t)
			if err := os.Symlink(harness.CompileCache(c.t, sccache), filepath.Join(links, "cc")); err != nil {
				c.t.Fatal(err)
			}
			c.env = c.env.Without("CC").With("PATH", links+":"+c.env.Get("PATH"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCI(t, sccache)
			setUp(c)
			for _, want := range []string{"0 hits, 3 misses", "3 hits, 0 misses"} {
				c.remove(c.env.Get("HOME"))
				c.checkOut()
				c.gpushard("exec", "sh", "-c", "cmake -G Ninja -B build && ninja -C build").Want(t, 0, want)
			}
		})
	}
}

func TestSccacheStartedFromOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	c := newCI(t, oldCcache)
	c.link(harness.CompileCache(t, sccache))
	harness.WriteFiles(t, c.top, map[string]string{"cache.cmake": "set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE sccache)\n"})
	c.files["CMakeLists.txt"] = sources["CMakeLists.txt"] + "include(../cache.cmake)\n"
	c.checkOut()
	c.gpushard("exec", "sh", "-c", configure+" && ninja -C build").Want(t, 1, "set CMAKE_CXX_COMPILER_LAUNCHER= (empty), and configure with --fresh")
	c.set("CMAKE_CXX_COMPILER_LAUNCHER", "")
	c.gpushard("exec", "sh", "-c", configure+" --fresh && ninja -C build").Want(t, 0, "3 misses")
}

func TestLauncherThatWouldFailTheBuildIsNotGiven(t *testing.T) {
	t.Parallel()
	for _, fault := range []struct{ launcher, variable, value, want string }{
		{oldCcache, "XDG_CACHE_HOME", "/dev/null/cache", "set CCACHE_DIR to a folder"},
		{sccache, "XDG_CACHE_HOME", "/dev/null/cache", "set SCCACHE_DIR to a folder"},
		{newCcache, "CCACHE_MAXSIZE", "plenty", "`ccache --show-config` fails"},
	} {
		t.Run(fault.launcher, func(t *testing.T) {
			t.Parallel()
			c := newCI(t, fault.launcher)
			c.set(fault.variable, fault.value)
			c.freshContainer().Want(t, 0, "CMake was given no compile cache", fault.want)
		})
	}
}

func TestPlainNinjaWorksAfterTheRun(t *testing.T) {
	t.Parallel()
	for _, launcher := range []string{oldCcache, sccache} {
		t.Run(launcher, func(t *testing.T) {
			t.Parallel()
			c := newCI(t, launcher)
			c.set("GPUSHARD_COMPILE_CACHE_ANY_PATH", "true")
			c.freshContainer()
			if launcher == sccache {
				server := harness.CompileCache(t, sccache)
				harness.Run(t, c.top, c.env, server, "--start-server").Want(t, 0)
				defer harness.Run(t, c.top, c.env, server, "--stop-server")
			}
			harness.Run(t, c.dir, c.env, "ninja", "-C", "build").Want(t, 0, "no work to do")
			harness.WriteFiles(t, c.dir, map[string]string{"shared.h": "enum { answer = 7 };\n"})
			harness.Run(t, c.dir, c.env, "ninja", "-C", "build").Want(t, 0, "[2/2]")
		})
	}
}

func TestNoLauncher(t *testing.T) {
	t.Parallel()
	c := newCI(t, "")
	c.freshContainer().Want(t, 0, "apt-get install ccache", "top cause: no-cache build")
	c.gpushard("cache", "doctor").Want(t, 1, "build/CMakeCache.txt: error: 3 of 3 compiles have no compiler launcher", "1 fault in 1 build folder")
	c.link(harness.CompileCache(t, oldCcache))
	c.gpushard("exec", "sh", "-c", configure+" --fresh && ninja -C build").Want(t, 0)
	c.gpushard("cache", "doctor", "build").Want(t, 0, "0 faults", "info: the keys hold the path")
	c.wantAllHits(c.freshContainer())
}

func TestDoctorFindsTimesAndFlags(t *testing.T) {
	t.Parallel()
	c := newCI(t, oldCcache)
	c.set("STAMP", "2026-01-01")
	c.set("C_ONLY", "-save-temps;-DGIT_COMMIT=4be91c0")
	c.files["shared.h"] = "enum { answer = sizeof __TIME__ };\n"
	c.files["gpushard.toml"] = "compile-cache-any-path = true\n"
	c.freshContainer()
	run := c.gpushard("cache", "doctor", "build").Want(t, 1, "4 faults",
		"build/version.h: warning: this generated file holds a date or a commit, and is read for 2 objects",
		"shared.h: warning: this file uses __TIME__", "-DGIT_COMMIT holds a date or a commit", "-save-temps are never cached")
	if strings.Contains(run.Stdout, "absolute-path") {
		t.Errorf("the setting that is in force was offered:\n%s", run.Stdout)
	}
	c.gpushard("cache", "doctor", "--config=ci", "build").Want(t, 2, "are for Bazel")
}

func TestIncrementalBuildsAndReportFolders(t *testing.T) {
	t.Parallel()
	c := newCI(t, newCcache)
	first, last := filepath.Join(c.top, "first"), filepath.Join(c.top, "last")
	c.set("GPUSHARD_REPORT_DIR", first)
	c.freshContainer()
	c.set("GPUSHARD_REPORT_DIR", last)
	ninja := func() harness.Result { return c.gpushard("exec", "ninja", "-C", "build") }
	ninja().Want(t, 0, "compile cache: up to date")
	c.gpushard("cache", "explain", "--min-hit-rate=100%").Want(t, 0, "up to date")

	// The second edit is compared with what the first inherited.
	for _, name := range []string{"b.c", "c.c"} {
		harness.WriteFiles(t, c.dir, map[string]string{name: "int edited;\n"})
		ninja().Want(t, 0, "0 hits, 1 miss (0% hit rate); top cause: source "+name)
	}
	c.wantCauses(c.explain("--against", first, last), "source c.c 1")
	c.wantCauses(c.explain("build"), "source c.c 1")
	c.gpushard("cache", "explain", "--format=markdown", "--max-waste=0").Want(t, 0, "### Compile cache: 0 hits, 1 miss", "| source | `c.c` | 1 |")
	c.gpushard("cache", "explain", "--against", c.top, last).Want(t, 2, "has no "+compile.FingerprintFile)
	harness.WriteFiles(t, first, map[string]string{compile.FingerprintFile: "torn"})
	c.gpushard("cache", "explain", "--against", first, last).Want(t, 2, "damaged")

	harness.WriteFiles(t, c.dir, map[string]string{"a.c": "not C"})
	ninja().Want(t, 1)
	if _, err := os.Stat(filepath.Join(last, compile.FingerprintFile)); err == nil {
		t.Error("a build that compiled nothing left the fingerprint of the one before")
	}
}

func TestCacheFaultsAreNamedAndNeverFailTheBuild(t *testing.T) {
	t.Parallel()
	c := newCI(t, oldCcache)
	root := harness.Dir(t)
	c.set("GPUSHARD_CACHE", root)
	c.set("GPUSHARD_CACHE_READ_ONLY", "true")
	c.freshContainer()
	if entries, _ := os.ReadDir(root); len(entries) > 0 {
		t.Errorf("a read-only run wrote %v", entries)
	}
	again := func() harness.Result {
		c.remove(filepath.Join(c.env.Get("XDG_CACHE_HOME"), "ccache"))
		c.checkOut()
		return c.build()
	}
	c.set("GPUSHARD_CACHE_READ_ONLY", "false")
	again().Want(t, 0, "top cause: not-uploaded")
	c.wantAllHits(again())
	c.remove(filepath.Join(root, "cas"))
	again().Want(t, 0, "top cause: evicted")
	c.set("GPUSHARD_CACHE", "http://"+cacheserver.Refusing(t))
	if run := again().Want(t, 0, "top cause: cache-error"); strings.Count(run.Stderr, "warning: cache") != 1 {
		t.Errorf("want one warning:\n%s", run.Stderr)
	}
}

func TestSecretInAFlagIsNeverKept(t *testing.T) {
	t.Parallel()
	c := newCI(t, oldCcache)
	for _, flags := range []string{"-DAPI_TOKEN=hunter2-first;-O1", "-DAPI_TOKEN=hunter2-second;-O2"} {
		c.set("C_ONLY", flags)
		c.freshContainer()
	}
	if run := c.gpushard("cache", "explain").Want(t, 0, "args -DAPI_TOKEN"); strings.Contains(run.Stdout, "hunter2") {
		t.Errorf("the secret was printed:\n%s", run.Stdout)
	}
}

func TestBuildFolderOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	c := newCI(t, oldCcache)
	c.checkOut()
	far := strings.Replace(configure, "-B build", "-B ../far", 1)
	c.gpushard("exec", "sh", "-c", far+" && cmake --build ../far").Want(t, 0, "0 hits, 3 misses (0% hit rate); top cause: new first build")
}
