package gpu

import (
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const instanceFolder = nvidiaProc + "/capabilities/gpu0/mig/gi1"

func cachedHost() nvidiaHost {
	return nvidiaHost{Driver: "580", Devices: []Device{
		{ID: "GPU-a", UUID: "GPU-a", Vendor: NVIDIA, Arch: "sm_90"},
		{ID: "GPU-b", UUID: "GPU-b", Vendor: NVIDIA, Arch: "sm_90", Index: 1, CardIndex: 1},
	}}
}

func cachedSystem(t *testing.T) system {
	s := system(t.TempDir())
	for _, path := range []string{"/dev/shm/other", nvidiaControl, "/dev/nvidia0", nvidiaProc + "/version", instanceFolder + "/ci0/access"} {
		s.write(t, path, "")
	}
	s.nvidiaCache("").store(cachedHost())
	return s
}

func TestCacheAnswersForNVML(t *testing.T) {
	same(t, "devices", cachedHost().Devices, cachedSystem(t).discover(nil).Devices)
}

func TestCacheIsDroppedOnChange(t *testing.T) {
	for name, path := range map[string]string{
		"boot":             "/proc/sys/kernel/random/boot_id",
		"driver":           nvidiaProc + "/version",
		"device":           "/dev/nvidia1",
		"card":             nvidiaProc + "/gpus/0000:3b:00.0/information",
		"MIG instance":     instanceFolder + "/ci1/access",
		"MIG device nodes": "/dev/nvidia-caps/nvidia-cap12",
	} {
		s := cachedSystem(t)
		s.write(t, path, "changed")
		if _, ok := s.nvidiaCache("").load(); ok {
			t.Errorf("the cache outlived a change of %s", name)
		}
	}
}

func TestCacheTrustsOnlyItsOwnFile(t *testing.T) {
	old := time.Now().Add(-2 * nvidiaCacheLife)
	cases := map[string]func(path, other string) error{
		"old":         func(path, _ string) error { return os.Chtimes(path, old, old) },
		"damaged":     func(path, _ string) error { return os.Truncate(path, 40) },
		"open to all": func(path, _ string) error { return os.Chmod(path, 0o666) },
		"hard link":   os.Link,
		"symlink":     func(path, other string) error { return errors.Join(os.Rename(path, other), os.Symlink(other, path)) },
		"pipe":        func(path, _ string) error { return errors.Join(os.Remove(path), unix.Mkfifo(path, 0o600)) },
	}
	if os.Geteuid() == 0 {
		cases["another's"] = func(path, _ string) error { return os.Chown(path, 65534, 65534) }
	}
	for name, spoil := range cases {
		t.Run(name, func(t *testing.T) {
			cache := cachedSystem(t).nvidiaCache("")
			other := cache.path + ".other"
			wantError(t, spoil(cache.path, other), "")
			if _, ok := cache.load(); ok {
				t.Fatal("the file was trusted")
			}
			before, _ := os.ReadFile(other)
			cache.store(nvidiaHost{Driver: "new"})
			after, _ := os.ReadFile(other)
			same(t, "the link's target", before, after)
			stored, _ := cache.load()
			same(t, "driver after a new store", "new", stored.Driver)
		})
	}
}

func TestVerifyNVIDIA(t *testing.T) {
	second := cachedHost().Devices[1]
	second.Index, second.CardIndex = 0, 0
	lost := []Fault{{Kind: FaultLost}}
	for name, test := range map[string]struct {
		now     nvidiaHost
		byIndex bool
		want    string
	}{
		"nothing":    {now: cachedHost()},
		"driver":     {now: nvidiaHost{Driver: "590", Devices: cachedHost().Devices}, want: `is now "590"`},
		"not passed": {now: nvidiaHost{Driver: "580", Devices: []Device{second}}, want: "GPU 0 (GPU-a) is gone"},
		"one died":   {now: nvidiaHost{Driver: "580", Devices: []Device{second}, Faults: lost}},
		"renumbered": {now: nvidiaHost{Driver: "580", Devices: []Device{second}, Faults: lost}, byIndex: true, want: "is gone"},
	} {
		t.Run(name, func(t *testing.T) {
			s := cachedSystem(t)
			pool, err := SelectPool(s.discover(nil), nil, "", "")
			wantError(t, err, "")
			pool.Host.CUDAIndices = test.byIndex
			s.nvidiaCache("").store(test.now)
			wantError(t, pool.verify(s), test.want)
		})
	}
}
