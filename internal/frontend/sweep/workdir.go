package sweep

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// makeWorkDir returns an empty folder for the {dir} of each configuration. It lies beside the
// results file, whose lock covers it, so the next sweep can clear what a killed one left.
func makeWorkDir(out string) (string, error) {
	path, err := filepath.EvalSymlinks(out)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return "", err
	}
	dir := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".gpushard-work")
	removeTree(dir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", fmt.Errorf("cannot make a work folder beside %s: %w", out, err)
	}
	return dir, nil
}

// removeTree removes what it can, read-only folders included. What stays costs only space.
func removeTree(dir string) {
	if os.RemoveAll(dir) == nil {
		return
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}
