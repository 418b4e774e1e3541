// Package coverage finds the cases that skipped because their test saw too few GPUs or too little
// memory. Such a skip may be gpushard's doing, and would otherwise hide a failure.
package coverage

import (
	"regexp"
	"strings"
	"sync"

	"gpushard/internal/result"
)

// The patterns err towards a match: a wrong one costs a second run, and a missed one a false pass.
const (
	device  = `(?:gpu|device|accelerator|card|rank|replica|partition)`
	several = `(?:[2-9]|[1-9]\d+|two|three|four|five|six|seven|eight|sixteen|multiple|several|more|many|both|second|another|dual|pair of|number of)`
	// kind allows for words such as "global" or "AMD" between a number and what it counts.
	kind     = `(?:(?:or more|local|global|visible|available|physical|distinct|different|identical|addressable|cuda|hip|rocm|amd|nvidia|gpu|[a-z]+\d+[a-z]*) )*`
	tooFew   = `(?:not enough|n't enough|(?:not|n't) have enough|too few|insufficient|fewer|(?:>|more than|greater than) ?(?:1|one)|(?:only|just|found|got|have|has|with) (?:1|one)|single)`
	quantity = `(?:count|number|num|size)`
	memory   = `(?:memory|mem|vram|hbm)`
)

var (
	wantsDevices = pattern(
		`(?:^|[^\w.])(?:`+several+`|`+tooFew+`)(?:\+|x)?[ -]?`+kind+device+`s?\b`,
		`\b(?:at least|needs?|requires?|minimum of) `+several+`\+? (?:\S+ ){1,3}`+device+`s\b`, // "needs 2 NVLink-connected GPUs"
		`\b`+device+`s\b.{0,20}\b(?:needs?|requires?|required|at least):? `+several+`\b`,       // "GPUs found: 1, need 2"
		`\b\d+ ?x ?\d+ (?:device )?mesh\b`,
		`\bmulti[ -]?`+device, `\bm ?gpu only\b`, `\bpeer (?:to peer|access)\b|\bp2p\b`,
		`\b(?:`+device+` ?`+quantity+`|(?:n|`+quantity+`)(?: of)? ?`+device+`s|world ?size)\b`,
		`\b`+device+`s(?:\(\))?\)? ?(?:<|>|!=|(?:is |are )?(?:greater|less|fewer) than)`,
	)
	wantsMemory = pattern(
		`\bout ?of ?`+memory, `\booms?\b`,
		`\b(?:enough|insufficient|too little|low|more|exceeds?|free|available) (?:\S+ ){0,2}`+memory+`\b`,
		`\d ?[gm]i?b\b`,
		`\b`+memory+` (?:is )?(?:too|insufficient|not enough|not sufficient|limit)`,
	)
	// beyondAnyLease is what no number of GPUs gives more of.
	beyondAnyLease = pattern(`\b(?:shared|host|system|cpu) ` + memory + `\b`)
	namesTPU       = pattern(`\btpus?\b`)
)

func pattern(alternatives ...string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(strings.Join(alternatives, "|")) })
}

// Wants returns the resource whose lack a skip's reason names, or "" if it names neither.
func Wants(reason string) result.Resource {
	text := strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(reason, "_", " "))), " ")
	switch {
	case beyondAnyLease().MatchString(text) && !strings.Contains(text, "gpus"), namesTPU().MatchString(text) && !strings.Contains(text, "gpu"):
		return ""
	case wantsMemory().MatchString(text):
		return result.Memory
	case wantsDevices().MatchString(text):
		return result.Devices
	}
	return ""
}
