package execlog

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// readRecords calls handle with each length-delimited message.
func readRecords(input *bufio.Reader, handle func(record []byte) error) error {
	var record []byte
	for {
		size, err := binary.ReadUvarint(input)
		switch {
		case err == io.EOF: //nolint:errorlint // only the bare value marks a clean end
			return nil
		case err != nil:
			return asDamage(err)
		case size == 0:
			return errMalformed
		case size > MaxRecordBytes:
			return recordTooLarge()
		}
		// The buffer grows as bytes arrive, so that a false length costs no memory.
		for record = record[:0]; len(record) < int(size); {
			have := len(record)
			step := min(int(size)-have, 1<<20)
			record = slices.Grow(record, step)[:have+step]
			if _, err := io.ReadFull(input, record[have:]); err != nil {
				return asDamage(err)
			}
		}
		if err := handle(record); err != nil {
			return err
		}
	}
}

// asDamage tells a fault in the log from a failure to read it.
func asDamage(err error) error {
	if _, ok := errors.AsType[*fs.PathError](err); ok || errors.Is(err, ErrTooLarge) {
		return err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errTruncated
	}
	return errMalformed
}

// field is one field of a protocol buffer. Of bytes and integer, the one of another wire type is zero.
type field struct {
	number  protowire.Number
	bytes   []byte
	integer uint64
}

// decoder walks protocol buffers, and remembers whether any was malformed.
type decoder struct{ malformed bool }

func (d *decoder) fields(message []byte) func(yield func(field) bool) {
	return func(yield func(field) bool) {
		for len(message) > 0 {
			f, n := nextField(message)
			if n < 0 {
				d.malformed = true
				return
			}
			if message = message[n:]; !yield(f) {
				return
			}
		}
	}
}

// nextField returns a message's first field and its length, which is negative if it is malformed.
func nextField(message []byte) (f field, length int) {
	number, kind, tagLength := protowire.ConsumeTag(message)
	if tagLength < 0 {
		return f, tagLength
	}
	f.number, message = number, message[tagLength:]
	switch kind {
	case protowire.BytesType:
		f.bytes, length = protowire.ConsumeBytes(message)
	case protowire.VarintType:
		f.integer, length = protowire.ConsumeVarint(message)
	default:
		length = protowire.ConsumeFieldValue(number, kind, message)
	}
	if length < 0 {
		return f, length
	}
	return f, tagLength + length
}

// firstTag returns the tag that follows the length at the start of a stream of messages, or zero.
func firstTag(head []byte) uint64 {
	if _, n := protowire.ConsumeVarint(head); n > 0 && n < len(head) {
		return uint64(head[n])
	}
	return 0
}

// firstTwo returns fields 1 and 2, which are all that the small messages have.
func (d *decoder) firstTwo(message []byte) (first, second field) {
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			first = f
		case 2:
			second = f
		}
	}
	return first, second
}

func (d *decoder) pair(message []byte) Pair {
	name, value := d.firstTwo(message)
	return Pair{name.bytes, value.bytes}
}

func (d *decoder) platform(message []byte, properties []Pair) []Pair {
	for f := range d.fields(message) {
		if f.number == 1 {
			properties = append(properties, d.pair(f.bytes))
		}
	}
	return properties
}

func (d *decoder) digest(message []byte) (digest Digest) {
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			digest.Hash = f.bytes
		case 2:
			digest.Size = int64(f.integer)
		case 3:
			digest.Function = f.bytes
		}
	}
	return digest
}

func (d *decoder) duration(message []byte) time.Duration {
	seconds, nanos := d.firstTwo(message)
	return time.Duration(seconds.integer)*time.Second + time.Duration(nanos.integer)
}

func (d *decoder) totalTime(metrics []byte) time.Duration {
	total, _ := d.firstTwo(metrics)
	return d.duration(total.bytes)
}

func (d *decoder) file(message []byte) (path, content []byte) {
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			path = f.bytes
		case 2:
			content = d.digest(f.bytes).Hash
		case 4: // symlink_target_path
			if len(f.bytes) > 0 {
				content = f.bytes
			}
		}
	}
	return path, content
}
