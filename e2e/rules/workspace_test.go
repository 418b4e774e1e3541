// Package rules_test uses the release archive and its rules from outside the checkout.
package rules_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/base/version"
)

const archiveName = "gpushard-" + version.Number + "-linux-" + runtime.GOARCH + ".tar.gz"

// release runs the release script of a source tree for this host, and returns the archive's path.
func release(t *testing.T, source string, env environ.Env) string {
	t.Helper()
	out := harness.Dir(t)
	harness.Run(t, out, env, filepath.Join(source, "scripts", "release"), ".", runtime.GOARCH).Want(t, 0, archiveName)
	return filepath.Join(out, archiveName)
}

func unpack(t *testing.T, archive, dir string) {
	t.Helper()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	harness.Run(t, dir, os.Environ(), "tar", "-xf", archive, "--strip-components=1").Want(t, 0)
}

// consumer is a copy of e2e/consumer beside the unpacked archive, with a Bazel server of its own.
type consumer struct {
	root, dir, version string
	env                environ.Env
}

func newConsumer(t *testing.T, archive, version string) *consumer {
	t.Helper()
	root := harness.Dir(t)
	c := &consumer{root: root, dir: filepath.Join(root, "consumer"), version: version}
	unpack(t, archive, filepath.Join(root, "gpushard"))
	if err := os.CopyFS(c.dir, os.DirFS(filepath.Join(harness.Root(t), "e2e", "consumer"))); err != nil {
		t.Fatal(err)
	}
	// No Go is on this PATH.
	c.env = harness.Env(t).With("HOME", root).With("GPUSHARD_REPORT_DIR", filepath.Join(root, "reports")).
		With("PATH", filepath.Dir(harness.Bazel(t, version))+":/usr/bin:/bin")
	harness.WriteFiles(t, root, map[string]string{
		"meet/.keep": "",
		".bazelrc": fmt.Sprintf(`startup --output_base=%[1]s/out --max_idle_secs=300 --host_jvm_args=-XX:TieredStopAtLevel=1
build --spawn_strategy=linux-sandbox --incompatible_strict_action_env --sandbox_writable_path=%[1]s/meet
test --test_env=MEET=%[1]s/meet --test_env=GPUSHARD_LEASE_DIR=%[1]s/meet/leases --test_output=all --test_timeout=120
`, root),
	})
	t.Cleanup(func() { c.bazel(t, "shutdown") })
	return c
}

// bazel runs Bazel with the words of line, and then with words that may hold spaces.
func (c *consumer) bazel(t *testing.T, line string, words ...string) harness.Result {
	t.Helper()
	return harness.Run(t, c.dir, c.env, slices.Concat([]string{harness.Bazel(t, c.version)}, strings.Fields(line), words)...)
}

// gpushard runs the archive's `gpushard bazel` on four simulated GPUs of 64 GiB.
func (c *consumer) gpushard(t *testing.T, line string) harness.Result {
	t.Helper()
	program := []string{filepath.Join(c.root, "gpushard", "bin", "gpushard"), "bazel", "--simulate", "4xgfx90a", "--jobs-per-gpu", "4"}
	return harness.Run(t, c.dir, c.env, append(program, strings.Fields(line)...)...)
}

func (c *consumer) edit(t *testing.T, name, old, replacement string) {
	t.Helper()
	content := harness.ReadFile(t, filepath.Join(c.dir, name))
	if !strings.Contains(content, old) {
		t.Fatalf("%s lacks %q", name, old)
	}
	harness.WriteFiles(t, c.dir, map[string]string{name: strings.Replace(content, old, replacement, 1)})
}

func (c *consumer) link(t *testing.T, name, target string) {
	t.Helper()
	path := filepath.Join(c.dir, name)
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		err = os.Symlink(target, path)
	}
	if err != nil {
		t.Fatal(err)
	}
}
