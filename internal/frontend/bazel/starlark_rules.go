package bazel

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"gpushard/internal/config"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/host/gpu"
)

// poolDefines describe the pool to gpu_test, which then reserves its part of the resource gpu.
// A --define is in the key of no action that does not read it.
func poolDefines(version bazelrc.Version, devices []gpu.Device, needs config.Needs) []string {
	if len(devices) == 0 || !queuesByTag(version) {
		return nil
	}
	needs.Count = 1
	return []string{
		fmt.Sprintf("--define=gpushard_gpus=%d", len(devices)),
		fmt.Sprintf("--define=gpushard_tests_per_gpu=%.0f", math.Round(1/newCapacity(devices, needs, 0).share)),
		fmt.Sprintf("--define=gpushard_vram_bytes=%d", devices[0].VRAM),
	}
}

// replaceRunner drops the user's --run_under if it is a gpushard_runner, whose settings must then be ours.
func (c *Command) replaceRunner(users chain, settingsFile string) (chain, error) {
	label := cmp.Or(users.label, users.possibleRunner)
	if label == "" {
		return users, nil
	}
	output, err := c.query(fmt.Sprintf("labels(settings, kind(gpushard_runner, %q))", label), "--output=location")
	// If the label is wrong, the build says so better than the query does.
	if _, refused := errors.AsType[queryError](err); refused || err == nil && len(output) == 0 {
		return users, nil
	} else if err != nil {
		return users, err
	}
	if len(users.words) > 1 {
		return users, fmt.Errorf("--run_under is the gpushard_runner %s with arguments; give its flags to this command, and leave in --run_under only what it wraps", label)
	}
	path, _, isSource := strings.Cut(string(output), ":1:1: source file ")
	if !isSource {
		return users, fmt.Errorf("--run_under is the gpushard_runner %s, whose settings are not a source file; give this command --settings, and Bazel an empty --run_under=", label)
	}
	theirs, _ := os.Stat(path)
	ours, _ := os.Stat(settingsFile)
	if !os.SameFile(theirs, ours) {
		return users, fmt.Errorf("--run_under is the gpushard_runner %s, whose settings this command has not read; add --settings %s, or give Bazel an empty --run_under=", label, path)
	}
	return chain{note: fmt.Sprintf("replacing --run_under=%s with a wrapper that has the same settings, and the hardware in the tests' cache key", label)}, nil
}
