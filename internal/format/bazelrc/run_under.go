package bazelrc

import "strings"

// IsLabel reports whether a word of --run_under, or a flag's name, is a target.
func IsLabel(word string) bool { return strings.HasPrefix(word, "//") || strings.HasPrefix(word, "@") }

// ProgramName returns the last part of a path or a label.
func ProgramName(word string) string { return word[strings.LastIndexAny(word, "/:")+1:] }

// IsSlotScript knows the scripts of TensorFlow, XLA and JAX that do nothing but hand out GPUs.
// One with a longer name does more, such as setting a sanitizer's options.
func IsSlotScript(word string) bool {
	name := strings.TrimSuffix(ProgramName(word), ".sh")
	return name == "parallel_gpu_execute" || name == "parallel_accelerator_execute"
}
