package compilecache

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/e2e/harness"
	"gpushard/internal/cache/explain"
)

// planted is a fault that makes each container miss what the one before it compiled.
type planted struct {
	name      string
	launchers []string
	// vary sets up container n.
	vary func(c *ci, n int)
	// want has "KIND SUBJECT OBJECTS" for each cause, with TOP for the test's folder.
	want []string
	// fix is in a cause's fix, and apply does as it says. vary goes on after that, unless the fix is to stop it.
	fix        string
	apply      func(*ci)
	keepsGoing bool
	honest     bool
}

func stampByDate(c *ci, n int) { c.set("STAMP", fmt.Sprintf("2026-01-%02d", n+1)) }
func changeFlag(c *ci, n int)  { c.set("C_ONLY", fmt.Sprintf("-O%d", n+1)) }
func moveCheckout(c *ci, n int) {
	c.dir = filepath.Join(c.top, fmt.Sprint("job", n))
	c.set("CFLAGS", "-g")
}

var (
	everyLauncher = []string{oldCcache, newCcache, sccache}
	bothCcaches   = []string{oldCcache, newCcache}
	oneCcache     = []string{newCcache}
)

var plantedCauses = []planted{
	{name: "flag", launchers: everyLauncher, vary: changeFlag, want: []string{"args -O2 1"}, fix: "same CMake options"},
	{name: "dated header", launchers: everyLauncher, vary: stampByDate, want: []string{"stamp build/version.h 2"}, fix: "fixed value"},
	{
		name: "commit in a header", launchers: oneCcache, want: []string{"stamp build/version.h 2"},
		vary: func(c *ci, n int) { c.set("STAMP", fmt.Sprintf("v1-%d-g4be91c%d", n, n)) },
		fix:  "fixed value",
	},
	{
		name: "commit without quotes", launchers: oneCcache, want: []string{"stamp build/version.h 2"}, fix: "fixed value",
		vary: func(c *ci, n int) {
			c.files["version.h.in"] = fmt.Sprintf("#define TINY_VERSION_TWEAK 2844-cc18d25%d\n", n) +
				"#define QUOTE(x) #x\n#define TEXT(x) QUOTE(x)\n#define TINY_VERSION TEXT(TINY_VERSION_TWEAK)\n"
		},
	},
	{
		name: "dated header among the sources", launchers: oneCcache, want: []string{"stamp version.h 2"},
		vary: func(c *ci, n int) { c.files["version.h"] = fmt.Sprintf("#define TINY_VERSION \"Jan %d 2026\"\n", n+1) },
		fix:  "fixed value",
	},
	{
		name: "path in a header", launchers: oneCcache, want: []string{"absolute-path build/version.h 2"},
		vary: func(c *ci, n int) {
			moveCheckout(c, n)
			c.set("GPUSHARD_COMPILE_CACHE_ANY_PATH", "true")
			c.set("STAMP", c.dir)
		},
		fix: "Make that path relative", keepsGoing: true,
		apply: func(c *ci) { c.files["version.h.in"] = "#define TINY_VERSION \"1.0 ..\"\n" },
	},
	{
		name: "commit in a flag", launchers: oneCcache, want: []string{"stamp -DMARK 1"},
		vary: func(c *ci, n int) { c.set("C_ONLY", fmt.Sprintf(`-DMARK="4be91c%d"`, n)) },
		fix:  "fixed value",
	},
	{
		name: "clock", launchers: oneCcache, want: []string{"stamp b.c 1"}, keepsGoing: true,
		// The time zone makes the time differ, however quickly one build follows another.
		vary: func(c *ci, n int) {
			c.files["b.c"] = "const char *b = __TIME__;\n"
			c.set("TZ", fmt.Sprint("UTC", n))
		},
		fix: "SOURCE_DATE_EPOCH=0", apply: func(c *ci) { c.set("SOURCE_DATE_EPOCH", "0") },
	},
	{
		name: "checkout path", launchers: bothCcaches, vary: moveCheckout, want: []string{"absolute-path TOP/job1 3"}, keepsGoing: true,
		fix: "`compile-cache-any-path = true` in gpushard.toml", apply: func(c *ci) { c.files["gpushard.toml"] = "compile-cache-any-path = true\n" },
	},
	{name: "checkout path", launchers: []string{sccache}, vary: moveCheckout, want: []string{"absolute-path TOP/job1 3"}, fix: "same path"},
	{
		name: "new compiler", launchers: []string{oldCcache, sccache}, want: []string{"toolchain TOP/bin/cc 3"}, fix: "same compiler",
		vary: func(c *ci, n int) { c.installCompiler(fmt.Sprint(n)) },
	},
	{
		name: "reinstalled compiler", launchers: bothCcaches, want: []string{"toolchain TOP/bin/cc 3"}, keepsGoing: true,
		vary: func(c *ci, n int) {
			c.installCompiler("")
			harness.Run(c.t, c.top, nil, "touch", "-d", fmt.Sprint("@", 1000*(n+1)), "bin/cc").Want(c.t, 0)
		},
		fix: "CCACHE_COMPILERCHECK=content", apply: func(c *ci) { c.set("CCACHE_COMPILERCHECK", "content") },
	},
	{
		name: "new ccache", launchers: oneCcache, want: []string{"toolchain ccache 3"}, fix: "same release",
		vary: func(c *ci, n int) { c.link(harness.CompileCache(c.t, bothCcaches[n])) },
	},
	{
		name: "edit", launchers: []string{oldCcache, sccache}, want: []string{"source shared.h 2"}, fix: "Nothing to fix", honest: true,
		vary: func(c *ci, n int) { c.files["shared.h"] = fmt.Sprintf("enum { answer = %d };\n", n) },
	},
	{
		name: "edited flag", launchers: oneCcache, want: []string{"args -O2 3"}, fix: "Nothing to fix.", honest: true,
		vary: func(c *ci, n int) {
			c.dir = filepath.Join(c.top, "check out")
			c.files["CMakeLists.txt"] = sources["CMakeLists.txt"] + fmt.Sprintf("target_compile_options(tiny PRIVATE -O%d)\n", n+1)
		},
	},
	{
		name: "flag beside an edit", launchers: oneCcache, want: []string{"args -O2 3"}, fix: "same CMake options",
		vary: func(c *ci, n int) {
			c.files["CMakeLists.txt"] = sources["CMakeLists.txt"] + fmt.Sprintln("#", n)
			c.set("CFLAGS", fmt.Sprint("-O", n+1))
		},
	},
	{
		name: "uncacheable flag", launchers: everyLauncher, want: []string{"uncacheable -save-temps 1"},
		vary: func(c *ci, _ int) { c.set("C_ONLY", "-save-temps") },
		fix:  "Remove the flag", apply: func(c *ci) { c.set("C_ONLY", "") },
	},
	{
		name: "two at once", launchers: everyLauncher, want: []string{"args -O2 1", "stamp build/version.h 2"},
		vary: func(c *ci, n int) { stampByDate(c, n); changeFlag(c, n) },
		fix:  "same CMake options",
	},
	{
		name: "system header in C++", launchers: []string{oldCcache, sccache}, want: []string{"toolchain TOP/include/gpu.h 1"}, fix: "pin the image",
		vary: func(c *ci, n int) {
			c.compileAsCXX()
			harness.WriteFiles(c.t, c.top, map[string]string{"include/gpu.h": fmt.Sprintf("template <int N = %d> int lanes() { return N; }\n", 32<<n)})
			c.set("CXXFLAGS", "-isystem "+filepath.Join(c.top, "include"))
			c.files["b.c"] = "#include <gpu.h>\nint b() { return lanes<>(); }\n"
		},
	},
}

