package compile

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"gpushard/internal/format/ccache"
)

const (
	// formatVersion is that of a stored build, which is zstd over JSON.
	formatVersion = 1
	// maxStoredBytes is the limit on that JSON. 20,000 objects of 500 headers take a tenth of it.
	maxStoredBytes = 256 << 20
	// An incremental build inherits the objects that it did not compile, for this many builds.
	maxAge = 250
)

// build is the fingerprint of one run's compiles: all that decides their keys, with no secret.
type build struct {
	FormatVersion int             `json:"format_version"`
	ID            string          `json:"id"`
	Objects       []object        `json:"objects"`
	Setups        numbered[setup] `json:"setups"`
	Words         numbered[word]  `json:"words"`
	Files         numbered[file]  `json:"files"`
}

// object is one compile.
type object struct {
	Output string `json:"output"`
	Setup  int    `json:"setup"`
	Args   list   `json:"args"`
	Inputs list   `json:"inputs"`
	Millis int64  `json:"millis"`
	// Result is empty where the launcher gave none.
	Result ccache.Result `json:"result,omitempty"`
	// Age is 0 for an object of this build, and otherwise counts the builds since it was compiled.
	Age int `json:"age,omitempty"`
}

// setup is what many objects have in common. Each object has its own, because it outlives its build.
type setup struct {
	// Folder is the build folder as users know it. Source and Build are absolute.
	Folder   string   `json:"folder"`
	Source   string   `json:"source"`
	Build    string   `json:"build"`
	Compiler compiler `json:"compiler"`
	Launcher launcher `json:"launcher"`
	Day      string   `json:"day"`

	Configuration configuration `json:"configuration"`
}

type compiler struct {
	Path    string `json:"path"`
	Version string `json:"version"`
	Hash    uint64 `json:"hash"`
	// Modified is how ccache knows a compiler, unless it is told otherwise.
	Modified int64 `json:"modified"`
}

// word is a word of a command line, with secrets hidden and the two folders replaced by their markers.
type word struct {
	Text string `json:"text"`
	// Stamp marks a definition that holds a date or a commit.
	Stamp bool `json:"stamp,omitempty"`
}

// numbered gives each distinct value an index.
type numbered[T comparable] struct {
	All   []T `json:"all"`
	index map[T]int
}

func (n *numbered[T]) add(value T) int {
	if n.index == nil {
		n.index = make(map[T]int, len(n.All))
		for i, known := range n.All {
			n.index[known] = i
		}
	}
	i, known := n.index[value]
	if !known {
		i, n.index[value], n.All = len(n.All), len(n.All), append(n.All, value)
	}
	return i
}

// list holds indices as the varint of each one's step from the last. Objects share long runs of
// headers, so most take one byte.
type list []byte

func pack(indices []int) list {
	packed, last := make(list, 0, len(indices)), 0
	for _, index := range indices {
		packed, last = binary.AppendVarint(packed, int64(index-last)), index
	}
	return packed
}

func (l list) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest, index := l, 0; len(rest) > 0; {
			step, size := binary.Varint(rest)
			if index += int(step); size <= 0 || !yield(index) {
				return
			}
			rest = rest[size:]
		}
	}
}

func (l list) within(count int) bool {
	for index := range l.all() {
		if index < 0 || index >= count {
			return false
		}
	}
	return true
}

// adopt returns another build's objects in this one's indices, so that equal content has equal indices.
func (b *build) adopt(other *build, objects []object) []object {
	moveWords, moveFiles := mover(&b.Words, &other.Words), mover(&b.Files, &other.Files)
	adopted := make([]object, len(objects))
	for i, o := range objects {
		o.Setup, o.Args, o.Inputs = b.Setups.add(other.Setups.All[o.Setup]), moveWords(o.Args), moveFiles(o.Inputs)
		adopted[i] = o
	}
	return adopted
}

func mover[T comparable](to, from *numbered[T]) func(list) list {
	moved := make([]int, len(from.All)) // 1 more than the new index, or 0
	var indices []int
	return func(l list) list {
		indices = indices[:0]
		for index := range l.all() {
			if moved[index] == 0 {
				moved[index] = to.add(from.All[index]) + 1
			}
			indices = append(indices, moved[index]-1)
		}
		return pack(indices)
	}
}

// encode returns the stored form, without the words and files that no object has.
func (b *build) encode() ([]byte, error) {
	kept := build{FormatVersion: formatVersion, ID: b.ID}
	kept.Objects = kept.adopt(b, b.Objects)
	var stored bytes.Buffer
	stream, err := zstd.NewWriter(&stored, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err == nil {
		err = errors.Join(json.NewEncoder(stream).Encode(kept), stream.Close())
	}
	return stored.Bytes(), err
}

// decode reads the stored form, which anyone who can write to the cache may have chosen.
func decode(stored io.Reader) (*build, error) {
	stream, err := zstd.NewReader(stored, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(64<<20))
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	damaged := fmt.Errorf("the fingerprint is damaged, or over the limit of %d MiB", maxStoredBytes>>20)
	var b build
	if json.NewDecoder(io.LimitReader(stream, maxStoredBytes)).Decode(&b) != nil {
		return nil, damaged
	}
	if b.FormatVersion != formatVersion {
		return nil, fmt.Errorf("the fingerprint has format %d, and this gpushard reads format %d", b.FormatVersion, formatVersion)
	}
	for _, o := range b.Objects {
		if o.Setup < 0 || o.Setup >= len(b.Setups.All) || !o.Args.within(len(b.Words.All)) || !o.Inputs.within(len(b.Files.All)) {
			return nil, damaged
		}
	}
	return &b, nil
}

// route is the way from the build folder to the sources, which is what relative paths leave in a key.
func (s *setup) route() string {
	route, _ := filepath.Rel(s.Build, s.Source)
	return route
}
