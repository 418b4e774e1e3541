package store

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
)

func resultNaming(blob Digest) message {
	return message{}.bytes(resultOutputFiles, message{}.text(outputPath, recordOutput).digest(outputFileDigest, blob))
}

func TestDamagedEntriesAreRefused(t *testing.T) {
	store, key, data := directoryStore(t.TempDir()), newRecordKey("kind", "project", "branch"), []byte("data")
	if err := key.write(t.Context(), store, data); err != nil {
		t.Fatal(err)
	}
	hash := digestOf(data).Hash
	for name, result := range map[string]message{
		"empty":           nil,
		"cut short":       resultNaming(digestOf(data))[:20],
		"over the limit":  resultNaming(Digest{Hash: hash, Size: MaxRecordSize + 1}),
		"wrong size":      resultNaming(Digest{Hash: hash, Size: 2}),
		"hash is no hash": resultNaming(Digest{Hash: strings.Repeat("x/", 32), Size: 4}),
	} {
		if err := store.putResult(t.Context(), digestOf(key.action), result); err != nil {
			t.Fatal(err)
		}
		if _, err := key.read(t.Context(), store); !errors.Is(err, errCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzResultBlobs(f *testing.F) {
	f.Add([]byte(resultNaming(digestOf([]byte("x"))).digest(resultStdoutDigest, digestOf([]byte("y")))))
	f.Add([]byte{0x12, 0xff})
	f.Fuzz(func(t *testing.T, result []byte) {
		if blobs, _ := resultBlobs(result, ""); slices.ContainsFunc(blobs, func(blob Digest) bool { return !blob.valid() }) {
			t.Errorf("got %v", blobs)
		}
	})
}

func FuzzReadFrames(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x02hi\x00\x00\x00\x00\x00"))
	f.Add([]byte("\x00\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, body []byte) {
		read := 0
		err := readFrames(bytes.NewReader(body), func(frame []byte) error {
			read += frameHeaderSize + len(frame)
			return nil
		})
		if (err == nil) != (read == len(body)) {
			t.Errorf("read %d of %d bytes, with error %v", read, len(body), err)
		}
	})
}
