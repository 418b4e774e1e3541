package fingerprint

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"

	"gpushard/internal/format/execlog/logtest"
)

func fromSpawns(t testing.TB, spawns ...logtest.Spawn) *Build {
	t.Helper()
	build, err := Read(bytes.NewReader(logtest.Bytes(logtest.Binary, spawns...)))
	if err != nil {
		t.Fatal(err)
	}
	return build
}

func words(build *Build, list Ref) string {
	var texts []string
	for _, leaf := range build.Leaves(nil, list) {
		texts = append(texts, build.Text(leaf))
	}
	return strings.Join(texts, " ")
}

// compiles share a thousand headers, which a flat log repeats for each.
func compiles(n int) (spawns []logtest.Spawn) {
	var headers []logtest.File
	for i := range 1000 {
		headers = append(headers, logtest.File{Path: fmt.Sprintf("include/%d.h", i), Content: fmt.Sprint(i)})
	}
	for i := range n {
		source := logtest.File{Path: fmt.Sprintf("src/%d.cc", i)}
		spawns = append(spawns, logtest.Spawn{
			Label: "//src", Mnemonic: "Cc", Args: []string{"cc", source.Path}, Env: []string{"PATH=/bin"},
			Inputs: logtest.Set{Files: slices.Insert(slices.Clone(headers), i, source)},
		})
	}
	return spawns
}

func encode(t testing.TB, build *Build) []byte {
	t.Helper()
	stored, err := build.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

func TestSharedInputsAreKeptOnce(t *testing.T) {
	stored := func(build *Build) (size int) {
		for _, block := range build.blocks {
			size += len(block)
		}
		return size
	}
	one, many := fromSpawns(t, compiles(1)...), fromSpawns(t, compiles(101)...)
	if each := (stored(many) - stored(one)) / 100; each > 500 {
		t.Errorf("an action with 1,000 shared inputs costs %d bytes", each)
	}
	if inputs := len(many.Leaves(nil, many.Actions[100].Inputs)); inputs != 1001 {
		t.Errorf("got %d inputs", inputs)
	}
}

func TestStoredFormRoundTrips(t *testing.T) {
	build := fromSpawns(t, compiles(3)...)
	build.SetSetup(Setup{Command: "test", Remote: "http://cache", NoUploads: true})
	decoded, err := Read(bytes.NewReader(encode(t, build)))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(build.Facts, decoded.Facts); diff != "" {
		t.Error(diff)
	}
	size := build.Len()
	actions, err := build.Absorb(decoded)
	if diff := cmp.Diff(build.Actions, actions); diff != "" || err != nil || build.Len() != size {
		t.Errorf("%v, %d entries became %d\n%s", err, size, build.Len(), diff)
	}
}

func TestDamageAndOtherVersionsAreRefused(t *testing.T) {
	stored := encode(t, fromSpawns(t, logtest.Spawn{Mnemonic: "M", Args: []string{"cc"}}))
	for size := range len(stored) {
		if _, err := Decode(bytes.NewReader(stored[:size])); err == nil {
			t.Fatalf("the first %d of %d bytes were accepted", size, len(stored))
		}
	}
	stored[len(magic)]++
	if _, err := Decode(bytes.NewReader(stored)); err == nil || !strings.Contains(err.Error(), "format 3") {
		t.Errorf("got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	decoder, _ := zstd.NewReader(nil)
	spawn := logtest.Spawn{Mnemonic: "M", Args: []string{"cc", "-c"}, Outputs: []logtest.File{{Path: "a.o"}}}
	plain, _ := decoder.DecodeAll(encode(f, fromSpawns(f, spawn))[len(magic)+1:], nil)
	f.Add(plain)
	encoder, _ := zstd.NewWriter(nil)
	f.Fuzz(func(t *testing.T, plain []byte) {
		decoded, err := Decode(bytes.NewReader(encoder.EncodeAll(plain, append([]byte(magic), FormatVersion))))
		if err != nil {
			return
		}
		build := fromSpawns(t, spawn)
		if build.Actions, err = build.Absorb(decoded); err != nil {
			t.Fatal(err)
		}
		if _, err := Decode(bytes.NewReader(encode(t, build))); err != nil {
			t.Error(err)
		}
	})
}
