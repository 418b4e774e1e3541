package amdhost

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/host/checkup"
	"gpushard/internal/host/gpu"
)

//go:embed testdata/replayed_nvml.c
var nvmlSource string

// unknown is what the stand-in NVML takes for a figure that the real one did not give.
const unknown = "-1"

// replayNVIDIA returns env with an NVML that answers as the one in the bundle did, if it had one.
func replayNVIDIA(t testing.TB, host *Host, env environ.Env, bundle checkup.Bundle) environ.Env {
	t.Helper()
	versions := bundle.Listing.Versions
	if versions.NVIDIADriver == "" {
		return env
	}
	var cudaMajor, cudaMinor int
	_, _ = fmt.Sscanf(versions.CUDA, "%d.%d", &cudaMajor, &cudaMinor)
	dir := harness.Dir(t)
	harness.WriteFiles(t, dir, map[string]string{
		"nvml.c": nvmlSource,
		"host.h": fmt.Sprintf("#define DRIVER %s\n#define CUDA %d\n#define DEVICES %s\n",
			cString(versions.NVIDIADriver), cudaMajor*1000+cudaMinor*10, strings.Join(nvmlDevices(bundle), " ")),
	})
	harness.Run(t, dir, os.Environ(), harness.Tool(t, "gcc"), "-shared", "-fPIC", "-o", "libnvidia-ml.so.1", "nvml.c").Want(t, 0)
	host.Run(t, "", os.Environ(), "touch", "/dev/nvidiactl").Want(t, 0)
	return env.With("GPUSHARD_NVML_LIBRARY", filepath.Join(dir, "libnvidia-ml.so.1"))
}

// nvmlDevices returns a C initializer for each card, followed by those of its MIG instances.
func nvmlDevices(bundle checkup.Bundle) (rows []string) {
	for _, g := range bundle.Listing.GPUs {
		if g.Vendor != gpu.NVIDIA {
			continue
		}
		var capability int
		_, _ = fmt.Sscanf(g.Arch, "sm_%d", &capability)
		row := func(kind, uuid string) {
			reading := readingOf(bundle, g, kind == "MIG_CARD")
			rows = append(rows, fmt.Sprintf("{%s, %s, %s, %s, %d, %d, %t, %s, %s, %s, %s},",
				kind, cString(uuid), cString(valueOf(g.Name)), cString(g.Card), capability, g.CUs, reading.Lost,
				cNumber(g.VRAM), cNumber(reading.MemoryUsed), cNumber(reading.BusyPercent), cNumber(reading.UncorrectableECC)))
		}
		switch {
		case g.Partition == nil:
			row("CARD", valueOf(g.UUID))
		case *g.Partition == 0:
			// A bundle lists the instances of a card in MIG mode, and not the card.
			row("MIG_CARD", fmt.Sprintf("GPU-ffffffff-0000-0000-0000-%012x", g.Index))
			fallthrough
		default:
			row("INSTANCE", valueOf(g.UUID))
		}
	}
	for _, fault := range bundle.Listing.Faults {
		if fault.Vendor == gpu.NVIDIA && fault.Kind == gpu.FaultLost {
			rows = append(rows, "{LOST_CARD},")
		}
	}
	return rows
}

// readingOf returns a GPU's reading, which is empty if the user's masks hid it. With ofCard, that of
// any instance on its card will do, since each has the card's counters.
func readingOf(bundle checkup.Bundle, want gpu.Listed, ofCard bool) checkup.Reading {
	for _, g := range bundle.Listing.GPUs {
		i := slices.IndexFunc(bundle.Readings, func(r checkup.Reading) bool { return r.ID == g.ID })
		if i >= 0 && (g.ID == want.ID || ofCard && g.Card == want.Card) {
			return bundle.Readings[i]
		}
	}
	return checkup.Reading{}
}

// cString escapes every byte, since the text is somebody else's and gets compiled.
func cString(text string) string {
	var escaped strings.Builder
	for _, b := range []byte(text) {
		fmt.Fprintf(&escaped, `\%03o`, b)
	}
	return `"` + escaped.String() + `"`
}

func cNumber[T int | uint64](number *T) string {
	if number == nil {
		return unknown
	}
	return fmt.Sprint(*number)
}

func valueOf(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
