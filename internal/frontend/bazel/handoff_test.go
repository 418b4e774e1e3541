package bazel

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/host/gpu"
)

type edit func(*config.Settings)

func handoffFor(t *testing.T, env environ.Env, change edit) Handoff {
	t.Helper()
	settings := config.Defaults()
	settings.Simulate = "4xgfx942"
	change(&settings)
	host, err := gpu.Discover(nil, settings.Simulate)
	if err != nil {
		t.Fatal(err)
	}
	pool, err := gpu.SelectPool(host, nil, settings.GPUs, settings.Arch)
	if err != nil {
		t.Fatal(err)
	}
	return newHandoff(settings, env, pool)
}

func keyFor(t *testing.T, change edit) string {
	handoff := handoffFor(t, nil, change)
	data, err := json.Marshal([]any{handoff.Keyed, handoff.Rules})
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestOnlyWhatChangesAResultIsKeyed(t *testing.T) {
	base := keyFor(t, func(*config.Settings) {})
	for name, change := range map[string]edit{
		"pool": func(s *config.Settings) { s.GPUs, s.GPULimit, s.Simulate, s.Arch = "1,5", 2, "8xgfx942", "gfx942" },
		"caps": func(s *config.Settings) { s.JobsPerGPU, s.MaxJobs, s.Wait = 7, 3, time.Minute },
		"paths": func(s *config.Settings) {
			s.File, s.LeaseDir, s.ReportDir, s.Cache, s.HealthCheck = "/a", "/b", "/c", "/d", "/e"
		},
	} {
		if got := keyFor(t, change); got != base {
			t.Errorf("%s changed the key to %s", name, got)
		}
	}
	for name, change := range map[string]edit{
		"hardware":   func(s *config.Settings) { s.Simulate = "4xgfx90a" },
		"count":      func(s *config.Settings) { s.Count = 2 },
		"retries":    func(s *config.Settings) { s.Retries = 1 },
		"timeout":    func(s *config.Settings) { s.Timeout = time.Minute },
		"pattern":    func(s *config.Settings) { s.Patterns = []config.Pattern{{Regex: "x"}} },
		"workaround": func(s *config.Settings) { s.Workarounds = []config.Workaround{{Name: "w"}} },
		"trial":      func(s *config.Settings) { s.Trial.ID = "1" },
	} {
		if keyFor(t, change) == base {
			t.Errorf("%s did not change the key", name)
		}
	}
	all := func(gpus string) edit {
		return func(s *config.Settings) {
			s.GPUs, s.Tests = gpus, []config.TestRule{{Set: map[string]string{"count": "all"}}}
		}
	}
	if keyFor(t, all("0,1")) == keyFor(t, all("0-2")) || keyFor(t, all("0,1")) != keyFor(t, all("2,3")) {
		t.Error(`with count = "all" the pool's size, and only that, must be keyed`)
	}
}

// runfiles lays the repository out as a sandbox does, and returns the path that starts the wrapper.
func runfiles(t *testing.T, repo repository, handoff Handoff, declared ...string) string {
	t.Helper()
	if err := errors.Join(repo.copyProgram(false), repo.write(handoff)); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for _, name := range append(declared, wrapperFile, keyedFile, rulesFile) {
		if err := os.Symlink(filepath.Join(repo.dir, name), filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, wrapperFile)
}

func TestTheWrapperGetsWhatTheFrontEndHad(t *testing.T) {
	env := environ.Env{"HSA_OVERRIDE_GFX_VERSION=9.4.2", "GPUSHARD_LEASE=outer"}
	want := config.Defaults()
	want.Simulate, want.JobsPerGPU, want.MaxJobs, want.Wait, want.HealthCheck, want.Retries = "2xgfx90a", 3, 5, time.Second, "true", 2
	repo := repository{dir: t.TempDir()}
	wrapper := runfiles(t, repo, handoffFor(t, env, func(s *config.Settings) { *s = want }))
	handoff, err := FindHandoff(wrapper)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, handoff.Settings()) + cmp.Diff(env, handoff.Restore(nil)); diff != "" {
		t.Error(diff)
	}
	if err := handoff.CheckPool(handoff.Local.Pool, env); err != nil {
		t.Error(err)
	}

	if err := os.Remove(filepath.Join(repo.dir, localFile)); err != nil {
		t.Fatal(err)
	}
	if handoff, err = FindHandoff(wrapper); err != nil || handoff.Local != nil {
		t.Fatalf("without the local file: %+v, %v", handoff, err)
	}
	other := handoffFor(t, nil, func(*config.Settings) {}).Local.Pool
	if err := handoff.CheckPool(other, env); err == nil || !strings.Contains(err.Error(), "cached for simulated gfx90a") {
		t.Errorf("other hardware gave %v", err)
	}
	if handoff, err = FindHandoff(filepath.Join(t.TempDir(), "gpushard")); handoff != nil || err != nil {
		t.Errorf("with no files: %+v, %v", handoff, err)
	}
}

func TestAnotherFormatIsRefused(t *testing.T) {
	handoff := handoffFor(t, nil, func(*config.Settings) {})
	handoff.Local.FormatVersion++
	if _, err := FindHandoff(runfiles(t, repository{dir: t.TempDir()}, handoff)); err == nil || !strings.Contains(err.Error(), "its format is 2") {
		t.Errorf("got %v", err)
	}
}
