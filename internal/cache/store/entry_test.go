package store

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	remote "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"
)

func resultNaming(blob Digest) []byte {
	data, _ := proto.Marshal(&remote.ActionResult{OutputFiles: []*remote.OutputFile{{Path: entryOutput, Digest: blob.proto()}}})
	return data
}

func TestDamagedEntriesAreRefused(t *testing.T) {
	const limit = 100
	dir, key, data := t.TempDir(), Key{"format", "name"}, []byte("data")
	client := NewClient(Endpoint{directory: dir})
	if err := client.Put(t.Context(), key, bytes.NewReader(data), 4); err != nil {
		t.Fatal(err)
	}
	_, action, _ := key.messages("")
	blob := digestOf("", data)
	for name, result := range map[string][]byte{
		"empty":           nil,
		"cut short":       resultNaming(blob)[:20],
		"over the limit":  resultNaming(Digest{Hash: blob.Hash, Size: limit + 1}),
		"too small":       resultNaming(Digest{Hash: blob.Hash, Size: 2}),
		"too large":       resultNaming(Digest{Hash: blob.Hash, Size: 5}),
		"falsely empty":   resultNaming(Digest{Hash: blob.Hash}),
		"hash is no hash": resultNaming(Digest{Hash: strings.Repeat("x/", 32), Size: 4}),
	} {
		if err := os.WriteFile(directoryBackend(dir).path("ac", digestOf("", action)), result, 0o644); err != nil {
			t.Fatal(err)
		}
		if err := client.Get(t.Context(), key, limit, io.Discard); !errors.Is(err, errCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzResultBlobs(f *testing.F) {
	f.Add(resultNaming(digestOf("", []byte("x"))))
	f.Add([]byte{0x12, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		result, err := readResult(bytes.NewReader(data))
		if err != nil {
			return
		}
		if blobs, _ := resultBlobs(result, ""); slices.ContainsFunc(blobs, func(blob Digest) bool { return !blob.valid() }) {
			t.Errorf("got %v", blobs)
		}
	})
}