func (c *ci) wantCauses(e explain.Explanation, want ...string) {
	c.t.Helper()
	var got []string
	for _, cause := range e.Causes {
		got = append(got, fmt.Sprint(cause.Kind, " ", strings.ReplaceAll(cause.Subject, c.top, "TOP"), " ", cause.Actions))
	}
	if !slices.IsSortedFunc(e.Causes, func(a, b explain.Cause) int { return int(1000 * (b.Seconds - a.Seconds)) }) {
		c.t.Errorf("the causes are not ranked by time: %+v", e.Causes)
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		c.t.Fatalf("causes (-want +got):\n%s\n%+v", diff, e)
	}
}

func TestPlantedCauseIsNamedAndItsFixWorks(t *testing.T) {
	t.Parallel()
	for _, p := range plantedCauses {
		for _, launcher := range p.launchers {
			t.Run(p.name+"/"+launcher, func(t *testing.T) {
				t.Parallel()
				p.check(t, newCI(t, launcher))
			})
		}
	}
}

func (p planted) check(t *testing.T, c *ci) {
	p.vary(c, 0)
	c.freshContainer()
	p.vary(c, 1)
	run := c.freshContainer()
	e := c.explain()
	c.wantCauses(e, p.want...)
	run.Want(t, 0, "compile cache: "+e.Line())
	offered := slices.ContainsFunc(e.Causes, func(cause explain.Cause) bool { return strings.Contains(cause.Fix, p.fix) })
	if !strings.Contains(e.Against, "the cache remembers") || !offered || (e.WastedMisses == 0) != p.honest {
		t.Fatalf("wrong explanation: %+v", e)
	}
	if p.apply != nil {
		p.apply(c)
		c.freshContainer() // the fix changes the keys once
		if e := c.explain(); e.WastedMisses > 0 && p.name != "clock" {
			t.Errorf("the misses that the fix caused count as waste: %+v", e)
		}
	}
	if p.keepsGoing {
		p.vary(c, 2)
	}
	c.wantAllHits(c.freshContainer())
}

