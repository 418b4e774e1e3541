package suite

import "strings"

const (
	// A folder counts as needing no GPU while cpuPerGPU of its tests have used none for each that has.
	cpuPerGPU = 8
	// Until a folder has such evidence, it is taken to be like the whole list. That must have had
	// leastEvidence tests with no GPU, and cpuPerGPUOverall of them for each with one.
	leastEvidence, cpuPerGPUOverall = 4, 3
)

// evidence counts the tests of a folder, or of the whole list, whose use of a GPU is known.
type evidence struct {
	onGPU, offGPU int
	// guessed counts those under way outside the slots on a guess.
	guessed int
}

// guesser decides which unmeasured tests may start outside the slots, from their neighbours. It lets
// the first run of a suite that mostly needs no GPU use every core. A wrong guess crowds a GPU, and
// at worst costs a retry.
type guesser struct {
	overall evidence
	folders map[string]*evidence
}

func (g *guesser) folderOf(t *Test) *evidence {
	name := t.Name[:max(strings.LastIndexByte(t.Name, '/'), 0)]
	if g.folders[name] == nil {
		g.folders[name] = &evidence{}
	}
	return g.folders[name]
}

func (g *guesser) note(t *Test) {
	if t.usedGPU == nil {
		return
	}
	for _, e := range []*evidence{&g.overall, g.folderOf(t)} {
		if *t.usedGPU {
			e.onGPU++
		} else {
			e.offGPU++
		}
	}
}

// allows lets a folder have more guesses under way as more of them prove right.
func (g *guesser) allows(t *Test, slots int) bool {
	folder := g.folderOf(t)
	if folder.guessed >= slots+folder.offGPU || folder.offGPU < cpuPerGPU*folder.onGPU {
		return false
	}
	return folder.offGPU >= leastEvidence || g.overall.offGPU >= max(leastEvidence, cpuPerGPUOverall*g.overall.onGPU)
}
