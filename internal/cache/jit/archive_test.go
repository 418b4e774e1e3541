package jit

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func write(t *testing.T, folder string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFolderSurvivesAMoveToAnotherHome(t *testing.T) {
	from, staging, to := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "a longer path")
	index := func(folder string) string { return `{"child_paths": {"add.hsaco": "` + folder + `/AB/add.hsaco"}}` }
	write(t, from, map[string]string{
		"AB/add.hsaco": "code", "AB/__grp__add.json": index(from),
		"AB/tmp.pid_7_x/half": "", "locks/a.lock": "", "a.ukdb-wal": "", "b.ukdb": "torn", "b.ukdb-journal": "",
	})
	entries, err := list(from)
	if err != nil {
		t.Fatal(err)
	}
	var archive bytes.Buffer
	if err := pack(t.Context(), &archive, from, entries); err != nil {
		t.Fatal(err)
	}
	if err := unpack(t.Context(), &archive, staging, to, 1<<20); err != nil {
		t.Fatal(err)
	}
	if moved, _ := list(staging); moved.stamp() != entries.stamp() || len(moved) != 1 || len(moved[0].files) != 2 {
		t.Errorf("got %+v, want %+v", moved, entries)
	}
	write(t, to, map[string]string{"AB/add.hsaco": "their own"})
	if err := merge(staging, to); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"AB/add.hsaco": "their own", "AB/__grp__add.json": index(to)} {
		if got, _ := os.ReadFile(filepath.Join(to, name)); string(got) != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
}

func TestFileThatChangesIsNotPacked(t *testing.T) {
	folder := t.TempDir()
	write(t, folder, map[string]string{"kernels.ukdb": "half"})
	entries, _ := list(folder)
	write(t, folder, map[string]string{"kernels.ukdb": "half and more"})
	if err := pack(t.Context(), &bytes.Buffer{}, folder, entries); !errors.Is(err, errChanged) {
		t.Errorf("got %v", err)
	}
}

func TestUnpackRefusesAllButPlainFilesInside(t *testing.T) {
	outside := t.TempDir()
	for name, header := range map[string]tar.Header{
		"parent":        {Name: "../escaped"},
		"absolute":      {Name: filepath.Join(outside, "escaped")},
		"symbolic link": {Name: "link", Typeflag: tar.TypeSymlink, Linkname: outside},
		"hard link":     {Name: "link", Typeflag: tar.TypeLink, Linkname: "../escaped"},
		"pipe":          {Name: "pipe", Typeflag: tar.TypeFifo},
		"too large":     {Name: "zeros", Size: 101},
	} {
		var data bytes.Buffer
		compressed, _ := zstd.NewWriter(&data)
		archive := tar.NewWriter(compressed)
		if err := archive.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
		_, _ = archive.Write(make([]byte, header.Size))
		if err := errors.Join(archive.Close(), compressed.Close()); err != nil {
			t.Fatal(err)
		}
		staging, _ := os.MkdirTemp(outside, "staging")
		if err := unpack(t.Context(), &data, staging, staging, 100); err == nil {
			t.Errorf("%s was unpacked", name)
		}
		if err := os.Remove(staging); err != nil {
			t.Errorf("%s left a file: %v", name, err)
		}
	}
	if left, _ := os.ReadDir(outside); len(left) > 0 {
		t.Errorf("%v was written outside", left)
	}
}

func TestFolderNames(t *testing.T) {
	digest := strings.Repeat("a", 32)
	for name, want := range map[string]bool{"jax-" + digest: true, "other-" + digest: false, "jax-../" + digest[3:]: false, "jax": false} {
		if isFolderName(name) != want {
			t.Errorf("%q: want %t", name, want)
		}
	}
}
