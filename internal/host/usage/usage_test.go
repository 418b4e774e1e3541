package usage

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/host/gpu"
)

var device = gpu.Device{ID: "amd-0", Vendor: gpu.AMD, RenderMinor: 128, KFDID: 7}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startMeter returns a meter whose device nodes are plain files.
func startMeter(t *testing.T, simulated string) *Meter {
	dev, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	must(t, os.WriteFile(dev+"/kfd", nil, 0o600))
	m := newMeter(t.TempDir(), dev, gpu.Host{Devices: []gpu.Device{device}, Simulated: simulated})
	t.Cleanup(m.Close)
	return m
}

// start runs a script until it prints a line, and leaves it running. $0 is the device node.
func start(t *testing.T, m *Meter, script string) (pid int) {
	shell := exec.Command("sh", "-c", script, m.dev+"/kfd")
	input, err := shell.StdinPipe()
	must(t, err)
	output, err := shell.StdoutPipe()
	must(t, err)
	must(t, shell.Start())
	t.Cleanup(func() { _, _ = input.Close(), shell.Wait() })
	_, err = bufio.NewReader(output).ReadString('\n')
	must(t, err)
	return shell.Process.Pid
}

func TestWhetherAGPUWasUsed(t *testing.T) {
	const wait = "echo; read line"
	used, unused := Usage{UsedGPU: new(true), GPUs: new(1)}, Usage{UsedGPU: new(false), GPUs: new(0), PeakGPUMemory: new(uint64(0))}
	for name, test := range map[string]struct {
		simulated, neighbour, script string
		want                         Usage
	}{
		"never":                      {script: wait, want: unused},
		"by a grandchild":            {script: `( (exec 3<"$0"; ` + wait + `); :); :`, want: used},
		"between two samples":        {script: `true <"$0"; ` + wait},
		"by a neighbour, throughout": {neighbour: `exec 3<"$0"; ` + wait, script: wait, want: unused},
		"by a neighbour, briefly":    {neighbour: `true <"$0"; ` + wait, script: wait},
		"simulated":                  {simulated: "1xgfx942", script: `exec 3<"$0"; ` + wait},
	} {
		t.Run(name, func(t *testing.T) {
			m := startMeter(t, test.simulated)
			watch := m.Begin([]gpu.Device{device}, true)
			if test.neighbour != "" {
				start(t, m, test.neighbour)
			}
			watch.Follow(start(t, m, test.script), Command)
			got := watch.End()
			if got.PeakHostMemory == nil {
				t.Error("the host's memory is unknown")
			}
			got.PeakHostMemory = nil
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestATreeThatWasNeverFollowedIsUnknown(t *testing.T) {
	if got := startMeter(t, "").Begin(nil, true).End(); got != (Usage{}) {
		t.Errorf("got %+v", got)
	}
}

func TestHostMemoryAddsUp(t *testing.T) {
	const each = 24 << 20
	m := startMeter(t, "")
	watch := m.Begin(nil, true)
	// Each dd fills its buffer, and then blocks on a pipe from which one byte is read.
	fill := fmt.Sprintf("dd if=/dev/zero bs=%d count=1 2>/dev/null | { head -c1 >/dev/null;", each)
	watch.Follow(start(t, m, fmt.Sprintf("exec 4<&0; %s %[1]s echo; read line <&4; } }", fill)), Command)
	if got := watch.End().PeakHostMemory; got == nil || *got < 2*each || *got > 3*each {
		t.Errorf("got %v, want two times %d and a little", got, each)
	}
}

func TestKFDsCountOnTheHost(t *testing.T) {
	m := startMeter(t, "")
	watch := m.Begin([]gpu.Device{device, {ID: "idle", Vendor: gpu.AMD, KFDID: 8}}, true)
	pid := start(t, m, `exec 3<"$0"; echo; read line`)
	folder := fmt.Sprint(m.sys, "/class/kfd/kfd/proc/", pid)
	must(t, os.MkdirAll(folder, 0o755))
	must(t, os.WriteFile(folder+"/vram_7", []byte("1073741824\n"), 0o600))
	must(t, os.WriteFile(folder+"/vram_8", []byte("2097152\n"), 0o600))
	watch.Follow(pid, Command)
	got, want := watch.End(), Usage{UsedGPU: new(true)}
	if got.PeakHostMemory = nil; inHostNamespace() {
		want.GPUs, want.PeakGPUMemory = new(1), new(uint64(1<<30))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestFdinfo(t *testing.T) {
	const (
		newer = "pos:\t0\ndrm-driver:\tamdgpu\ndrm-client-id:\t5\ndrm-total-vram:\t9 MiB\ndrm-resident-vram:\t3 MiB\ndrm-resident-gtt:\t4096\ndrm-memory-vram:\t3072 KiB\n"
		older = "drm-client-id:\t6\ndrm-memory-vram:\t2048 KiB\ndrm-memory-gtt: \t8 KiB\n"
	)
	infos := []string{newer, older, newer, "pos:\t0\n"}
	if got := clientMemory(infos, false); got != 5<<20 {
		t.Errorf("a card: got %d", got)
	}
	if got := clientMemory(infos, true); got != 5<<20+12<<10 {
		t.Errorf("an APU: got %d", got)
	}
}
