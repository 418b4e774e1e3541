package bazel

import (
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/config"
)

const (
	needsPrefix = "GPUSHARD_TEST_"
	resourceTag = "resources:gpu:"
)

// The ranks of the tags that TensorFlow, XLA and JAX use. When a test has several, the highest
// decides: the CPU variant of a multi-GPU test keeps that test's tags.
const (
	noMeaning = iota
	oneGPU
	severalGPUs
	countedGPUs
	noGPU
)

// meaning returns a tag's rank and the count that it stands for.
func meaning(tag string) (rank int, count string) {
	_, suffix, _ := strings.Cut(strings.TrimPrefix(tag, "resources:"), ":")
	number, _ := strconv.Atoi(suffix)
	switch requires := strings.HasPrefix(tag, "requires-gpu"); {
	case tag == "no_gpu", tag == "xla_cpu", tag == "jax_test_cpu":
		return noGPU, "0"
	case number > 1 && (requires || strings.HasPrefix(tag, resourceTag)):
		return countedGPUs, strconv.Itoa(number)
	case tag == "multi_gpu", strings.HasPrefix(tag, "multi_gpu_"), tag == "multiaccelerator":
		return severalGPUs, "all"
	case tag == "gpu", requires:
		return oneGPU, "1"
	}
	return noMeaning, ""
}

// subject describes a test to the settings. poolSize is 0 when it is not known.
func subject(settings config.Settings, label string, tags []string, poolSize int) config.Subject {
	test := config.Subject{Name: label, Tags: tags}
	best := noMeaning
	for _, tag := range slices.Sorted(slices.Values(tags)) {
		rank, count := meaning(tag)
		// A tag that says no more than the default must not undo the user's --count.
		if settings.NoTagConventions || rank <= best || rank == oneGPU && settings.Count != 1 {
			continue
		}
		// Under plain Bazel such a test sees the GPUs there are, and skips what it must.
		if number, _ := strconv.Atoi(count); poolSize > 0 && number > poolSize {
			count = "all"
		}
		best, test.Declared = rank, []config.Declaration{{Source: "tag " + tag, Set: map[string]string{"count": count}}}
	}
	return test
}

// decidingTags returns the tags that can change what a test gets.
func decidingTags(settings config.Settings, tags []string) []string {
	return slices.DeleteFunc(slices.Clone(tags), func(tag string) bool {
		rank, _ := meaning(tag)
		return (rank <= oneGPU || settings.NoTagConventions) &&
			!slices.ContainsFunc(settings.Tests, func(rule config.TestRule) bool { return slices.Contains(rule.Tags, tag) }) &&
			!slices.ContainsFunc(settings.Workarounds, func(w config.Workaround) bool { return slices.Contains(w.Tags, tag) })
	})
}

// workaroundsFor returns the workarounds that select a test, each matching it by its label alone.
func workaroundsFor(settings config.Settings, label string, tags []string) (selected []config.Workaround) {
	for _, w := range settings.Workarounds {
		if w.Selects(label, tags) {
			w.Selector = config.Selector{Match: []string{label}}
			selected = append(selected, w)
		}
	}
	return selected
}
