package jit

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/environ"
	"gpushard/internal/cache/records"
	"gpushard/internal/cache/store"
	"gpushard/internal/host/gpu"
)

const (
	// DefaultMaxSize is the default of Options.MaxSize. The 537 tests of optax leave 23 MB.
	DefaultMaxSize = 1 << 30
	// identifyTimeout bounds the first reading of the compilers' files, which can be gigabytes.
	identifyTimeout = 2 * time.Minute
)

// Options describe the run that owns a Cache.
type Options struct {
	// Tool names the front end, and Dir is where it runs.
	Tool, Dir string
	Env       environ.Env
	Class     gpu.Class
	// LibraryFolders are where MIOpen may be, apart from LD_LIBRARY_PATH and Python's packages.
	LibraryFolders []string
	// MaxSize bounds each cache folder, in bytes.
	MaxSize int64
	// Endpoint, if set, is the cache through which the folders travel.
	Endpoint *store.Endpoint
	// InstallHook writes the Python that names the folders into a folder for PYTHONPATH.
	InstallHook func(dir string) error
	// Note is told what was moved. Warn is told what went wrong, none of which affects a test.
	Note func(format string, args ...any)
	Warn func(error)
}

// Cache is a Run as its owner holds it.
type Cache struct {
	*Run
	options Options
	// lock is shared by all runs, so that the last one out can trim the folders.
	lock *os.File
	// remote is nil without an endpoint.
	remote *remote
}

// Open identifies the compilers, and fetches their folders from the endpoint.
func Open(ctx context.Context, options Options) (*Cache, error) {
	c := &Cache{options: options}
	err := c.makeFolders()
	if err == nil {
		err = c.identify(ctx)
	}
	if err != nil {
		c.release()
		return nil, err
	}
	if options.Endpoint != nil {
		c.remote = openRemote(c, records.FindScope(ctx, options.Dir, options.Env))
		c.remote.restore(ctx)
	}
	return c, nil
}

// Close uploads the folders that have grown, unless ctx is done, and trims the local ones.
func (c *Cache) Close(ctx context.Context) {
	if c.remote != nil {
		c.remote.save(ctx)
	}
	inUse := c.inUse()
	if unix.Flock(int(c.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		if err := c.trim(inUse); err != nil {
			c.options.Warn(fmt.Errorf("cannot trim the JIT caches: %w", err))
		}
	}
	c.release()
}

func (c *Cache) release() {
	if c.Run != nil {
		_ = os.RemoveAll(c.Dir) // the next trim removes what is left
	}
	if c.lock != nil {
		_ = c.lock.Close()
	}
}

func (c *Cache) makeFolders() error {
	root, err := c.options.Env.CacheDir()
	if err != nil {
		return err
	}
	root = filepath.Join(root, "jit")
	if err := os.MkdirAll(root, 0o700); err != nil {
		return err
	}
	if root, err = filepath.EvalSymlinks(root); err != nil { // a sandbox is shown the folder, not the way to it
		return err
	}
	if c.lock, err = os.OpenFile(filepath.Join(root, "lock"), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	if err := errors.Join(unix.Flock(int(c.lock.Fd()), unix.LOCK_SH), os.MkdirAll(filepath.Join(root, runsFolder), 0o700)); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(filepath.Join(root, runsFolder), "")
	if err != nil {
		return err
	}
	class, _ := json.Marshal(c.options.Class) // it holds only text
	sum := sha256.Sum256(append(class, runtime.GOARCH...))
	c.Run = &Run{
		FormatVersion: formatVersion, Dir: dir, Root: root, Class: filepath.Join(root, classesFolder, fmt.Sprintf("%x", sum[:8])),
		Digests: filepath.Join(root, "digests"), LibraryFolders: append([]string{}, c.options.LibraryFolders...), Variables: cacheVariables(),
	}
	folders := []string{c.Class, c.Digests, filepath.Join(dir, usedFolder)}
	for cache := range c.Variables {
		folders = append(folders, filepath.Join(dir, unkeyedFolder, cache))
	}
	for _, folder := range folders {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
	}
	return errors.Join(c.options.InstallHook(filepath.Join(dir, hookFolder)), c.write())
}

// identify asks the Python on PATH for the folders' names. The hook corrects them for any other.
func (c *Cache) identify(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	// The program is read from its input, since the hooks beside it would hide modules of the same names.
	program, err := os.ReadFile(filepath.Join(c.Dir, hookFolder, "gpushard_hooks", "jit.py"))
	if err != nil {
		return err
	}
	const withPython = `command -v python3 >/dev/null || { echo {}; exit; }; exec python3 - "$@"`
	args := append([]string{"-c", withPython, "sh", c.Dir}, slices.Sorted(maps.Keys(c.Variables))...)
	command := exec.CommandContext(ctx, "/bin/sh", args...)
	var complaint bytes.Buffer
	command.Dir, command.Env, command.WaitDelay = c.options.Dir, c.options.Env, time.Second
	command.Stdin, command.Stderr = bytes.NewReader(program), &complaint
	output, err := command.Output()
	if err != nil {
		return fmt.Errorf("python3 cannot identify the compilers: %s", cmp.Or(lastLine(complaint.String()), err.Error()))
	}
	if err := json.Unmarshal([]byte(lastLine(string(output))), &c.Names); err != nil {
		return fmt.Errorf("python3 cannot identify the compilers: %w", err)
	}
	maps.DeleteFunc(c.Names, func(_, name string) bool { return !isFolderName(name) })
	for _, name := range c.Names {
		if err := os.MkdirAll(filepath.Join(c.Class, name), 0o700); err != nil {
			return err
		}
	}
	return c.write()
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndex(text, "\n")+1:]
}

// isFolderName guards paths, since names come from Python and from the cache.
func isFolderName(name string) bool {
	cache, digest, _ := strings.Cut(name, "-")
	return cacheVariables()[cache] != nil && len(digest) == 32 && strings.Trim(digest, "0123456789abcdef") == ""
}

// imported returns the folders that an import chose during the run.
func (c *Cache) imported() (names []string) {
	entries, _ := os.ReadDir(filepath.Join(c.Dir, usedFolder)) // a test may have removed it
	for _, entry := range entries {
		if isFolderName(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// inUse returns every folder that a process of the run may have written to.
func (c *Cache) inUse() []string {
	names := slices.AppendSeq(c.imported(), maps.Values(c.Names))
	slices.Sort(names)
	return slices.Compact(names)
}
