package gpu

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// MaxSimulated is the most GPUs that a spec may ask for.
const MaxSimulated = 256

// model is a typical card of one architecture.
type model struct {
	arch          string
	cus, chiplets int
	gib           uint64
	// hive is how many cards XGMI joins.
	hive int
}

var models = [...]model{
	{"gfx900", 64, 1, 16, 0},
	{"gfx906", 60, 1, 32, 4},
	{"gfx908", 120, 1, 32, 4},
	{"gfx90a", 104, 1, 64, 4},
	{"gfx942", 304, 8, 192, 8},
	{"gfx950", 256, 8, 288, 8},
	{"gfx1030", 80, 1, 16, 0},
	{"gfx1100", 96, 1, 24, 0},
	{"gfx1101", 60, 1, 16, 0},
	{"gfx1200", 32, 1, 16, 0},
	{"gfx1201", 64, 1, 16, 0},
	{"sm_70", 80, 1, 32, 0},
	{"sm_75", 40, 1, 16, 0},
	{"sm_80", 108, 1, 80, 0},
	{"sm_86", 84, 1, 48, 0},
	{"sm_89", 142, 1, 48, 0},
	{"sm_90", 132, 1, 80, 0},
	{"sm_100", 148, 1, 180, 0},
	{"sm_120", 170, 1, 32, 0},
}

func modelOf(arch string) model {
	for _, m := range models {
		if m.arch == arch {
			return m
		}
	}
	return model{arch, 64, 1, 16, 0}
}

func simulateHost(spec string) (Host, error) {
	host := Host{Simulated: spec}
	for entry := range strings.SplitSeq(spec, ",") {
		if err := host.addSimulated(strings.TrimSpace(entry)); err != nil {
			return Host{}, fmt.Errorf("--simulate %.80q: %w; write it as 4xgfx942, 2xsm_90, 2xgfx90a:16GiB or a comma list of those", spec, err)
		}
	}
	// Four or more GPUs are split between two sockets, as in a server.
	if total := len(host.Devices); total >= 4 {
		for i := range host.Devices {
			host.Devices[i].NUMANode = i * 2 / total
		}
	}
	return host, nil
}

func (h *Host) addSimulated(entry string) error {
	countText, rest, _ := strings.Cut(entry, "x")
	arch, sizeText, hasSize := strings.Cut(rest, ":")
	count, err := strconv.ParseUint(countText, 10, 31)
	if errors.Is(err, strconv.ErrRange) || int(count)+len(h.Devices) > MaxSimulated {
		return fmt.Errorf("at most %d GPUs can be simulated", MaxSimulated)
	}
	if count == 0 {
		return errors.New("each entry starts with a number of GPUs, 1 or more")
	}
	vendor, ok := vendorOf(arch)
	if !ok {
		return fmt.Errorf("%.40q is not an architecture", arch)
	}
	card := modelOf(arch)
	vram := card.gib << 30
	if hasSize {
		if vram, ok = parseVRAM(sizeText); !ok {
			return fmt.Errorf("%.40q is not a whole number of MiB or GiB", sizeText)
		}
	}
	firstIndex, firstBus := len(h.devicesOf(vendor)), len(h.Devices)
	for i := range int(count) {
		index, bus := firstIndex+i, firstBus+i
		pci := fmt.Sprintf("f000:%02x:00.0", bus)
		device := Device{
			Index: index, ID: fmt.Sprintf("sim-%s-%d", arch, index), Vendor: vendor, Arch: arch,
			CUs: card.cus, Chiplets: card.chiplets, VRAM: vram, PCI: pci, Card: pci,
			UUID: fmt.Sprintf("GPU-51%02x%012x", bus, 0),
		}
		if vendor == NVIDIA {
			device.CardIndex = index
			device.UUID = fmt.Sprintf("GPU-51%02x0000-0000-0000-0000-000000000000", bus)
		}
		if card.hive > 0 && count > 1 {
			device.Hive = strconv.Itoa(1 + firstBus + i/card.hive)
		}
		h.Devices = append(h.Devices, device)
	}
	return nil
}

func vendorOf(arch string) (Vendor, bool) {
	if number, ok := strings.CutPrefix(arch, "gfx"); ok {
		return AMD, (len(number) == 3 || len(number) == 4) && strings.Trim(number, "0123456789abcdef") == ""
	}
	number, ok := strings.CutPrefix(arch, "sm_")
	return NVIDIA, ok && (len(number) == 2 || len(number) == 3) && strings.Trim(number, "0123456789") == ""
}

func parseVRAM(text string) (bytes uint64, ok bool) {
	shift := 30
	number, ok := strings.CutSuffix(text, "GiB")
	if !ok {
		shift = 20
		number, ok = strings.CutSuffix(text, "MiB")
	}
	value, err := strconv.ParseUint(number, 10, 24)
	return value << shift, ok && err == nil && value > 0
}
