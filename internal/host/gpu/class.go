package gpu

import (
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
)

// Class is what about a pool can change a test's result. Equal hosts have equal classes, whichever
// and however many of their GPUs are in the pool. It can be compared with ==.
type Class struct {
	Arch string `json:"arch"`
	// Model gives CUs, chiplets and VRAM, since very different cards and partitions share an architecture.
	Model  string `json:"model"`
	Driver string `json:"driver,omitempty"`
	ROCm   string `json:"rocm,omitempty"`
	// Override holds the HSA_OVERRIDE_GFX_VERSION settings, which change what code is run.
	Override  string `json:"override,omitempty"`
	Simulated bool   `json:"simulated,omitempty"`
}

// Class returns the pool's hardware class. An empty pool has the zero class.
func (p Pool) Class(env environ.Env) Class {
	if len(p.Devices) == 0 {
		return Class{}
	}
	class := Class{
		Arch:      p.Devices[0].Arch,
		Model:     strings.Join(distinctModels(p.Devices), " or "),
		Driver:    p.Host.Versions.NVIDIADriver,
		Simulated: p.Host.Simulated != "",
	}
	if p.Devices[0].Vendor == AMD {
		class.Driver, class.ROCm = p.Host.Versions.AMDDriver, p.Host.withROCm().Versions.ROCm
		class.Override = strings.Join(Overrides(env), " ")
	}
	return class
}

// Overrides returns env's HSA_OVERRIDE_GFX_VERSION entries, sorted. A front end whose tool drops
// the environment must pass them on, since the class promises them.
func Overrides(env environ.Env) environ.Env {
	var overrides environ.Env
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "HSA_OVERRIDE_GFX_VERSION") {
			overrides = overrides.With(name, value)
		}
	}
	slices.Sort(overrides)
	return overrides
}

func (c Class) String() string {
	if c == (Class{}) {
		return "no GPU"
	}
	text := c.Arch + " (" + c.Model + ")"
	if c.Simulated {
		text = "simulated " + text
	}
	for _, part := range [][2]string{{"driver ", c.Driver}, {"ROCm ", c.ROCm}, {"", c.Override}} {
		if part[1] != "" {
			text += ", " + part[0] + part[1]
		}
	}
	return text
}

func distinctModels(devices []Device) []string {
	names := make([]string, len(devices))
	for i, device := range devices {
		names[i] = device.model()
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// model rounds VRAM, of which firmware and retired pages take a little more on one card than on its twin.
func (d Device) model() string {
	unit := uint64(1 << 30)
	if d.VRAM < unit {
		unit = 1 << 20
	}
	vram := console.Size((d.VRAM + unit/2) / unit * unit)
	return fmt.Sprintf("%s, %s, %s", console.Count(d.CUs, "CU"), console.Count(d.Chiplets, "chiplet"), vram)
}
