package checkup

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/base/environ"
	"gpushard/internal/host/gpu"
)

// standIns numbers the serial numbers and UUIDs that it meets. Equal ones get equal stand-ins, so
// partitions still share a UUID and GPUs a hive, but nothing leads back to the real value.
type standIns map[string]uint64

// number keeps 0, which means that there is none.
func (s standIns) number(serial uint64) uint64 {
	if serial == 0 {
		return 0
	}
	return s.of(strconv.FormatUint(serial, 10))
}

// of puts the count in the top digits, so that a UUID's prefix is as telling as before.
func (s standIns) of(serial string) uint64 {
	if s[serial] == 0 {
		s[serial] = uint64(len(s)+1) << 52
	}
	return s[serial]
}

// properties keeps only the lines of a KFD file that are a number, or a name and a number.
func (s standIns) properties(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if len(words) == 0 || len(words) > 2 {
			continue
		}
		value, err := strconv.ParseUint(words[len(words)-1], 10, 64)
		if err != nil {
			continue
		}
		if words[0] == "unique_id" || words[0] == "hive_id" {
			words[1] = strconv.FormatUint(s.number(value), 10)
		}
		kept.WriteString(strings.Join(words, " ") + "\n")
	}
	return kept.String()
}

// id replaces the UUID in a name such as GPU-<uuid> or MIG-GPU-<uuid>/1/0. An AMD ID has none.
func (s standIns) id(name string) string {
	if digits, ok := strings.CutPrefix(name, "GPU-"); ok && len(digits) == 16 {
		serial, _ := strconv.ParseUint(digits, 16, 64)
		return fmt.Sprintf("GPU-%016x", s.number(serial))
	}
	return regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`).ReplaceAllStringFunc(name, func(uuid string) string {
		return fmt.Sprintf("%08x-0000-0000-0000-000000000000", s.of(uuid)>>32)
	})
}

func (s standIns) devices(devices []gpu.Device) []gpu.Device {
	devices = slices.Clone(devices)
	for i := range devices {
		d := &devices[i]
		d.ID, d.UUID, d.MIGPath = s.id(d.ID), s.id(d.UUID), s.id(d.MIGPath)
		if hive, err := strconv.ParseUint(d.Hive, 10, 64); err == nil {
			d.Hive = strconv.FormatUint(s.number(hive), 10)
		}
	}
	return devices
}

// env keeps the masks and overrides. An entry that is neither a number nor a GPU's UUID becomes
// "invalid", which a runtime reads in the same way.
func (s standIns) env(env environ.Env, devices []gpu.Device) []string {
	names := []string{"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "CUDA_DEVICE_ORDER"}
	for _, override := range gpu.Overrides(env) {
		name, _, _ := strings.Cut(override, "=")
		names = append(names, name)
	}
	harmless := regexp.MustCompile(`^([-+ .x0-9]{0,8}|PCI_BUS_ID|FASTEST_FIRST)$`)
	kept := []string{}
	for _, name := range names {
		value, set := env.Lookup(name)
		entries := strings.Split(value, ",")
		for i, entry := range entries {
			named := slices.IndexFunc(devices, func(d gpu.Device) bool {
				return len(entry) > len("GPU-") && strings.HasPrefix(strings.ToLower(d.UUID), strings.ToLower(entry))
			})
			if named >= 0 {
				entries[i] = s.id(devices[named].UUID)
			} else if !harmless.MatchString(entry) {
				entries[i] = "invalid"
			}
		}
		if set {
			kept = append(kept, name+"="+strings.Join(entries, ","))
		}
	}
	return kept
}

func (s standIns) selfTest(test SelfTest) SelfTest {
	test.ID = s.id(test.ID)
	if test.Runtime == nil {
		return test
	}
	trial := *test.Runtime
	trial.UUID = s.id(trial.UUID)
	if trial.Library != "" {
		trial.Library = filepath.Base(trial.Library)
	}
	// What follows a colon is the loader's or the runtime's own text, which may hold paths.
	if trial.Error, _, _ = strings.Cut(trial.Error, ":"); strings.Contains(trial.Error, "/") {
		trial.Error = "the runtime does not load"
	}
	test.Runtime = &trial
	return test
}
