package bazel_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

// jitCaches runs a test whose stand-in for JAX is in its runfiles, where the host's Python never looks.
func (w *workspace) jitCaches(t *testing.T) {
	site := filepath.Join(harness.Root(t), "e2e", "jit", "testdata", "site")
	for _, name := range []string{"jax/__init__.py", "jaxlib/__init__.py"} {
		w.write(t, "jit/"+name, harness.ReadFile(t, filepath.Join(site, name)))
	}
	w.write(t, "jit/BUILD.bazel", `load("//:script.bzl", "script_test")
script_test(name = "add", data = glob(["**/*.py"]), script = """cd jit; python3 -B -c 'import jax; print(jax.kernel("add"))' """)`)
	test := "test //jit:add --disk_cache=" + harness.Dir(t)

	w.gpushard(t, "--jit-cache "+test).Want(t, 0, "add: compiled", "saved the JIT cache of JAX")
	w.gpushard(t, test).Want(t, 0)
	w.wantCached(t, "//jit:add", true)

	if err := os.RemoveAll(filepath.Join(w.env.Get("XDG_CACHE_HOME"), "gpushard", "jit")); err != nil {
		t.Fatal(err)
	}
	w.gpushard(t, "--jit-cache "+test+" -t-").Want(t, 0, "restored the JIT cache of JAX", "add: hit")

	w.write(t, "jit/jaxlib/__init__.py", `BUILD = "fresh"`)
	got := w.with("GPUSHARD_CACHE_READ_ONLY", "true").gpushard(t, "--jit-cache "+test).Want(t, 0, "add: compiled")
	if strings.Contains(got.Stderr, "saved the JIT cache") {
		t.Errorf("a read-only run uploaded:\n%s", got.Stderr)
	}
}
