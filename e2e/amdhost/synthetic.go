package amdhost

import "fmt"

// Link types and weights, as the driver gives them.
const (
	pcieLink, pcieWeight = 2, 20
	xgmiLink, xgmiWeight = 11, 15
)

const cpuNodes = 2

// card describes one GPU node.
type card struct {
	targetVersion, deviceID, cus uint64
	vram                         uint64
	domain, location, uniqueID   uint64
	socket                       int
	hive                         uint64
}

// TwoHives returns a host with eight gfx90a GPUs of 104 CUs and 64 GiB. GPUs 0 to 3 share one hive
// and NUMA node 0, and 4 to 7 another and node 1. As on real hosts, their order is not PCI order.
// GPU n is KFD node n+2 and /dev/dri/renderD(128+n).
func TwoHives() Topology {
	var cards []card
	for i, bus := range []uint64{0x51, 0x31, 0x11, 0x21, 0xd1, 0xb1, 0x91, 0xa1} {
		cards = append(cards, card{
			targetVersion: 90010, deviceID: 0x740f, cus: 104, vram: 64 << 30,
			location: bus << 8, uniqueID: 0xab00_0000_0000_c0de | bus<<48,
			socket: i / 4, hive: uint64(7001 + i/4),
		})
	}
	return build(cards)
}

// Partitioned returns a host with three gfx942 cards in two PCI domains, each split into four
// partitions of 38 CUs and 48 GiB that share the card's UUID.
func Partitioned() Topology {
	var cards []card
	for i, bus := range []uint64{0x65, 0x15, 0x15} {
		for partition := range uint64(4) {
			cards = append(cards, card{
				targetVersion: 90402, deviceID: 0x74a1, cus: 38, vram: 48 << 30,
				domain: uint64(i / 2), location: bus<<8 | partition, uniqueID: 0x0c00_0000_0000_c0de | uint64(i)<<48,
				socket: i / 2, hive: 7001,
			})
		}
	}
	return build(cards)
}

func build(cards []card) Topology {
	t := Topology{}
	for node := range cpuNodes {
		t[propertiesPath(node)] = "cpu_cores_count 1\nsimd_count 0\nmem_banks_count 1\nmax_engine_clk_ccompute 2000\n"
	}
	for i, c := range cards {
		node := cpuNodes + i
		t[propertiesPath(node)] = fmt.Sprintf(gpuProperties, c.cus*4, c.targetVersion, c.deviceID, c.domain, c.location, 128+i, c.hive, c.uniqueID)
		t[fmt.Sprintf("nodes/%d/gpu_id", node)] = fmt.Sprintln(1000 + node)
		t[fmt.Sprintf("nodes/%d/mem_banks/0/properties", node)] = memoryBank(1, c.vram)
		t.link(node, c.socket, pcieLink, pcieWeight)
		t.link(c.socket, node, pcieLink, pcieWeight)
		for j, peer := range cards {
			if j != i && peer.hive == c.hive {
				t.link(node, cpuNodes+j, xgmiLink, xgmiWeight)
			}
		}
	}
	return t
}

func (t Topology) link(from, to, kind, weight int) {
	count := t.Get(from, "io_links_count")
	t.Set(from, "io_links_count", count+1)
	t[fmt.Sprintf("nodes/%d/io_links/%d/properties", from, count)] = fmt.Sprintf(
		"type %d\nnode_from %d\nnode_to %d\nweight %d\nflags 1\n", kind, from, to, weight)
}

const gpuProperties = `cpu_cores_count 0
simd_count %d
gfx_target_version %d
vendor_id 4098
device_id %d
domain %d
location_id %d
drm_render_minor %d
hive_id %d
unique_id %d
num_xcc 1
mem_banks_count 1
simd_per_cu 4
array_count 8
simd_arrays_per_engine 1
cu_per_simd_array 14
max_waves_per_simd 8
wave_front_size 64
lds_size_in_kb 64
max_slots_scratch_cu 32
num_sdma_engines 2
num_sdma_queues_per_engine 8
num_cp_queues 24
max_engine_clk_fcompute 1700
fw_version 100
sdma_fw_version 10
capability 8832
`
