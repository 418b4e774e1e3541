package atomicfile_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"gpushard/internal/base/atomicfile"
)

func TestFailedWriteLeavesTheOldFileAndNoLitter(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	if err := atomicfile.WriteFile(path, []byte("old"), 0o666); err != nil {
		t.Fatal(err)
	}
	broken := errors.New("broken")
	err := atomicfile.Write(path, 0o666, func(w io.Writer) error {
		fmt.Fprint(w, "new")
		return broken
	})
	data, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(dir)
	if !errors.Is(err, broken) || string(data) != "old" || len(entries) != 1 {
		t.Errorf("got error %v, content %q and %d files", err, data, len(entries))
	}
}
