package explain

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/base/secret"
	"gpushard/internal/cache/fingerprint"
)

const (
	compilerTimeout = 2 * time.Second
	maxCompilers    = 4
	maxHostBytes    = 200
)

// noteHost records what shapes outputs from outside their keys.
func noteHost(ctx context.Context, build *fingerprint.Build, env environ.Env) {
	host := fingerprint.Fields{
		"operating system": valueIn("/etc/os-release", "ID") + " " + valueIn("/etc/os-release", "VERSION_ID"),
		"image":            cmp.Or(env.Get("GPUSHARD_IMAGE"), env.Get("CI_JOB_IMAGE"), valueIn("/run/.containerenv", "image")),
	}
	for _, name := range []string{"gcc", "cc"} {
		host["compiler "+name] = versionOf(ctx, name, env)
	}
	host["compiler $CC"] = versionOf(ctx, env.Get("CC"), env)
	for _, path := range hostCompilers(build) {
		host["compiler "+path] = versionOf(ctx, path, env)
	}
	build.Host = fingerprint.Fields{}
	for name, value := range host {
		if value = secret.Text(strings.TrimSpace(value)); value != "" {
			build.Host[name] = strings.ToValidUTF8(value[:min(len(value), maxHostBytes)], "")
		}
	}
}

// valueIn reads a NAME=VALUE line of a file, which may be missing.
func valueIn(file, name string) string {
	data, _ := os.ReadFile(file)
	for line := range strings.Lines(string(data)) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), name+"="); ok {
			return strings.Trim(value, `"'`)
		}
	}
	return ""
}

var compilerPath = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^/.*[/-](cc|c\+\+|gcc|g\+\+|clang|clang\+\+|amdclang|amdclang\+\+|hipcc|nvcc)(-[\d.]+)?$`)
})

// hostCompilers returns the compilers that commands name by an absolute path, whose content no key holds.
func hostCompilers(build *fingerprint.Build) (paths []string) {
	for ref := range fingerprint.Ref(build.Len()) {
		if text := build.Bytes(ref); len(text) > 0 && text[0] == '/' && len(paths) < maxCompilers && compilerPath().Match(text) {
			paths = append(paths, string(text))
		}
	}
	return paths
}

// versionOf returns the first line of a compiler's --version, or nothing if there is no such program.
func versionOf(ctx context.Context, program string, env environ.Env) string {
	paths := []string{program}
	if !filepath.IsAbs(program) {
		paths = nil
		for _, dir := range filepath.SplitList(env.Get("PATH")) {
			paths = append(paths, filepath.Join(dir, program))
		}
	}
	for _, path := range paths {
		if _, err := exec.LookPath(path); err == nil && filepath.IsAbs(path) {
			ctx, cancel := context.WithTimeout(ctx, compilerTimeout)
			command := exec.CommandContext(ctx, path, "--version")
			command.Env, command.Dir, command.WaitDelay = env.With("LC_ALL", "C"), "/", compilerTimeout
			output, _ := command.Output()
			cancel()
			line, _, _ := strings.Cut(string(output), "\n")
			return line
		}
	}
	return ""
}
