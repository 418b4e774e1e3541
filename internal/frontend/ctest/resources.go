package ctest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/host/gpu"
)

// usualSlots is how many slots a GPU has if no spec file says, which makes them percent as in RAPIDS.
const usualSlots = 100

// resourceGroup is what one process of a test asks for in RESOURCE_GROUPS.
type resourceGroup struct {
	Requirements []struct {
		Type  string `json:".type"`
		Slots int
	}
}

// isGPU recognises the usual names for the resource, and those of AMD's libraries, such as gfx90a.
func isGPU(resource string) bool {
	return strings.Contains(resource, "gpu") || strings.HasPrefix(resource, "gfx")
}

// slotsPerGPU reads the size of a GPU from a resource spec file. ctest reports a bad file itself.
func slotsPerGPU(specFile string) (slots int) {
	var spec struct {
		Local []map[string][]struct{ Slots int }
	}
	data, _ := os.ReadFile(specFile)
	_ = json.Unmarshal(data, &spec)
	for _, resources := range spec.Local {
		for resource, units := range resources {
			if isGPU(resource) && len(units) > 0 {
				slots = max(slots, units[0].Slots, 1)
			}
		}
	}
	return cmp.Or(slots, usualSlots)
}

// declaredByGroups reads RESOURCE_GROUPS as a need: a GPU for each time that it asks for one, shared
// with no more tests than its slots leave room for.
func (c *call) declaredByGroups(groups []resourceGroup, slotsPerGPU int) config.Declaration {
	count, largest := 0, 1
	for _, group := range groups {
		for _, requirement := range group.Requirements {
			if isGPU(requirement.Type) {
				count, largest = count+1, max(largest, requirement.Slots)
			}
		}
	}
	if count == 0 {
		return config.Declaration{}
	}
	fit := max(slotsPerGPU/largest, 1)
	if pool := len(c.Runner.Pool().Devices); count > pool && count <= pool*fit { // ctest would put several on one GPU too
		count, fit = pool, 1
	}
	set := map[string]string{"count": strconv.Itoa(count)}
	if fit == 1 {
		set["exclusive"] = "true"
	} else if fit < c.Runner.JobsPerGPU() {
		set["jobs-per-gpu"] = strconv.Itoa(fit)
	}
	return config.Declaration{Source: "RESOURCE_GROUPS", Set: set}
}

// withGroups names the lease in the variables by which ctest tells a test its resources. Resources
// that are not GPUs stay as ctest set them.
func withGroups(env environ.Env, groups []resourceGroup, devices []gpu.Device) environ.Env {
	if len(devices) == 0 {
		return env
	}
	next := 0
	for i, group := range groups {
		allocations := map[string][]string{}
		for _, requirement := range group.Requirements {
			if isGPU(requirement.Type) {
				id := deviceID(env, devices, next%len(devices))
				allocations[requirement.Type] = append(allocations[requirement.Type], fmt.Sprintf("id:%s,slots:%d", id, requirement.Slots))
				next++
			}
		}
		prefix := fmt.Sprint("CTEST_RESOURCE_GROUP_", i)
		types := strings.FieldsFunc(env.Get(prefix), func(r rune) bool { return r == ',' })
		for resource, units := range allocations {
			types, env = append(types, resource), env.With(prefix+"_"+strings.ToUpper(resource), strings.Join(units, ";"))
		}
		slices.Sort(types)
		env = env.With(prefix, strings.Join(slices.Compact(types), ","))
	}
	if next == 0 {
		return env
	}
	if devices[0].Vendor == gpu.NVIDIA {
		env = env.With("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
	}
	return env.With("CTEST_RESOURCE_GROUP_COUNT", strconv.Itoa(len(groups)))
}

// deviceID names a leased device as the test's launcher will read it. On AMD, a number in HIP's mask
// or in hipSetDevice counts within the lease. On NVIDIA a launcher replaces the only mask, so it needs
// the host's number; but Kokkos, which sets CTEST_KOKKOS_DEVICE_TYPE, counts within the mask.
func deviceID(env environ.Env, devices []gpu.Device, place int) string {
	switch device := devices[place]; {
	case device.Vendor != gpu.NVIDIA || env.Has("CTEST_KOKKOS_DEVICE_TYPE"):
		return strconv.Itoa(place)
	case device.Partitioned:
		return device.UUID
	default:
		return strconv.Itoa(device.CardIndex)
	}
}
