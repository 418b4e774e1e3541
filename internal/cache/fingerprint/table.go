package fingerprint

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"iter"
)

// The kinds of entry, each given by its first byte.
const (
	kindText = 't' // the text
	kindFile = 'f' // the path's Ref, then 8 bytes of the content's digest
	kindList = 'l' // Refs
)

const (
	blockBits = 20
	refBits   = 27 // a slot's other bits hold part of the hash, which saves most comparisons
	refMask   = 1<<refBits - 1
	// maxEntryBytes holds for every entry, since texts are clipped and lists are split.
	maxEntryBytes = 1<<16 - 1
	// maxWords bounds the expansion of a list, whose nesting could otherwise be exponential.
	maxWords = 1 << 20
)

// table stores each distinct entry once. It has no pointer for each entry and never copies its
// content to grow, so that millions of entries cost little more than their bytes.
type table struct {
	blocks  [][]byte
	offsets []uint32 // by Ref, less one
	index   []uint32 // open addressing
	seed    maphash.Seed
	full    bool
}

// Len is one more than the highest Ref.
func (t *table) Len() int { return len(t.offsets) + 1 }

func (t *table) entry(ref Ref) []byte {
	if ref == 0 {
		return []byte{kindList}
	}
	offset := t.offsets[ref-1]
	stored := t.blocks[offset>>blockBits][offset&(1<<blockBits-1):]
	return stored[2 : 2+int(binary.LittleEndian.Uint16(stored))]
}

func (t *table) intern(entry []byte) Ref {
	if 4*len(t.offsets) >= 3*len(t.index) {
		t.growIndex()
	}
	slot, tag := t.find(entry)
	if *slot == 0 {
		ref := t.store(entry)
		if ref == 0 {
			return 0
		}
		*slot = tag | uint32(ref)
	}
	return Ref(*slot & refMask)
}

// has reports whether the table holds a text.
func (t *table) has(text string) bool {
	if len(t.index) == 0 {
		t.growIndex()
	}
	slot, _ := t.find(append([]byte{kindText}, text...))
	return *slot != 0
}

func (t *table) addText(text string) Ref {
	return t.intern(append([]byte{kindText}, text[:min(len(text), maxEntryBytes-1)]...))
}

func (t *table) addList(members []Ref) Ref {
	entry := []byte{kindList}
	for _, member := range members {
		entry = binary.LittleEndian.AppendUint32(entry, uint32(member))
	}
	return t.intern(entry)
}

// find returns the slot that holds an entry, or the empty one where it belongs.
func (t *table) find(entry []byte) (slot *uint32, tag uint32) {
	hash := maphash.Bytes(t.seed, entry)
	tag = uint32(hash>>32) &^ refMask
	for i := hash; ; i++ {
		slot = &t.index[i&uint64(len(t.index)-1)]
		if *slot == 0 || *slot&^refMask == tag && bytes.Equal(t.entry(Ref(*slot&refMask)), entry) {
			return slot, tag
		}
	}
}

func (t *table) store(entry []byte) Ref {
	last := len(t.blocks) - 1
	if t.full = t.full || len(t.offsets) == refMask || len(t.blocks) > MaxBytes>>blockBits; t.full {
		return 0
	}
	if last < 0 || len(t.blocks[last])+2+len(entry) > 1<<blockBits {
		t.blocks = append(t.blocks, make([]byte, 0, 1<<blockBits))
		last++
	}
	t.offsets = append(t.offsets, uint32(last<<blockBits|len(t.blocks[last])))
	t.blocks[last] = append(binary.LittleEndian.AppendUint16(t.blocks[last], uint16(len(entry))), entry...)
	return Ref(len(t.offsets))
}

func (t *table) growIndex() {
	size := 1024
	for 3*size <= 4*len(t.offsets) {
		size *= 2
	}
	t.seed, t.index = maphash.MakeSeed(), make([]uint32, size)
	for ref := Ref(1); int(ref) < t.Len(); ref++ {
		slot, tag := t.find(t.entry(ref))
		*slot = tag | uint32(ref)
	}
}

// links returns the part of an entry that holds Refs.
func links(entry []byte) []byte {
	switch entry[0] {
	case kindFile:
		return entry[1:5]
	case kindList:
		return entry[1:]
	}
	return nil
}

func refAt(data []byte) Ref { return Ref(binary.LittleEndian.Uint32(data)) }

// Bytes returns a text, which must not be changed.
func (t *table) Bytes(text Ref) []byte {
	if entry := t.entry(text); entry[0] == kindText {
		return entry[1:]
	}
	return nil
}

// Text returns a text.
func (t *table) Text(text Ref) string { return string(t.Bytes(text)) }

// File returns a file's path and a hash of its content, which is 0 if the log gave none.
func (t *table) File(ref Ref) (path Ref, content uint64, ok bool) {
	entry := t.entry(ref)
	if entry[0] != kindFile {
		return 0, 0, false
	}
	return refAt(entry[1:]), binary.LittleEndian.Uint64(entry[5:]), true
}

// Members yields the direct members of a list, some of which may be lists, and nothing for a text or file.
func (t *table) Members(list Ref) iter.Seq[Ref] {
	return func(yield func(Ref) bool) {
		if entry := t.entry(list); entry[0] == kindList {
			for rest := entry[1:]; len(rest) > 0 && yield(refAt(rest)); {
				rest = rest[4:]
			}
		}
	}
}

// Leaves appends a list's texts or files in order. It is not for Inputs, whose lists overlap.
func (t *table) Leaves(leaves []Ref, list Ref) []Ref {
	pending := append(make([]Ref, 0, 64), list)
	for steps := 0; len(pending) > 0 && steps < maxWords; steps++ {
		ref := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		entry := t.entry(ref)
		if entry[0] != kindList {
			leaves = append(leaves, ref)
			continue
		}
		for at := len(entry) - 4; at > 0; at -= 4 {
			pending = append(pending, refAt(entry[at:]))
		}
	}
	return leaves
}

// Reachable tells, by Ref, what the actions refer to at any depth.
func (t *table) Reachable(actions []Action) []bool {
	reached := make([]bool, t.Len())
	for i := range actions {
		for _, ref := range actions[i].refs() {
			reached[*ref] = true
		}
	}
	for ref := len(reached) - 1; ref > 0; ref-- {
		if reached[ref] {
			for rest := links(t.entry(Ref(ref))); len(rest) > 0; rest = rest[4:] {
				reached[refAt(rest)] = true
			}
		}
	}
	return reached
}

// export gives put each entry that the actions need, in terms of the Refs that put has returned,
// and returns those by the old ones.
func (t *table) export(actions []Action, put func(entry []byte) Ref) []Ref {
	reached := t.Reachable(actions)
	moved := make([]Ref, t.Len())
	var entry []byte
	for ref := 1; ref < len(moved); ref++ {
		if reached[ref] {
			entry = append(entry[:0], t.entry(Ref(ref))...)
			for rest := links(entry); len(rest) > 0; rest = rest[4:] {
				binary.LittleEndian.PutUint32(rest, uint32(moved[refAt(rest)]))
			}
			moved[ref] = put(entry)
		}
	}
	return moved
}
