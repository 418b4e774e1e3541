// Package python holds the Python that gpushard runs inside the user's tools: the package
// gpushard_hooks, and in startup/ the files that make an interpreter load a part of it.
package python

import (
	"embed"
	"io/fs"
	"os"
)

//go:embed gpushard_hooks/*.py gpushard_hooks/*/*.py startup/*/*.py
var files embed.FS

// Install writes gpushard_hooks into dir, for PYTHONPATH. If startup is not empty, the files of
// that folder of startup/ are written beside it.
func Install(dir, startup string) error {
	err := copyFolder(dir+"/gpushard_hooks", "gpushard_hooks")
	if err == nil && startup != "" {
		err = copyFolder(dir, "startup/"+startup)
	}
	return err
}

func copyFolder(to, from string) error {
	folder, err := fs.Sub(files, from)
	if err != nil {
		return err
	}
	return os.CopyFS(to, folder)
}
