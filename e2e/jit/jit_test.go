// Package jit tests --jit-cache with real Python and a stand-in for JAX that keys nothing itself.
package jit

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/cacheserver"
	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
)

const rebuilt = `BUILD = "fresh"` + "\n" // as long as the first build's

// container is a new home, with the stand-in installed at a path of its own.
type container struct {
	t         *testing.T
	dir, site string
	env       environ.Env
}

func newContainer(t *testing.T) container {
	t.Helper()
	dir := harness.Dir(t)
	site := filepath.Join(dir, "site")
	if err := os.CopyFS(site, os.DirFS("testdata/site")); err != nil {
		t.Fatal(err)
	}
	return container{t, dir, site, harness.LitEnv(t).With("PYTHONPATH", site).With("PYTHONDONTWRITEBYTECODE", "1").
		With("GPUSHARD_SIMULATE", "2xgfx942").With("GPUSHARD_PROJECT", "kernels").With("GPUSHARD_BRANCH", "main")}
}

func (c container) with(name, value string) container {
	c.env = c.env.With(name, value)
	return c
}

func (c container) shell(script string, flags ...string) harness.Result {
	c.t.Helper()
	return harness.Run(c.t, c.dir, c.env, slices.Concat([]string{"gpushard", "run"}, flags, []string{"--", "sh", "-c", script})...)
}

func compile(arguments string) string {
	return `python3 -c 'import jax; print(jax.kernel(` + arguments + `))'`
}

func (c container) want(name, want string, flags ...string) harness.Result {
	c.t.Helper()
	return c.shell(compile(`"`+name+`"`), append(flags, "--jit-cache")...).Want(c.t, 0, name+": "+want)
}

func TestOffByDefault(t *testing.T) {
	t.Parallel()
	newContainer(t).shell(compile(`"add"`)).Want(t, 0, "no cache")
}

func TestKernelsReachTheNextContainer(t *testing.T) {
	t.Parallel()
	for _, address := range []string{
		harness.Dir(t), cacheserver.StartNginx(t, cacheserver.NginxOptions{}).URL, cacheserver.StartGRPC(t, cacheserver.GRPCOptions{}).URL,
	} {
		first, cache := newContainer(t), "--cache="+address
		first.want("add", "compiled", cache).Want(t, 0, "saved the JIT cache of JAX")
		if again := first.want("add", "hit", cache); again.Stderr != "" {
			t.Errorf("a host that is up to date moved something: %s", again.Stderr)
		}
		if next := newContainer(t).want("add", "hit", cache).Want(t, 0, "restored"); strings.Contains(next.Stderr, "saved") {
			t.Errorf("nothing was new, but: %s", next.Stderr)
		}
	}
}

func TestKeyHoldsTheCompilersContentAndTheHardware(t *testing.T) {
	t.Parallel()
	c, cache := newContainer(t), "--cache="+harness.Dir(t)
	c.want("add", "compiled", cache)
	c.with("GPUSHARD_SIMULATE", "2xgfx90a").want("add", "compiled", cache)

	library := filepath.Join(c.site, "jaxlib", "__init__.py")
	before, _ := os.Stat(library)
	harness.WriteFiles(t, c.site, map[string]string{"jaxlib/__init__.py": rebuilt})
	if err := os.Chtimes(library, before.ModTime(), before.ModTime()); err != nil {
		t.Fatal(err)
	}
	c.want("add", "compiled", cache)
	newContainer(t).want("add", "hit from the first build", cache)
}

func TestCompilerThatAScriptInstallsGetsItsOwnKernels(t *testing.T) {
	t.Parallel()
	script := compile(`"add"`) + "; echo '" + rebuilt + "' >site/jaxlib/__init__.py; " + compile(`"add"`)
	cache := "--cache=" + harness.Dir(t)
	newContainer(t).shell(script, "--jit-cache", cache).Want(t, 0, "add: compiled\nadd: compiled\n")
	newContainer(t).shell(script, "--jit-cache", cache).Want(t, 0, "add: hit from the first build\nadd: hit from the fresh build\n")
}

