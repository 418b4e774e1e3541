package junit

import (
	"bytes"
	"encoding/gob"
	"iter"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// blockSize is how many bytes of suites a Document holds before it packs them.
const blockSize = 256 << 10

// block is a run of suites, compressed. Parsed cases take several times the memory of their XML, so
// a large document keeps them in blocks and unpacks one at a time.
type block struct {
	data   []byte
	totals totals
	// edits are applied each time that the block is unpacked, which is cheaper than packing it anew.
	edits []func(*Suite)
}

var codec = sync.OnceValues(func() (*zstd.Encoder, *zstd.Decoder) {
	return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithAllLitEntropyCompression(true),
			zstd.WithWindowSize(blockSize), zstd.WithEncoderConcurrency(2))),
		must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(2)))
})

// must is for calls that cannot fail, since blocks never leave this process's memory.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pack(suites []Suite) block {
	var plain bytes.Buffer
	must(0, gob.NewEncoder(&plain).Encode(suites))
	encoder, _ := codec()
	packed := block{data: bytes.Clone(encoder.EncodeAll(plain.Bytes(), nil))}
	packed.totals.addSuites(suites)
	return packed
}

func (b block) unpack() (suites []Suite) {
	_, decoder := codec()
	must(0, gob.NewDecoder(bytes.NewReader(must(decoder.DecodeAll(b.data, nil)))).Decode(&suites))
	for _, edit := range b.edits {
		for i := range suites {
			edit(&suites[i])
		}
	}
	return suites
}

func (d *Document) add(suite Suite) {
	if d.unpacked > blockSize {
		d.Pack()
	}
	d.Suites, d.unpacked = append(d.Suites, suite), d.unpacked+suite.size()
}

// Pack compresses the suites that the document has so far.
func (d *Document) Pack() {
	if len(d.Suites) > 0 {
		d.blocks, d.Suites, d.unpacked = append(d.blocks, pack(d.Suites)), nil, 0
	}
}

// Append adds another document's suites after this one's.
func (d *Document) Append(other Document) {
	if len(other.blocks) > 0 {
		d.Pack()
		d.blocks = append(d.blocks, other.blocks...)
	}
	d.Suites, d.unpacked = append(d.Suites, other.Suites...), d.unpacked+other.unpacked
}

// All yields every suite, in order.
func (d Document) All() iter.Seq[Suite] {
	return func(yield func(Suite) bool) {
		for i := range len(d.blocks) + 1 {
			suites := d.Suites
			if i < len(d.blocks) {
				suites = d.blocks[i].unpack()
			}
			for _, suite := range suites {
				if !yield(suite) {
					return
				}
			}
		}
	}
}

// Edit alters the names, properties or output of every suite. change may be called later, and more
// than once for a suite, so it must depend on nothing that changes.
func (d *Document) Edit(change func(*Suite)) {
	for i := range d.blocks {
		d.blocks[i].edits = append(slices.Clip(d.blocks[i].edits), change)
	}
	for i := range d.Suites {
		change(&d.Suites[i])
	}
}

// editSome offers the suites to change, in order, and reports whether it altered any.
// It stops at the first unless all is set.
func (d *Document) editSome(all bool, change func(*Suite) bool) (changed bool) {
	offer := func(suites []Suite) (taken bool) {
		for i := 0; i < len(suites) && (all || !taken); i++ {
			taken = change(&suites[i]) || taken
		}
		return taken
	}
	for i := range d.blocks {
		if suites := d.blocks[i].unpack(); offer(suites) {
			if d.blocks[i], changed = pack(suites), true; !all {
				return true
			}
		}
	}
	return offer(d.Suites) || changed
}

func (d *Document) editFirst(change func(*Suite) bool) bool { return d.editSome(false, change) }

// SplitBy returns a document for each value of a suite property.
func (d Document) SplitBy(property string) map[string]*Document {
	parts := map[string]*Document{}
	for suite := range d.All() {
		value := suite.Property(property)
		if parts[value] == nil {
			parts[value] = &Document{}
		}
		parts[value].add(suite)
	}
	return parts
}

func (d Document) totals() (all totals) {
	for _, b := range d.blocks {
		all.add(b.totals)
	}
	all.addSuites(d.Suites)
	return all
}

// Empty reports whether the document has no suite.
func (d Document) Empty() bool { return len(d.blocks)+len(d.Suites) == 0 }

// Failed reports whether any case failed.
func (d Document) Failed() bool {
	all := d.totals()
	return all.failures+all.errors > 0
}

// The sizes are about what each part takes in memory.

func (s Suite) size() int {
	size := 200 + len(s.Name) + len(s.Stdout) + len(s.Stderr) + sizeOfProperties(s.Properties)
	for _, c := range s.Cases {
		size += c.size()
	}
	return size
}

func (c Case) size() int {
	size := 100 + len(c.Name) + len(c.Classname) + len(c.Stdout) + len(c.Stderr)
	for _, outcome := range c.Outcomes {
		size += outcome.size()
	}
	return size
}

func (o Outcome) size() int {
	return 100 + len(o.Type) + len(o.Message) + len(o.Text) + len(o.Stdout) + len(o.Stderr)
}

func sizeOfProperties(properties []Property) (size int) {
	for _, property := range properties {
		size += 32 + len(property.Name) + len(property.Value)
	}
	return size
}
