package store

import (
	"fmt"

	"gpushard/internal/format/wire"
)

// message builds a protocol buffer. Fields must be added in order of their numbers, and zero values
// are left out, which gives the canonical form that digests are taken of.
type message []byte

func (m message) bytes(field int, value []byte) message {
	if len(value) == 0 {
		return m
	}
	return wire.AppendBytes(m, field, value)
}

func (m message) text(field int, value string) message {
	return m.bytes(field, []byte(value))
}

func (m message) number(field int, value int64) message {
	if value == 0 {
		return m
	}
	return wire.AppendVarint(m, field, uint64(value))
}

func (m message) digest(field int, digest Digest) message {
	return m.bytes(field, message{}.text(1, digest.Hash).number(2, digest.Size))
}

// fields is a parsed protocol buffer.
type fields struct {
	bytes   map[int][][]byte
	numbers map[int]uint64
}

func parseFields(data []byte) (fields, error) {
	parsed := fields{map[int][][]byte{}, map[int]uint64{}}
	for len(data) > 0 {
		field, value, number, length := wire.Next(data)
		if length < 0 {
			return fields{}, fmt.Errorf("%w: not a protocol buffer", errCorrupt)
		}
		if value != nil {
			parsed.bytes[field] = append(parsed.bytes[field], value)
		} else {
			parsed.numbers[field] = number
		}
		data = data[length:]
	}
	return parsed, nil
}

func (f fields) last(field int) []byte {
	if values := f.bytes[field]; len(values) > 0 {
		return values[len(values)-1]
	}
	return nil
}

// The fields of build.bazel.remote.execution.v2.ActionResult and its parts that name blobs.
const (
	resultOutputFiles       = 2
	resultOutputDirectories = 3
	resultStdoutDigest      = 6
	resultStderrDigest      = 8
	outputPath              = 1
	outputFileDigest        = 2
	outputTreeDigest        = 3
)

// resultBlobs lists the blobs that an ActionResult names, output files first. Of an output
// directory it gives the tree, not the files in it. Empty blobs need not be stored, and are left out.
func resultBlobs(result []byte, function string) ([]Digest, error) {
	parsed, err := parseFields(result)
	if err != nil {
		return nil, err
	}
	var encoded [][]byte
	for _, kind := range [][2]int{{resultOutputFiles, outputFileDigest}, {resultOutputDirectories, outputTreeDigest}} {
		for _, output := range parsed.bytes[kind[0]] {
			parts, err := parseFields(output)
			if err != nil {
				return nil, err
			}
			encoded = append(encoded, parts.last(kind[1]))
		}
	}
	var blobs []Digest
	for _, digest := range append(encoded, parsed.last(resultStdoutDigest), parsed.last(resultStderrDigest)) {
		parts, err := parseFields(digest)
		if err != nil {
			return nil, err
		}
		blob := Digest{string(parts.last(1)), int64(parts.numbers[2]), function}
		if blob.Size == 0 {
			continue
		}
		if !blob.valid() {
			return nil, fmt.Errorf("%w: it holds a malformed digest", errCorrupt)
		}
		blobs = append(blobs, blob)
	}
	return blobs, nil
}