func TestCompilerThatIsNeverIdentifiedKeepsNothing(t *testing.T) {
	t.Parallel()
	c := newContainer(t).with("PYTHONPATH", "")
	for range 2 { // the script drops the hook, and the run knows of no JAX
		c.shell("export PYTHONPATH=site; "+compile(`"add"`)+"; "+compile(`"add"`), "--jit-cache").Want(t, 0, "add: compiled\nadd: hit")
	}
}

func TestMIOpenIsKeyedOnItsLibrary(t *testing.T) {
	t.Parallel()
	const script = `ls "$MIOPEN_CUSTOM_CACHE_DIR" | grep -c ukdb; echo x >"$MIOPEN_USER_DB_PATH/gfx942.ukdb"`
	c := newContainer(t)
	for _, step := range [][2]string{{"first", "0"}, {"first", "1"}, {"fresh", "0"}} {
		harness.WriteFiles(t, c.dir, map[string]string{"build/lib/libMIOpen.so.1": step[0]})
		if got := c.shell(script, "--jit-cache").Want(t, 0).Stdout; got != step[1]+"\n" {
			t.Errorf("the %s build found %q databases, want %s", step[0], got, step[1])
		}
	}
}

func TestUsersOwnFolderAndSitecustomizeAreKept(t *testing.T) {
	t.Parallel()
	c, own := newContainer(t), harness.Dir(t)
	harness.WriteFiles(t, c.site, map[string]string{"sitecustomize.py": "print('their sitecustomize')"})
	c.with("JAX_COMPILATION_CACHE_DIR", own).want("add", "compiled").Want(t, 0, "their sitecustomize")
	harness.ReadFile(t, filepath.Join(own, "add"))
}

func TestBranchesAndReadOnlyRuns(t *testing.T) {
	t.Parallel()
	server := cacheserver.StartGRPC(t, cacheserver.GRPCOptions{})
	cache := "--cache=" + server.URL
	newContainer(t).with("GPUSHARD_CACHE_READ_ONLY", "true").want("add", "compiled", cache)
	if blobs := server.Blobs(); len(blobs) > 0 {
		t.Errorf("a read-only run wrote %d blobs", len(blobs))
	}
	newContainer(t).want("add", "compiled", cache)
	feature := newContainer(t).with("GPUSHARD_BRANCH", "feature")
	feature.want("add", "hit", cache)
	feature.want("mul", "compiled", cache)
	newContainer(t).want("mul", "compiled", cache)
}

func TestShardsThatOverlapKeepEachOthersKernels(t *testing.T) {
	t.Parallel()
	cache, other := "--cache="+harness.Dir(t), newContainer(t)
	overlapping := "env -u GPUSHARD_JIT_RUN PYTHONPATH=" + other.site + " XDG_CACHE_HOME=" + other.dir + " gpushard run --jit-cache " + cache + " -- "
	newContainer(t).shell(compile(`"add"`)+"; "+overlapping+compile(`"mul"`), "--jit-cache", cache).Want(t, 0)
	newContainer(t).shell(compile(`"add"`)+"; "+compile(`"mul"`), "--jit-cache", cache).Want(t, 0, "add: hit", "mul: hit")
}

func TestSizeIsBounded(t *testing.T) {
	t.Parallel()
	c, flags := newContainer(t), []string{"--cache=" + harness.Dir(t), "--jit-cache", "--jit-cache-size=1MiB"}
	c.shell(compile(`"old", 600_000`)+`; touch -d yesterday "$JAX_COMPILATION_CACHE_DIR/old"; `+compile(`"new", 600_000`), flags...).Want(t, 0)
	both := compile(`"old"`) + "; " + compile(`"new"`)
	c.shell(both, "--jit-cache").Want(t, 0, "old: compiled", "new: hit")
	newContainer(t).shell(both, flags...).Want(t, 0, "old: compiled", "new: hit")
}

func TestDeadCacheCostsOneWarning(t *testing.T) {
	t.Parallel()
	c, cache := newContainer(t), "--cache=http://"+cacheserver.Refusing(t)
	if got := c.want("add", "compiled", cache); strings.Count(got.Stderr, "warning") != 1 {
		t.Errorf("want one warning:\n%s", got.Stderr)
	}
	c.want("add", "hit", cache)
}

