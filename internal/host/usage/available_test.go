package usage

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAvailableMemoryHeedsTheTightestGroup(t *testing.T) {
	top := t.TempDir()
	for name, text := range map[string]string{
		"proc/meminfo": "MemTotal: 900 kB\nMemAvailable: 800 kB\n", "proc/self/cgroup": "0::/job/step\n",
		"cgroup/job/step/memory.max": "max\n", "cgroup/job/memory.max": "500000\n", "cgroup/job/memory.stat": "anon 100000\nfile 300000\n",
	} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(top, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(top, name), []byte(text), 0o600))
	}
	if got := availableMemory(top+"/proc", top+"/cgroup"); got != 400000 {
		t.Errorf("in a group, got %d", got)
	}
	if got := availableMemory(top+"/proc", top+"/none"); got != 800<<10 {
		t.Errorf("with no limit, got %d", got)
	}
}
