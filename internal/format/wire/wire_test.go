package wire

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

func FuzzNextAgreesWithProtobuf(f *testing.F) {
	for _, seed := range [][]byte{
		AppendBytes(nil, 20, []byte("text")), AppendBytes(nil, 1, nil), AppendVarint(nil, 3, 1<<63),
		{0x0d, 1, 2, 3, 4},
		{0x09, 1, 2, 3},
		{0x0a, 5, 1},
		{0x0b, 0x0c},
		{0x08, 0x80},
		{0, 0},
		{},
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		number, value, integer, size := Next(message)
		wantNumber, kind, wantSize := protowire.ConsumeField(message)
		if wantSize < 0 || kind == protowire.StartGroupType {
			wantNumber, wantSize, kind = 0, -1, protowire.StartGroupType
		}
		var wantValue []byte
		var wantInteger uint64
		switch _, _, tagSize := protowire.ConsumeTag(message); kind {
		case protowire.BytesType:
			wantValue, _ = protowire.ConsumeBytes(message[tagSize:])
		case protowire.VarintType:
			wantInteger, _ = protowire.ConsumeVarint(message[tagSize:])
		}
		if number != int(wantNumber) || size != wantSize || integer != wantInteger || !bytes.Equal(value, wantValue) {
			t.Errorf("%x: got field %d of size %d with %q and %d", message, number, size, value, integer)
		}
	})
}