func TestLitTestsGetTheCachePastTheirOwnEnvironment(t *testing.T) {
	t.Parallel()
	cache := "--gpu-cache=" + harness.Dir(t)
	for _, want := range []string{"add: compiled", "add: hit"} {
		c := newContainer(t).with("PYTHONPATH", "")
		harness.WriteFiles(t, c.dir, map[string]string{
			"suite/add.test": "RUN: " + compile(`"add"`),
			"suite/lit.cfg": "import lit.formats\nconfig.name = 'jit'\nconfig.suffixes = ['.test']\nconfig.test_format = lit.formats.ShTest()\n" +
				"config.environment['PYTHONPATH'] = '" + c.site + "'\n",
		})
		harness.Run(t, c.dir, c.env, "litshim", "--gpu-lit="+harness.Lit(t, 19), "--gpu-jit-cache", cache, "-a", "suite").Want(t, 0, want)
	}
}

func TestPytestWorkersShareTheCache(t *testing.T) {
	t.Parallel()
	cache := "--cache=" + harness.Dir(t)
	for _, want := range []string{"compiled", "hit"} {
		c := newContainer(t).with("PYTHONPATH", "").with("PATH", harness.PytestEnv(t, 7).Get("PATH")).with("WANT", want)
		harness.WriteFiles(t, c.dir, map[string]string{
			"pytest.ini": "[pytest]\npythonpath = site\n", // so only the import can tell which jaxlib is in use
			"test_kernels.py": `import os, jax, pytest
@pytest.mark.parametrize("name", "abcd")
def test_kernel(name):
    assert os.environ["WANT"] in jax.kernel(name)
`,
		})
		harness.Run(t, c.dir, c.env, "gpushard", "pytest", "--jit-cache", cache, "test_kernels.py").Want(t, 0, "4 passed")
	}
}

func TestScriptAndTheRunnersInsideItShareOneUpload(t *testing.T) {
	t.Parallel()
	cache := "--cache=" + harness.Dir(t)
	for _, step := range [][2]string{{"compiled", "saved"}, {"hit", "restored"}} {
		outcome, moved := step[0], step[1]
		c := newContainer(t).with("PATH", harness.PytestEnv(t, 7).Get("PATH"))
		harness.WriteFiles(t, c.dir, map[string]string{
			"test_add.py":               "import jax\ndef test_add(): assert 'hit' in jax.kernel('add')\n",
			"mul.py":                    "import jax\nprint(jax.kernel('mul'))\n",
			"build/CTestTestfile.cmake": "add_test(mul python3 " + c.dir + "/mul.py)\n",
		})
		script := compile(`"add"`) + " && pytest test_add.py && ctest --test-dir build -V"
		got := harness.Run(t, c.dir, c.env, "gpushard", "exec", "--jit-cache", cache, "--", "sh", "-c", script).Want(t, 0, "add: "+outcome, "mul: "+outcome)
		if strings.Count(got.Stderr, "the JIT cache of JAX") != 1 || !strings.Contains(got.Stderr, moved) {
			t.Errorf("want the cache %s once:\n%s", moved, got.Stderr)
		}
	}
}

func TestCTestTestsShareTheCache(t *testing.T) {
	t.Parallel()
	cache := "--cache=" + harness.Dir(t)
	for _, want := range []string{"mul: compiled", "mul: hit"} {
		c := newContainer(t)
		harness.WriteFiles(t, c.dir, map[string]string{
			"mul.py": "import jax\nprint(jax.kernel('mul'))\n",
			"build/CTestTestfile.cmake": "add_test(mul python3 " + c.dir + "/mul.py)\n" +
				"set_tests_properties(mul PROPERTIES ENVIRONMENT PYTHONPATH=" + c.site + ")\n",
		})
		harness.Run(t, c.dir, c.env.Without("PYTHONPATH"), "gpushard", "ctest", "--jit-cache", cache, "--test-dir", "build", "-V").Want(t, 0, want)
	}
}
