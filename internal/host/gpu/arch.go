package gpu

import "fmt"

// unknownArch is the architecture of a GPU that neither the kernel nor olderChips names.
const unknownArch = "unknown"

// olderChips gives architectures by PCI device ID. Old kernels report none, and for these chips
// the runtime trusts the ID over the kernel.
var olderChips = [...]struct {
	first, last uint64
	arch        string
}{
	{0x15d8, 0x15d8, "gfx902"},
	{0x15dd, 0x15dd, "gfx902"},
	{0x1636, 0x1636, "gfx90c"},
	{0x1638, 0x1638, "gfx90c"},
	{0x164c, 0x164c, "gfx90c"},
	{0x66a0, 0x66af, "gfx906"},
	{0x67c0, 0x67ff, "gfx803"},
	{0x6860, 0x687f, "gfx900"},
	{0x6980, 0x699f, "gfx803"},
	{0x69a0, 0x69af, "gfx904"},
	{0x7300, 0x730f, "gfx803"},
	{0x7310, 0x731f, "gfx1010"},
	{0x7340, 0x734f, "gfx1012"},
	{0x7360, 0x7362, "gfx1011"},
	{0x7388, 0x7390, "gfx908"},
	{0x73a0, 0x73bf, "gfx1030"},
	{0x73c0, 0x73df, "gfx1031"},
	{0x73e0, 0x73ef, "gfx1032"},
	{0x73ff, 0x73ff, "gfx1032"},
	{0x7408, 0x7410, "gfx90a"},
}

func amdArch(targetVersion, deviceID uint64) string {
	for _, chip := range olderChips {
		if chip.first <= deviceID && deviceID <= chip.last {
			return chip.arch
		}
	}
	if targetVersion == 0 {
		return unknownArch
	}
	return fmt.Sprintf("gfx%d%d%x", targetVersion/10000, targetVersion/100%100, targetVersion%100)
}
