package fingerprint

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"hash/fnv"
	"hash/maphash"
	"io"
	"math/bits"

	"gpushard/internal/format/execlog"
)

// RunfilesPrefix starts the path of a file that a JSON or binary log names only by a link to it.
// The rest is its path below the runfiles folder, which is the same for every test.
const RunfilesPrefix = "<runfiles>/"

const (
	maxTextBytes = 8 << 10
	// Lists longer than shortList are split into pieces of about that length, and at most longList.
	shortList, longList = 16, 256
)

// FromLog makes the fingerprint of the build that wrote an execution log.
func FromLog(log io.Reader) (*Build, error) {
	b := builder{build: &Build{}, marks: []uint8{0}, seed: maphash.MakeSeed(), recent: make([]maskedText, 1<<13)}
	summary, err := execlog.Read(log, &b)
	if err == nil && b.build.full {
		err = errTooLarge
	}
	if err != nil {
		return nil, err
	}
	b.build.conceal(b.build.Actions)
	b.build.ID = identify(b.build.Actions)
	b.build.Nested = summary.Format == execlog.Compact
	if summary.Damage != nil {
		b.build.Damage = summary.Damage.Error()
	}
	return b.build, nil
}

func identify(actions []Action) string {
	hash, piece := sha256.New(), make([]byte, 0, actionBytes)
	for i := range actions {
		hash.Write(actions[i].append(piece))
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// builder is the execlog.Sink that fills a Build.
type builder struct {
	build *Build
	// marks, by Ref, choose where lists are split. They depend on content alone, so that the
	// headers and flags that actions share become the same pieces, in this build and the next.
	marks []uint8
	// recent spares masking the same flag or variable for every action.
	recent      []maskedText
	seed        maphash.Seed
	entry, path []byte
	words       []Ref
}

type maskedText struct {
	hash       uint64
	ref        Ref
	guardsNext bool
}

func (b *builder) add(mark uint8) Ref {
	ref := b.build.intern(b.entry)
	if int(ref) == len(b.marks) {
		b.marks = append(b.marks, mark)
	}
	return ref
}

func (b *builder) text(text []byte) Ref {
	if len(text) == 0 {
		return 0
	}
	b.entry = append(append(b.entry[:0], kindText), text[:min(len(text), maxTextBytes)]...)
	if len(text) > maxTextBytes {
		b.entry = append(b.entry, Hide(string(text[maxTextBytes:]))...)
	}
	ref := b.build.intern(b.entry)
	if int(ref) == len(b.marks) {
		b.marks = append(b.marks, uint8(crc32.ChecksumIEEE(b.entry)))
	}
	return ref
}

func (b *builder) File(path, content []byte) Ref {
	if _, link, ok := bytes.Cut(path, []byte(".runfiles/")); ok && bytes.HasPrefix(path, []byte("bazel-out/")) {
		b.path = append(append(b.path[:0], RunfilesPrefix...), link...)
		path = b.path
	}
	name, hash := b.text(path), hashContent(content)
	b.entry = binary.LittleEndian.AppendUint32(append(b.entry[:0], kindFile), uint32(name))
	b.entry = binary.LittleEndian.AppendUint64(b.entry, hash)
	return b.add(b.marks[name])
}

// ContentOf returns the content of a file with this hexadecimal digest, or the key in Contents of a flag.
func ContentOf(digest string) uint64 { return hashContent([]byte(digest)) }

func hashContent(content []byte) uint64 {
	if len(content) == 0 {
		return 0
	}
	var head [8]byte
	if len(content) >= 40 {
		// Both ends, so that made-up digests such as padded counters stay distinct too.
		var tail [8]byte
		_, headErr := hex.Decode(head[:], content[:16])
		if _, err := hex.Decode(tail[:], content[len(content)-16:]); err == nil && headErr == nil {
			return binary.LittleEndian.Uint64(head[:])*31 + binary.LittleEndian.Uint64(tail[:])
		}
	}
	hash := fnv.New64a()
	_, _ = hash.Write(content)
	return hash.Sum64()
}

func (b *builder) Path(file Ref) []byte {
	path, _, _ := b.build.File(file)
	return b.build.Bytes(path)
}

func (b *builder) Set(members []Ref) Ref {
	for len(members) > shortList {
		pieces, start := members[:0], 0
		for i, member := range members {
			if length := i + 1 - start; length > 1 && b.marks[member]%shortList == 0 || length == longList || i == len(members)-1 {
				pieces = append(pieces, b.list(members[start:i+1]))
				start = i + 1
			}
		}
		members = pieces
	}
	return b.list(members)
}

func (b *builder) list(members []Ref) Ref {
	switch len(members) {
	case 0:
		return 0
	case 1:
		return members[0]
	}
	var mark uint8
	b.entry = append(b.entry[:0], kindList)
	for _, member := range members {
		b.entry = binary.LittleEndian.AppendUint32(b.entry, uint32(member))
		mark = bits.RotateLeft8(mark, 3) + b.marks[member]
	}
	return b.add(mark)
}

func (b *builder) Spawn(spawn *execlog.Spawn) error {
	action := Action{
		Label: b.text(spawn.Label), Mnemonic: b.text(spawn.Mnemonic), Output: b.text(spawn.FirstOutput),
		Args: b.args(spawn.Args), Env: b.pairs(spawn.Env), Platform: b.pairs(spawn.Platform),
		Inputs: b.Set(spawn.Inputs), Outputs: b.Set(spawn.Outputs),
		Millis: uint32(max(spawn.Time.Milliseconds(), 0)), Timeout: uint32(spawn.Timeout.Milliseconds() / 1000),
	}
	hash := spawn.Key.Hash[:min(len(spawn.Key.Hash), 2*len(action.Key))]
	n, _ := hex.Decode(action.Key[:], hash)
	action.KeySize = uint32(spawn.Key.Size)
	writesXML := len(spawn.Args) > 0 && bytes.HasSuffix(spawn.Args[0], []byte("/generate-xml.sh"))
	action.Flags = when(spawn.Hit, Hit) | when(spawn.Failed, Failed) | when(n > 0, Keyed) | when(writesXML, WritesTestXML) |
		when(!spawn.Cacheable, Uncacheable) | when(!spawn.RemoteCacheable, NotRemotelyCacheable) |
		when(string(spawn.Runner) == "remote", RanRemotely)

	build := b.build
	if build.HashFunction == "" {
		build.HashFunction = string(spawn.Key.Function)
	}
	build.LogsMissKeys = build.LogsMissKeys || spawn.HasMetrics
	if build.Actions = append(build.Actions, action); build.full || len(build.Actions) > MaxActions {
		return errTooLarge
	}
	return nil
}

func when(condition bool, flags Flags) Flags {
	if condition {
		return flags
	}
	return 0
}

// args keeps a command line word by word, shell scripts too, so that the word that differs can be named.
func (b *builder) args(args [][]byte) Ref {
	b.words = b.words[:0]
	guarded := false
	for _, arg := range args {
		level := trustShort
		if bytes.IndexByte(arg, ' ') >= 0 || bytes.IndexByte(arg, '\n') >= 0 {
			level = trustShapes
		}
		for line := range bytes.SplitSeq(arg, []byte{'\n'}) {
			for word := range bytes.SplitSeq(line, []byte{' '}) {
				level := level
				if guarded {
					level = trustNothing
				}
				masked := b.lookUp(maphash.Bytes(b.seed, word) + uint64(level))
				if masked.ref == 0 && len(word) > 0 {
					text := string(word)
					masked.ref, masked.guardsNext = b.text([]byte(maskWord(text, level))), guardsNext(text)
					b.build.secrets.findInWord(text, guarded)
				}
				b.words, guarded = append(b.words, masked.ref), masked.guardsNext
			}
		}
	}
	return b.Set(b.words)
}

func (b *builder) pairs(pairs []execlog.Pair) Ref {
	b.words = b.words[:0]
	for _, pair := range pairs {
		if followsFromOutputs(pair) {
			continue
		}
		masked := b.lookUp(maphash.Bytes(b.seed, pair.Name)*31 + maphash.Bytes(b.seed, pair.Value))
		if masked.ref == 0 {
			name, value := string(pair.Name), string(pair.Value)
			masked.ref = b.text([]byte(name + "=" + MaskValue(name, value)))
			b.build.secrets.findInValue(name, value)
		}
		b.words = append(b.words, masked.ref)
	}
	return b.Set(b.words)
}

// lookUp returns a hash's place in recent, with no Ref if it must be filled.
func (b *builder) lookUp(hash uint64) *maskedText {
	masked := &b.recent[hash%uint64(len(b.recent))]
	if masked.hash != hash {
		*masked = maskedText{hash: hash}
	}
	return masked
}

// followsFromOutputs picks the twenty or so variables in which Bazel tells each test its own paths.
func followsFromOutputs(pair execlog.Pair) bool {
	return (bytes.HasPrefix(pair.Value, []byte("bazel-out/")) || bytes.HasPrefix(pair.Value, []byte("_tmp/"))) &&
		(bytes.HasPrefix(pair.Name, []byte("TEST_")) || bytes.Contains(pair.Name, []byte("RUNFILES")) ||
			string(pair.Name) == "XML_OUTPUT_FILE")
}
