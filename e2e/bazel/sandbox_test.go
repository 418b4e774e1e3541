package bazel_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

func (w *workspace) underTmp(t *testing.T) {
	// The sandbox replaces /tmp, which here holds both the leases and the wrapper.
	tmp, err := os.MkdirTemp("/tmp", "gpushard-test-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(tmp) })
	w.with("XDG_CACHE_HOME", tmp).gpushard(t, "--gpus 1 --lease-dir "+tmp+"/leases test //core:show -t-").Want(t, 0, "leased=1")
	events, _ := filepath.Glob(tmp + "/gpushard/bazel/*/*/private")
	if info, err := os.Stat(strings.Join(events, "")); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the folder of the build events: %v, %v", info, err)
	}
}

func (w *workspace) privateLeases(t *testing.T) {
	shm, err := os.MkdirTemp("/dev/shm", "gpushard-test-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(shm) })
	w.gpushard(t, "--lease-dir "+shm+"/leases test //core:show -t- --sandbox_tmpfs_path="+shm).Want(t, 3, "is private to this test's sandbox")
	w.wantStatuses(t, map[string]result.Status{"//core:show": result.Infrastructure})
}

// withoutLocalFile shows the wrapper what a remote worker would: the keyed file alone, and GPUs of its own.
func (w *workspace) withoutLocalFile(t *testing.T) {
	onWorker := func(flags ...string) harness.Result {
		fragment := w.run(t, append([]string{"gpushard", "bazelrc", "test"}, flags...)...).Want(t, 0).Stdout
		w.write(t, ".bazelrc", fragment)
		_, rest, _ := strings.Cut(fragment, "=gpushard_wrapper=")
		repository, _, _ := strings.Cut(rest, "\n")
		if err := os.Remove(filepath.Join(repository, "gpushard-local.json")); err != nil {
			t.Fatal(err)
		}
		return w.run(t, w.bazel, "test", "//core:show", "--test_env=GPUSHARD_SIMULATE=1xgfx90a", "--test_env=GPUSHARD_LEASE_DIR="+w.meet+"/leases")
	}
	onWorker().Want(t, 3, "would be cached for simulated gfx942", "but it is on simulated gfx90a")
	if test, _ := junit.ReadRecord(filepath.Join(w.dir, "bazel-testlogs/core/show/test.xml")); test.Last().ExitCode != 125 {
		t.Errorf("record = %+v, want exit code 125", test)
	}
	// A remote run needs no GPU here, and takes the worker's as they are. Printing flags contacts no executor.
	w = w.with("GPUSHARD_SIMULATE", "")
	onWorker("--remote_executor=grpc://executor.invalid", "--strategy=TestRunner=remote").Want(t, 0, "arch=gfx90a")
}

func (w *workspace) hermetic(t *testing.T) {
	flags := []string{"--experimental_use_hermetic_linux_sandbox", "--sandbox_add_mount_pair=" + w.meet}
	for _, dir := range []string{"/bin", "/etc", "/lib", "/lib64", "/usr"} {
		if _, err := os.Stat(dir); err == nil {
			flags = append(flags, "--sandbox_add_mount_pair="+dir)
		}
	}
	w.gpushard(t, "--gpus 1 test //core:show -t-", flags...).Want(t, 0, "leased=1")
}
