package rules_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/e2e/manual"
	"gpushard/internal/base/environ"
	"gpushard/internal/base/version"
)

// freshClone commits a copy of the working tree. Every call makes the same commit.
func freshClone(t *testing.T) string {
	t.Helper()
	clone := harness.Dir(t)
	const script = `set -eo pipefail
git ls-files -z -co --exclude-standard | tar -c --null -T - --ignore-failed-read | tar -x -C "$0"
cd "$0"
export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@example.invalid,DATE=2020-01-01T00:00:00Z}
git init -q && git add -A && git commit -qm test`
	harness.Run(t, harness.Root(t), os.Environ(), "bash", "-c", script, clone).Want(t, 0)
	return clone
}

func TestRelease(t *testing.T) {
	archive := release(t, freshClone(t), os.Environ())
	dir := harness.Dir(t)
	unpack(t, archive, dir)

	t.Run("is the same from another folder, time and user", func(t *testing.T) {
		clone := freshClone(t)
		harness.Run(t, clone, os.Environ(), "chmod", "-R", "go=", ".").Want(t, 0)
		env := environ.Env(os.Environ()).With("TZ", "Asia/Tokyo").With("GOFLAGS", "-ldflags=-w").With("CGO_ENABLED", "1")
		if harness.ReadFile(t, release(t, clone, env)) != harness.ReadFile(t, archive) {
			t.Error("the two archives differ")
		}
		harness.Run(t, filepath.Dir(archive), env, "sha256sum", "-c", "SHA256SUMS").Want(t, 0, archiveName+": OK")
	})
	t.Run("shares cached results with other builds of its commit", func(t *testing.T) {
		c := newConsumer(t, archive, harness.Bazel7)
		c.gpushard(t, "test //needs:one").Want(t, 0, "Executed 1 out of 1")
		installAndTest := func(clone, want string) {
			// Unlike the release, this keeps its symbols, so the two differ in their bytes.
			bin := harness.Dir(t)
			env := environ.Env(os.Environ()).With("GOBIN", bin).With("CGO_ENABLED", "0").With("GOFLAGS", "-trimpath -buildvcs=true")
			harness.Run(t, clone, env, "go", "install", "./tools/gpushard").Want(t, 0)
			harness.Run(t, c.dir, c.env, bin+"/gpushard", "bazel", "--simulate=4xgfx90a", "test", "//needs:one").Want(t, 0, want)
		}
		clone := freshClone(t)
		installAndTest(clone, "(cached) PASSED")
		harness.WriteFiles(t, clone, map[string]string{"uncommitted": ""})
		installAndTest(clone, "Executed 1 out of 1")
	})
	t.Run("holds both tools", func(t *testing.T) {
		for _, tool := range []string{"gpushard", "litshim"} {
			flag := map[string]string{"gpushard": "--version", "litshim": "--gpu-version"}[tool]
			harness.Run(t, dir, nil, "bin/"+tool, flag).Want(t, 0, tool+" version "+version.Number)
		}
	})
	t.Run("holds the licence of everything linked", func(t *testing.T) {
		want := []string{"LICENSE", "licenses/go/LICENSE"}
		for line := range strings.Lines(harness.Run(t, dir, os.Environ(), "go", "version", "-m", "bin/gpushard", "bin/litshim").Want(t, 0, "\tdep\t").Stdout) {
			if fields := strings.Fields(line); fields[0] == "dep" {
				want = append(want, "licenses/"+fields[1]+"/L[Ii]*")
			}
		}
		for _, pattern := range want {
			if found, _ := filepath.Glob(filepath.Join(dir, pattern)); len(found) == 0 {
				t.Errorf("the archive has no %s", pattern)
			}
		}
	})
	t.Run("holds the manual, and all that it links to", func(t *testing.T) {
		for _, link := range manual.BrokenLinks(t, dir) {
			t.Error(link, "is not in the archive")
		}
	})
	t.Run("holds completions", func(t *testing.T) {
		for file, text := range map[string]string{"gpushard.bash": "complete ", "_gpushard": "#compdef gpushard", "gpushard.fish": "complete -c gpushard"} {
			if !strings.Contains(harness.ReadFile(t, filepath.Join(dir, "completions", file)), text) {
				t.Errorf("%s lacks %q", file, text)
			}
		}
		harness.Run(t, dir, nil, "bash", "-c", ". completions/gpushard.bash && complete -p gpushard").Want(t, 0, "__start_gpushard")
	})
	t.Run("refuses another architecture", func(t *testing.T) {
		harness.Run(t, dir, nil, filepath.Join(harness.Root(t), "scripts", "release"), ".", "riscv64").Want(t, 2, "amd64|arm64")
	})
}

func TestInstalledToolsNeedNoCheckout(t *testing.T) {
	clone, dir := freshClone(t), harness.Dir(t)
	// These settings are the other tests', whose compiled packages this then reuses.
	env := environ.Env(os.Environ()).With("GOBIN", dir).With("CGO_ENABLED", "0")
	harness.Run(t, clone, env, "go", "install", "-trimpath", "./tools/...").Want(t, 0)
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}

	harness.WriteFiles(t, dir, map[string]string{
		"suite/lit.cfg.py": "import lit.formats\nconfig.name = 's'\nconfig.suffixes = ['.test']\nconfig.test_format = lit.formats.ShTest()\n",
		"suite/a.test":     "RUN: printenv GPUSHARD_LEASED_ARCH | grep gfx942\n",
	})
	env = harness.Env(t).With("GPUSHARD_SIMULATE", "2xgfx942").With("GPUSHARD_REPORT_DIR", filepath.Join(dir, "reports"))
	harness.Run(t, dir, env, "./litshim", "--gpu-exec", "--", harness.Tool(t, "lit"), "suite").Want(t, 0, "PASS: s :: a.test")
	harness.Run(t, dir, env, "./gpushard", "run", "--", "printenv", "GPUSHARD_LEASED_ARCH").Want(t, 0, "gfx942")
	if page := harness.ReadFile(t, filepath.Join(dir, "reports", "index.html")); !strings.Contains(page, "<script") {
		t.Errorf("the report's page lacks its script:\n%.500s", page)
	}
}
