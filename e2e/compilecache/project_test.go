// Package compilecache tests the compile cache and its diagnosis with real cmake, ninja, gcc, ccache, sccache and nginx.
package compilecache

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/cacheserver"
	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/cache/explain"
)

const (
	oldCcache, newCcache, sccache = "ccache-4.7", "ccache-4.14", "sccache"
	objects                       = 3
	// Skipping CMake's trial builds halves the cost of each container.
	configure = "cmake -G Ninja -B build -DCMAKE_C_COMPILER_FORCED=1 -DCMAKE_C_COMPILER_ID_RUN=1 -DCMAKE_C_COMPILER_ID=GNU -DCMAKE_C_COMPILER_VERSION=12" +
		" -DCMAKE_CXX_COMPILER_FORCED=1 -DCMAKE_CXX_COMPILER_ID_RUN=1 -DCMAKE_CXX_COMPILER_ID=GNU -DCMAKE_CXX_COMPILER_VERSION=12 --no-warn-unused-cli"
)

// Two of the three objects read version.h.
var sources = map[string]string{
	"CMakeLists.txt": `cmake_minimum_required(VERSION 3.20)
project(tiny C)
configure_file(version.h.in version.h)
add_library(tiny OBJECT a.c b.c c.c)
target_include_directories(tiny PRIVATE ${CMAKE_BINARY_DIR})
set_source_files_properties(c.c PROPERTIES COMPILE_OPTIONS "$ENV{C_ONLY}")
`,
	"version.h.in": "#define TINY_VERSION \"1.0 $ENV{STAMP}\"\n",
	"shared.h":     "enum { answer = 42 };\n",
	"a.c":          "#include \"version.h\"\n#include \"shared.h\"\nconst char *a(void) { return TINY_VERSION + answer % 2; }\n",
	"b.c":          "#include \"version.h\"\nconst char *b(void) { return TINY_VERSION; }\n",
	"c.c":          "#include \"shared.h\"\n#ifdef MARK\nconst char *mark = MARK;\n#endif\nconst char *c(void) { return __FILE__ + answer % 2; }\n",
}

// ci is a series of containers that share a cache and nothing else.
type ci struct {
	t *testing.T
	// dir is the checkout, and top holds the other things of a container.
	top, dir string
	env      environ.Env
	// files are laid over the sources.
	files map[string]string
}

func newCI(t *testing.T, launcher string) *ci {
	t.Helper()
	top := harness.Dir(t)
	c := &ci{t: t, top: top, dir: filepath.Join(top, "checkout"), files: map[string]string{}}
	var env environ.Env
	for _, entry := range harness.Env(t) {
		if !strings.Contains(entry, "CCACHE_") && !strings.HasPrefix(entry, "CMAKE_") {
			env = append(env, entry)
		}
	}
	// PATH has no folder of the system's, so that a test decides which launchers are installed.
	c.env = env.With("PATH", filepath.Join(top, "bin")).With("HOME", filepath.Join(top, "home")).
		With("XDG_CACHE_HOME", filepath.Join(top, "home", "cache")).With("CC", filepath.Join(top, "bin", "cc")).
		With("SCCACHE_SERVER_UDS", filepath.Join(top, "socket")).With("GPUSHARD_SIMULATE", "1xgfx942").
		With("GPUSHARD_PROJECT", "tiny").With("GPUSHARD_CACHE", cacheserver.StartNginx(t, cacheserver.NginxOptions{}).URL)
	c.installCompiler("")
	for _, tool := range []string{"cmake", "ninja", "sh", "as", "ar", "ld"} {
		c.link(harness.Tool(t, tool))
	}
	if launcher != "" {
		c.link(harness.CompileCache(t, launcher))
	}
	return c
}

func (c *ci) link(program string) {
	link := filepath.Join(c.top, "bin", filepath.Base(program))
	_ = os.Remove(link)
	if err := os.Symlink(program, link); err != nil {
		c.t.Fatal(err)
	}
}

// installCompiler writes a gcc of the given build, with a new modification time.
func (c *ci) installCompiler(build string) {
	harness.WriteFiles(c.t, c.top, map[string]string{"bin/cc": "#!/bin/sh\n# " + build + "\nexec " + harness.Tool(c.t, "gcc") + " \"$@\"\n"})
}

// compileAsCXX makes the project a C++ one.
func (c *ci) compileAsCXX() {
	c.set("CXX", harness.Tool(c.t, "g++"))
	c.files["CMakeLists.txt"] = strings.Replace(sources["CMakeLists.txt"], "tiny C)", "tiny CXX)", 1) +
		"set_source_files_properties(a.c b.c c.c PROPERTIES LANGUAGE CXX)\n"
}

func (c *ci) set(name, value string) { c.env = c.env.With(name, value) }

func (c *ci) remove(path string) {
	if err := os.RemoveAll(path); err != nil {
		c.t.Fatal(err)
	}
}

// checkOut makes a new checkout, on a host that keeps its home.
func (c *ci) checkOut() {
	c.remove(c.dir)
	harness.WriteFiles(c.t, c.dir, sources)
	harness.WriteFiles(c.t, c.dir, c.files)
}

func (c *ci) gpushard(args ...string) harness.Result {
	c.t.Helper()
	return harness.Run(c.t, c.dir, c.env, append([]string{"gpushard"}, args...)...)
}

func (c *ci) build() harness.Result {
	c.t.Helper()
	return c.gpushard("exec", "--", "sh", "-c", configure+" && ninja -C build").Want(c.t, 0)
}

// freshContainer builds with a new home and a new checkout.
func (c *ci) freshContainer() harness.Result {
	c.t.Helper()
	c.remove(c.env.Get("HOME"))
	c.checkOut()
	return c.build()
}

func (c *ci) explain(args ...string) (e explain.Explanation) {
	c.t.Helper()
	if err := json.Unmarshal([]byte(c.gpushard(append([]string{"cache", "explain", "--json"}, args...)...).Want(c.t, 0).Stdout), &e); err != nil {
		c.t.Fatal(err)
	}
	return e
}

func (c *ci) wantAllHits(run harness.Result) {
	c.t.Helper()
	run.Want(c.t, 0, "compile cache: 3 hits, 0 misses (100% hit rate)")
}
