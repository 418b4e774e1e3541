package bep

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// startsAsBinary looks, after the first event's length, for the ID of the event that starts a build.
func startsAsBinary(head []byte) bool {
	_, n := protowire.ConsumeVarint(head)
	return n > 0 && bytes.HasPrefix(head[n:], []byte{0x0a, 0x02, 0x1a, 0x00})
}

// splitBinary is a bufio.SplitFunc for events that each follow their length. A torn one comes out as a byte that is no event.
func splitBinary(data []byte, atEOF bool) (advance int, token []byte, err error) {
	if event, n := protowire.ConsumeBytes(data); n > 0 {
		return n, event, nil
	}
	if atEOF && len(data) > 0 {
		return len(data), []byte{0}, nil
	}
	return 0, nil, nil
}

// binaryToJSON spells the fields that are read as Bazel's JSON has them, so that one decoder serves both forms.
func binaryToJSON(event []byte) ([]byte, error) {
	value, err := buildEventSchema.decode(event, nil)
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// A kind decodes one occurrence of a field. earlier is what its other occurrences came to, or nil.
type kind interface {
	decode(data []byte, earlier any) (any, error)
}

type (
	field struct {
		name string
		kind kind
	}
	message    map[protowire.Number]field
	list       struct{ of kind }
	dictionary struct{}
	enum       []string
	scalar     func(data []byte) (any, error)
)

var errDamaged = errors.New("not a protocol buffer")

func (m message) decode(data []byte, _ any) (any, error) {
	values := map[string]any{}
	for len(data) > 0 {
		id, wireType, n := protowire.ConsumeField(data)
		if n < 0 {
			return nil, errDamaged
		}
		if f, wanted := m[id]; wanted {
			value := data[protowire.SizeTag(id):n]
			if wireType == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			var err error
			if values[f.name], err = f.kind.decode(value, values[f.name]); err != nil {
				return nil, err
			}
		}
		data = data[n:]
	}
	return values, nil
}

func (l list) decode(data []byte, earlier any) (any, error) {
	items, _ := earlier.([]any)
	item, err := l.of.decode(data, nil)
	return append(items, item), err
}

func (dictionary) decode(data []byte, earlier any) (any, error) {
	entries, _ := earlier.(map[string]any)
	if entries == nil {
		entries = map[string]any{}
	}
	decoded, err := pairSchema.decode(data, nil)
	pair, _ := decoded.(map[string]any)
	key, _ := pair["key"].(string)
	entries[key] = pair["value"]
	return entries, err
}

func (e enum) decode(data []byte, _ any) (any, error) {
	if value := varint(data); value < uint64(len(e)) {
		return e[value], nil
	}
	return strconv.FormatUint(varint(data), 10), nil
}

func (s scalar) decode(data []byte, _ any) (any, error) { return s(data) }

func varint(data []byte) uint64 {
	value, _ := protowire.ConsumeVarint(data)
	return value
}

var (
	text      scalar = func(data []byte) (any, error) { return string(data), nil }
	boolean   scalar = func(data []byte) (any, error) { return varint(data) != 0, nil }
	number    scalar = func(data []byte) (any, error) { return int32(varint(data)), nil }
	timestamp scalar = func(data []byte) (any, error) {
		var t timestamppb.Timestamp
		err := proto.Unmarshal(data, &t)
		return t.AsTime().Format(time.RFC3339Nano), err
	}
	duration scalar = func(data []byte) (any, error) {
		var d durationpb.Duration
		err := proto.Unmarshal(data, &d)
		return d.AsDuration().String(), err
	}
)
