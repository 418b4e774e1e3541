package fingerprint

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"gpushard/internal/format/execlog"
)

// FormatVersion is the version of the stored form: the magic line, a version byte, and zstd over
// length-prefixed pieces. Those are the Facts as JSON, the table's entries, an empty piece, the
// actions and another empty piece. A change to masking needs a new version too, or it would show
// as a change in the build.
//
// Format 1 is still read. Its actions lack Rules.
const FormatVersion = 2

const (
	magic       = "gpushard fingerprint\n"
	actionRefs  = 9
	actionBytes = actionRefs*4 + 32 + 4*4 + 2 + 1
)

var errDamaged = errors.New("the fingerprint is damaged")

// Read takes a stored fingerprint or an execution log, told apart by content.
func Read(r io.Reader) (*Build, error) {
	input := bufio.NewReader(r)
	if head, _ := input.Peek(len(magic)); string(head) != magic {
		return FromLog(input)
	}
	return Decode(input)
}

// Encode returns the stored form.
func (b *Build) Encode() ([]byte, error) {
	facts, err := b.encodeFacts()
	if err != nil {
		return nil, err
	}
	stored := bytes.NewBuffer(append([]byte(magic), FormatVersion))
	stream, err := zstd.NewWriter(stored, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	// The writer keeps its first error for Flush.
	out := bufio.NewWriterSize(stream, 64<<10)
	put := func(piece []byte) {
		_, _ = out.Write(append(binary.LittleEndian.AppendUint16(out.AvailableBuffer(), uint16(len(piece))), piece...))
	}
	put(facts)
	var count Ref
	moved := b.export(b.Actions, func(entry []byte) Ref {
		put(entry)
		count++
		return count
	})
	put(nil)
	piece := make([]byte, 0, actionBytes)
	for _, action := range b.Actions {
		action.relocate(moved)
		put(action.append(piece))
	}
	put(nil)
	if err := errors.Join(out.Flush(), stream.Close()); err != nil {
		return nil, err
	}
	return stored.Bytes(), nil
}

// encodeFacts leaves out the details that only sharpen advice, if they do not fit in one piece.
func (b *Build) encodeFacts() ([]byte, error) {
	facts := b.Facts
	encoded, err := json.Marshal(facts)
	if err == nil && len(encoded) > maxEntryBytes {
		if facts.Contents = nil; facts.Setup != nil {
			setup := *facts.Setup
			setup.Release, setup.Options, facts.Setup = "", nil, &setup
		}
		encoded, err = json.Marshal(facts)
	}
	if len(encoded) > maxEntryBytes {
		return nil, execlog.ErrTooLarge
	}
	return encoded, err
}

func (a *Action) append(piece []byte) []byte {
	for _, ref := range a.refs() {
		piece = binary.LittleEndian.AppendUint32(piece, uint32(*ref))
	}
	for _, number := range [...]uint32{a.KeySize, a.Millis, a.Timeout, a.BuildFile} {
		piece = binary.LittleEndian.AppendUint32(piece, number)
	}
	return append(append(binary.LittleEndian.AppendUint16(piece, uint16(a.Flags)), a.Age), a.Key[:]...)
}

// Decode reads the stored form, which anyone who can write to the cache may have chosen.
func Decode(r io.Reader) (*Build, error) {
	head := make([]byte, len(magic)+1)
	if _, err := io.ReadFull(r, head); err != nil || string(head[:len(magic)]) != magic {
		return nil, errDamaged
	}
	refs := actionRefs
	switch version := head[len(magic)]; version {
	case FormatVersion:
	case 1:
		refs--
	default:
		return nil, fmt.Errorf("the fingerprint has format %d, and this gpushard reads formats up to %d", version, FormatVersion)
	}
	stream, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(64<<20))
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	pieces := pieceReader{input: bufio.NewReaderSize(stream, 64<<10), buffer: make([]byte, maxEntryBytes)}
	build := &Build{}
	if json.Unmarshal(pieces.next(), &build.Facts) != nil {
		return nil, errDamaged
	}
	// The index is made when it is first needed, which for the earlier of two builds is never.
	for entry := pieces.next(); len(entry) > 0; entry = pieces.next() {
		if !build.isValid(entry) || build.store(entry) == 0 {
			return nil, errDamaged
		}
	}
	for piece := pieces.next(); len(piece) > 0; piece = pieces.next() {
		if !build.decodeAction(piece, refs) {
			return nil, errDamaged
		}
	}
	// Reading to the end checks the stream's checksum.
	if _, err := pieces.input.ReadByte(); pieces.failed || !errors.Is(err, io.EOF) {
		return nil, errDamaged
	}
	return build, nil
}

func (b *Build) isValid(entry []byte) bool {
	if entry[0] != kindText && (entry[0] != kindFile || len(entry) != 13) && (entry[0] != kindList || len(entry)%4 != 1) {
		return false
	}
	for rest := links(entry); len(rest) > 0; rest = rest[4:] {
		if int(refAt(rest)) >= b.Len() {
			return false
		}
	}
	return true
}

func (b *Build) decodeAction(piece []byte, refs int) bool {
	if len(piece) != actionBytes-4*(actionRefs-refs) || len(b.Actions) == 2*MaxActions {
		return false
	}
	var a Action
	all := a.refs()
	for _, ref := range all[:refs] {
		if *ref, piece = refAt(piece), piece[4:]; int(*ref) >= b.Len() {
			return false
		}
	}
	for _, number := range [...]*uint32{&a.KeySize, &a.Millis, &a.Timeout, &a.BuildFile} {
		*number, piece = binary.LittleEndian.Uint32(piece), piece[4:]
	}
	a.Flags, a.Age, a.Key = Flags(binary.LittleEndian.Uint16(piece)), piece[2], [32]byte(piece[3:])
	b.Actions = append(b.Actions, a)
	return true
}

type pieceReader struct {
	input  *bufio.Reader
	buffer []byte
	failed bool
}

// next returns a piece that is valid until the next call, or nothing after a failure.
func (p *pieceReader) next() []byte {
	if _, err := io.ReadFull(p.input, p.buffer[:2]); err == nil && !p.failed {
		piece := p.buffer[:binary.LittleEndian.Uint16(p.buffer)]
		if _, err := io.ReadFull(p.input, piece); err == nil {
			return piece
		}
	}
	p.failed = true
	return nil
}