func TestPrecompiledHeaderIsNamedAndBothFixesWork(t *testing.T) {
	t.Parallel()
	for _, launcher := range bothCcaches {
		t.Run(launcher, func(t *testing.T) {
			t.Parallel()
			c := newCI(t, launcher)
			c.compileAsCXX()
			c.files["CMakeLists.txt"] += "target_precompile_headers(tiny PRIVATE common.h)\n"
			c.files["common.h"] = "template <class T> T twice(T x) { return x + x; }\n"
			c.freshContainer()
			c.wantCauses(c.explain(), "uncacheable precompiled header 4")
			c.gpushard("cache", "explain").Want(t, 0, "-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON", "CCACHE_SLOPPINESS=pch_defines,time_macros")

			plain := c.env
			c.set("CCACHE_SLOPPINESS", "pch_defines,time_macros")
			c.freshContainer()
			c.freshContainer().Want(t, 0, "4 hits, 0 misses")

			c.env = plain
			c.files["CMakeLists.txt"] = "set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)\n" + c.files["CMakeLists.txt"]
			c.freshContainer()
			c.wantAllHits(c.freshContainer())
		})
	}
}

func TestFailedCompileIsNotUpToDate(t *testing.T) {
	t.Parallel()
	for _, launcher := range []string{newCcache, sccache, ""} {
		c := newCI(t, launcher)
		c.freshContainer()
		harness.WriteFiles(t, c.dir, map[string]string{"a.c": "not C\n"})
		if run := c.gpushard("exec", "--", "ninja", "-C", "build").Want(t, 1); strings.Contains(run.Stderr, "up to date") {
			t.Errorf("with the launcher %q: %s", launcher, run.Stderr)
		}
	}
}

func TestCapSmallerThanTheBuild(t *testing.T) {
	t.Parallel()
	for launcher, variable := range map[string]string{oldCcache: "CCACHE_MAXSIZE", newCcache: "CCACHE_MAXSIZE", sccache: "SCCACHE_CACHE_SIZE"} {
		t.Run(launcher, func(t *testing.T) {
			t.Parallel()
			c := newCI(t, launcher)
			c.env = c.env.Without("GPUSHARD_CACHE").With(variable, "1K")
			// Text that does not compress, so that no entry fits.
			var filler strings.Builder
			for i := range 2000 {
				fmt.Fprintf(&filler, "%d,", uint32(i*i*i)*2654435761)
			}
			c.files["version.h.in"] = "#define TINY_VERSION \"" + filler.String() + "\"\n"
			server := func(action string) {
				if launcher == sccache {
					harness.Run(t, c.top, c.env, harness.CompileCache(t, sccache), action).Want(t, 0)
				}
			}
			server("--start-server")
			defer server("--stop-server")
			c.freshContainer()
			if launcher == newCcache {
				// It trims one part of its cache after a compile, and only if that has several entries.
				harness.Run(t, c.top, c.env, harness.CompileCache(t, launcher), "--cleanup").Want(t, 0)
			}
			c.checkOut()
			c.build()
			e := c.explain()
			if len(e.Causes) != 1 || e.Causes[0].Kind != explain.Evicted || e.Causes[0].Subject != "max_size" || !strings.HasPrefix(e.Causes[0].Fix, "Set "+variable+"=1G") {
				t.Fatalf("wrong explanation: %+v", e)
			}
			c.gpushard("cache", "doctor", "build").Want(t, 1, "[evicted]", e.Causes[0].Fix)
			c.set(variable, "1G")
			server("--stop-server")
			server("--start-server")
			c.checkOut()
			c.build()
			c.checkOut()
			c.wantAllHits(c.build())
		})
	}
}
