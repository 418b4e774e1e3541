package jit

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// maxFiles bounds a folder that travels. A large suite leaves some tens of thousands.
const maxFiles = 500_000

type file struct {
	// path is relative to the cache folder.
	path string
	info fs.FileInfo
}

// entry is one name at the top of a cache folder, with all the files under it. It is kept or dropped
// whole, since Triton fails on a kernel's folder that lacks some of its files.
type entry struct {
	name    string
	files   []file
	size    int64
	written time.Time
}

// listing is a cache folder's entries, the newest first.
type listing []entry

// list leaves out links, and the locks and unfinished files of running compilers.
func list(folder string) (listing, error) {
	var entries listing
	err := fs.WalkDir(os.DirFS(folder), ".", func(name string, found fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = found.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist): // another run has just renamed it
			return nil
		case err != nil:
			return err
		case !info.Mode().IsRegular() || isUnfinished(folder, name):
			return nil
		}
		top, _, _ := strings.Cut(name, "/")
		if len(entries) == 0 || entries[len(entries)-1].name != top {
			entries = append(entries, entry{name: top})
		}
		e := &entries[len(entries)-1]
		e.files, e.size = append(e.files, file{name, info}), e.size+info.Size()
		if written := info.ModTime().Truncate(time.Second); written.After(e.written) { // an archive keeps only seconds
			e.written = written
		}
		return nil
	})
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(b.written.Compare(a.written), cmp.Compare(a.name, b.name)) })
	return entries, err
}

// isUnfinished also picks out the logs of MIOpen's SQLite databases, which would corrupt another
// copy of one, and a database whose rollback journal shows that it is half written.
func isUnfinished(folder, name string) bool {
	if path.Ext(name) == ".ukdb" || path.Ext(name) == ".udb" {
		_, err := os.Stat(path.Join(folder, name+"-journal"))
		return err == nil
	}
	return strings.Contains(name, "tmp.pid_") || slices.ContainsFunc([]string{".lock", ".tmp", "-wal", "-shm", "-journal"},
		func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// split returns the newest entries that fit in size bytes, and the rest.
func (l listing) split(size int64) (kept, dropped listing) {
	files := maxFiles
	for _, e := range l {
		if e.size > size || len(e.files) > files {
			dropped = append(dropped, e)
			continue
		}
		kept, size, files = append(kept, e), size-e.size, files-len(e.files)
	}
	return kept, dropped
}

func (l listing) size() (total int64) {
	for _, e := range l {
		total += e.size
	}
	return total
}

// stamp is the same for a folder and for its unpacked archive, and changes with any file.
func (l listing) stamp() string {
	sum := sha256.New()
	for _, e := range l {
		for _, f := range e.files {
			size := f.info.Size()
			if holdsPaths(f.path) {
				size = 0
			}
			fmt.Fprintf(sum, "%q %d %d\n", f.path, size, f.info.ModTime().Unix())
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}
