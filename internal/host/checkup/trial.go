package checkup

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"gpushard/internal/host/gpu"
	"gpushard/third_party/gpuruntime"
	"gpushard/third_party/nvml"
)

const (
	// TrialFlag is the hidden flag of `gpushard doctor` that makes it the self-test's child.
	TrialFlag = "self-test-child"
	// trialBuffer is the size of each of two buffers: enough to show in the readings, and fine on any GPU.
	trialBuffer = 64 << 20
	// trialReportFD keeps the report apart from whatever a runtime prints.
	trialReportFD = 3
)

// Trial is what the vendor's runtime told a child process that was pinned to one GPU.
type Trial struct {
	// Library is the runtime that was loaded. NoRuntime means that none could be.
	NoRuntime       bool   `json:"no_runtime,omitempty"`
	Library         string `json:"library,omitempty"`
	Visible         int    `json:"visible"`
	PCI             string `json:"pci,omitempty"`
	UUID            string `json:"uuid,omitempty"`
	Multiprocessors int    `json:"multiprocessors"`
	// The memory figures are from when the buffers were held.
	TotalMemory uint64 `json:"total_memory_bytes"`
	FreeMemory  uint64 `json:"free_memory_bytes"`
	// Error is the step that failed, and empty if the data came back whole.
	Error string `json:"error,omitempty"`
}

// runtimeLibraries lists where a vendor's runtime may be. A bare name is left to the dynamic loader.
func runtimeLibraries(host gpu.Host, vendor gpu.Vendor) (paths []string) {
	if vendor == gpu.NVIDIA {
		return nvml.Places("libcuda.so.1")
	}
	for _, folder := range append(host.Libraries.ROCmFolders(), "") {
		for _, name := range gpu.HIPLibraryNames() {
			if _, err := os.Stat(filepath.Join(folder, name)); err == nil || folder == "" {
				paths = append(paths, filepath.Join(folder, name))
			}
		}
	}
	return paths
}

// RunTrial is the self-test's child. It is a process of its own because a runtime reads the masks
// once, and may abort or hang. It reports, and then keeps its memory until stdin closes.
func RunTrial(vendor gpu.Vendor, libraries []string, stdin io.Reader) error {
	runtime.LockOSThread()
	api := gpuruntime.HIP
	if vendor == gpu.NVIDIA {
		api = gpuruntime.CUDA
	}
	var trial Trial
	if err := trial.run(api, libraries); err != nil {
		trial.Error = err.Error()
	}
	if err := json.NewEncoder(os.NewFile(trialReportFD, "the report")).Encode(trial); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, stdin)
	return err
}

func (t *Trial) run(api gpuruntime.API, libraries []string) error {
	library, err := gpuruntime.Load(api, libraries)
	if t.NoRuntime = err != nil; t.NoRuntime {
		return err
	}
	t.Library = library.Path
	if t.Visible, err = library.Start(); err != nil {
		return err
	}
	if t.Visible != 1 {
		return nil // it must not touch a GPU that was not leased
	}
	t.PCI, t.UUID, t.Multiprocessors = library.PCI(), library.UUID(), library.Multiprocessors()
	if err := library.Select(); err != nil {
		return err
	}
	if err := roundTrip(library); err != nil {
		return err
	}
	t.FreeMemory, t.TotalMemory, err = library.Memory()
	return err
}

func roundTrip(library gpuruntime.Runtime) error {
	first, firstErr := library.Allocate(trialBuffer)
	second, secondErr := library.Allocate(trialBuffer)
	if err := cmp.Or(firstErr, secondErr); err != nil {
		return err
	}
	sent, received := make([]byte, trialBuffer), make([]byte, trialBuffer)
	// The data differs each time, so what an earlier trial left in memory cannot pass for it.
	_, _ = rand.Read(sent)
	if err := library.ToDevice(first, sent); err != nil {
		return err
	}
	if err := library.OnDevice(second, first, trialBuffer); err != nil {
		return err
	}
	if err := library.ToHost(received, second); err != nil {
		return err
	}
	if !bytes.Equal(sent, received) {
		return errors.New("the data that was read back is not what was written")
	}
	return nil
}
