package gpu

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// selectList returns the devices that a --gpus list names. One that the masks hide is an error,
// unless lenient is set and others remain.
func selectList(all []Device, v view, list string, lenient bool) ([]Device, error) {
	named := map[string]bool{}
	var hidden error
	for entry := range strings.SplitSeq(list, ",") {
		choices, err := matchEntry(all, strings.TrimSpace(entry))
		if err != nil {
			return nil, err
		}
		for _, choice := range choices {
			visible := filter(choice, func(d Device) bool { return contains(v.devices, d) })
			if len(visible) == 0 && hidden == nil {
				hidden = fmt.Errorf("GPU %d is hidden by %s; choose from %s, or change the mask",
					choice[0].Index, strings.Join(v.masks, " and "), Indices(v.devices))
			}
			for _, device := range visible {
				named[device.ID] = true
			}
		}
	}
	if hidden != nil && (!lenient || len(named) == 0) {
		return nil, hidden
	}
	return filter(all, func(d Device) bool { return named[d.ID] }), nil
}

// Find returns the devices that a --gpus list names, whatever the masks say.
func (h Host) Find(list string) ([]Device, error) {
	if len(h.Devices) == 0 {
		return nil, h.noGPUError()
	}
	return selectList(h.Devices, view{devices: h.Devices}, list, false)
}

// matchEntry returns the devices behind each name in an entry. A name can stand for several:
// each vendor has a GPU 0, and partitions may share a UUID or an address.
func matchEntry(all []Device, entry string) (choices [][]Device, err error) {
	if first, last, ok := parseRange(entry); ok {
		for index := first; index <= last; index++ {
			choice := filter(all, func(d Device) bool { return d.Index == index })
			if len(choice) == 0 {
				return nil, fmt.Errorf("there is no GPU %d; choose from %s", index, describeGroups(groupByArch(all)))
			}
			choices = append(choices, choice)
		}
		return choices, nil
	}
	lower := strings.ToLower(entry)
	address, isAddress := parsePCI(lower)
	isUUID := len(lower) > len("gpu-") && (strings.HasPrefix(lower, "gpu-") || strings.HasPrefix(lower, "mig-"))
	choice := filter(all, func(d Device) bool {
		return d.ID == entry || isAddress && d.PCI == address || isUUID && strings.HasPrefix(strings.ToLower(d.UUID), lower)
	})
	switch {
	case len(choice) == 0 && (isAddress || isUUID):
		return nil, fmt.Errorf("there is no GPU %.80q; 'gpushard gpus' lists them", entry)
	case len(choice) == 0:
		return nil, fmt.Errorf("%.80q is not an index, a range such as 0-3, a UUID or a PCI address; 'gpushard gpus' lists them", entry)
	case isUUID && slices.ContainsFunc(choice, func(d Device) bool { return d.UUID != choice[0].UUID }):
		return nil, fmt.Errorf("%q starts the UUIDs of GPUs %s; give more of it", entry, Indices(choice))
	}
	return [][]Device{choice}, nil
}

// parsePCI spells an address as sysfs does. lspci leaves out the domain, and nvidia-smi pads it.
func parsePCI(text string) (string, bool) {
	slot, function, _ := strings.Cut(text, ".")
	fields := append(strings.Split(slot, ":"), function)
	if len(fields) == 3 {
		fields = slices.Insert(fields, 0, "0")
	}
	if len(fields) != 4 {
		return "", false
	}
	numbers := make([]any, len(fields))
	for i, field := range fields {
		number, err := strconv.ParseUint(field, 16, 32)
		if err != nil {
			return "", false
		}
		numbers[i] = number
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", numbers...), true
}
