// Package harness gives end-to-end tests and benchmarks the project's binaries and the real tools they drive.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

var moduleRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(out))), err
})

// Root returns the checkout's top folder.
func Root(t testing.TB) string {
	t.Helper()
	root, err := moduleRoot()
	if err != nil {
		t.Fatalf("cannot find the module: %v", err)
	}
	return root
}

// build is one way of building the tools, which is done once.
type build struct {
	folder string
	race   bool
	once   sync.Once
	output []byte
	err    error
}

var releaseBuild, raceBuild = build{folder: "bin"}, build{folder: "race", race: true}

// Binary builds the tools as they are released, and returns the path of the named one.
func Binary(t testing.TB, name string) string { return releaseBuild.path(t, name) }

// RaceBinary is Binary with the race detector.
func RaceBinary(t testing.TB, name string) string { return raceBuild.path(t, name) }

func (b *build) path(t testing.TB, name string) string {
	t.Helper()
	root := Root(t)
	bin := filepath.Join(root, ".build", b.folder)
	b.once.Do(func() { b.output, b.err = buildTools(root, bin, b.race) })
	if b.err != nil {
		t.Fatalf("cannot build the tools: %v\n%s", b.err, b.output)
	}
	return filepath.Join(bin, name)
}

func buildTools(root, bin string, race bool) ([]byte, error) {
	if err := os.MkdirAll(bin, 0o777); err != nil {
		return nil, err
	}
	// Test packages run side by side; the later ones find the binaries up to date.
	lock, err := os.Open(bin)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return nil, err
	}
	command := exec.Command("go", "build", "-trimpath", "-tags=grpcnotrace", fmt.Sprint("-race=", race), "-o", bin+"/", "./tools/...")
	command.Dir = root
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	if race {
		command.Env = append(command.Env, "CGO_ENABLED=1")
	}
	return command.CombinedOutput()
}

// Missing skips a test for want of a tool, but fails it in CI, where every tool must be installed.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is missing; scripts/install-tools installs it", what)
	}
	t.Skipf("%s is missing; scripts/install-tools installs it", what)
}

// ToolsDir is where scripts/install-tools puts what the system's packages do not have.
func ToolsDir() string {
	if dir := os.Getenv("GPUSHARD_TOOLS"); dir != "" {
		return dir
	}
	return filepath.Join(os.Getenv("HOME"), ".cache", "gpushard-tools")
}

// Tool returns the path of a program on PATH, in /usr/sbin or among the installed tools.
func Tool(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name, filepath.Join(ToolsDir(), "conda", "bin", name)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Missing(t, name)
	return ""
}

// Outside returns the path of outside data kept beside the checkout, and skips the test without it.
func Outside(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(t), "..", "shared", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("outside data %s is absent", name)
	}
	return path
}

// Dir returns a scratch folder that every user can enter. It is not under /tmp, which Bazel's sandbox replaces.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("/var/tmp", "gpushard-test-")
	if err == nil {
		err = os.Chmod(dir, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if os.RemoveAll(dir) != nil {
			// Bazel leaves read-only folders.
			_ = exec.Command("chmod", "-R", "u+rwX", dir).Run()
			_ = os.RemoveAll(dir)
		}
	})
	return dir
}

// WriteFiles writes a tree of files under dir. Those that start with #! are executable.
func WriteFiles(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path, mode := filepath.Join(dir, name), os.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), mode); err != nil {
			t.Fatal(err)
		}
	}
}

// ReadFile returns a file's content.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
