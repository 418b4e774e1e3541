package junit

import (
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/result"
)

const (
	propertyPrefix = "gpushard."
	propertyGroup  = propertyPrefix + "group"
	// PropertyTest is the suite property that names the test which the suite came from.
	PropertyTest = propertyPrefix + "test"
)

// stamper returns a function that replaces our properties on a suite with the facts of the attempt that it came from.
func stamper(test result.Test, attempt result.Attempt) func(*Suite) {
	var ours []Property
	add := func(name, value string) {
		if value != "" {
			ours = append(ours, Property{propertyPrefix + name, value})
		}
	}
	add("test", test.Name)
	add("status", string(test.Status))
	if test.Cached {
		add("cached", "true")
	} else if len(attempt.GPUs) > 0 {
		add("gpus", joinGPUs(attempt.GPUs, func(g result.GPU) string { return strconv.Itoa(g.Index) }))
		add("gpu_ids", joinGPUs(attempt.GPUs, func(g result.GPU) string { return g.ID }))
		add("gpu_pci", joinGPUs(attempt.GPUs, func(g result.GPU) string { return g.PCI }))
		add("gpu_arch", attempt.GPUs[0].Arch)
		if !attempt.Queued.IsZero() {
			add("wait_seconds", formatSeconds(attempt.Wait().Seconds()))
		}
	}
	add("simulated", test.Simulated)
	add("cause", string(attempt.Cause))
	add("group", attempt.Group)
	for _, name := range attempt.Workarounds {
		add("workaround", name)
	}
	return func(suite *Suite) {
		theirs := slices.DeleteFunc(suite.Properties, func(p Property) bool { return strings.HasPrefix(p.Name, propertyPrefix) })
		suite.Properties = slices.Concat(ours, theirs)
		if suite.Timestamp == "" && !attempt.Start.IsZero() {
			suite.Timestamp = attempt.Start.UTC().Format("2006-01-02T15:04:05Z")
		}
	}
}

func joinGPUs(gpus []result.GPU, field func(result.GPU) string) string {
	var values []string
	for _, gpu := range gpus {
		if value := field(gpu); value != "" {
			values = append(values, value)
		}
	}
	return strings.Join(values, ",")
}
