// Package wire reads and writes the fields of protocol buffers. The protobuf module's own package
// for this hashes the executable at start-up, which every wrapped test would pay for.
package wire

import (
	"encoding/binary"
	"math"
)

// The wire types. Groups, which neither Bazel nor the cache protocol uses, count as malformed.
const (
	Varint  = 0
	fixed64 = 1
	Bytes   = 2
	fixed32 = 5
)

// Tag returns the number that starts a field.
func Tag(number, kind int) uint64 { return uint64(number)<<3 | uint64(kind) }

// AppendBytes adds a length-delimited field.
func AppendBytes(message []byte, number int, value []byte) []byte {
	return append(binary.AppendUvarint(binary.AppendUvarint(message, Tag(number, Bytes)), uint64(len(value))), value...)
}

// AppendVarint adds an integer field.
func AppendVarint(message []byte, number int, value uint64) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(message, Tag(number, Varint)), value)
}

// Next reads a message's first field. Of bytes and integer, the one of another wire type is zero.
// size is the field's length, or -1 if it is malformed.
func Next(message []byte) (number int, bytes []byte, integer uint64, size int) {
	tag, size := binary.Uvarint(message)
	if size <= 0 || tag>>3 == 0 || tag>>3 > math.MaxInt32 {
		return 0, nil, 0, -1
	}
	number, rest := int(tag>>3), message[size:]
	switch kind := tag & 7; {
	case kind == fixed32 && len(rest) >= 4:
		return number, nil, 0, size + 4
	case kind == fixed64 && len(rest) >= 8:
		return number, nil, 0, size + 8
	case kind == Varint || kind == Bytes:
		value, n := binary.Uvarint(rest)
		if n > 0 && kind == Varint {
			return number, nil, value, size + n
		} else if n > 0 && value <= uint64(len(rest)-n) {
			return number, rest[n : n+int(value)], 0, size + n + int(value)
		}
	}
	return 0, nil, 0, -1
}
