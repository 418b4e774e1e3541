package lease_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gpushard/internal/host/lease"
)

func TestADamagedQuarantineKeepsEveryGPUUntilItIsCleared(t *testing.T) {
	for name, damage := range map[string]func(path string) error{
		"torn":       func(path string) error { return os.Truncate(path, 10) },
		"emptied":    func(path string) error { return os.Truncate(path, 0) },
		"unreadable": func(path string) error { return os.Chmod(path, 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			dir, entry := newDir(t), lease.Quarantine{GPU: "other", Until: time.Now().Add(time.Hour)}
			must(t, dir.Quarantine(t.Context(), entry))
			must(t, damage(filepath.Join(dir.Path, "gpushard.quarantine.v1")))
			must(t, dir.Quarantine(t.Context(), entry)) // this rewrites the file, and must not forget the damage
			if _, err := dir.Acquire(t.Context(), wholeGPU, hostOf(1), nil); !errors.Is(err, lease.ErrQuarantined) {
				t.Errorf("a request for a GPU gave %v", err)
			}
			lock, err := dir.Acquire(t.Context(), wholeGPU, []lease.GPU{lease.Lock("port")}, nil)
			must(t, err)
			lock.Release()
			must(t, dir.ClearQuarantine(t.Context(), lease.AnyGPU))
			acquire(t, dir)
		})
	}
}
