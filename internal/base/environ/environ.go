// Package environ reads and edits a process environment held as a value.
package environ

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
)

// Env is a list of NAME=VALUE entries, as os.Environ gives. No method changes its receiver.
type Env []string

// Lookup returns a variable's value and whether it is set. The last entry wins.
func (e Env) Lookup(name string) (string, bool) {
	for _, entry := range slices.Backward(e) {
		if sets(entry, name) {
			return entry[len(name)+1:], true
		}
	}
	return "", false
}

// Get returns a variable's value, which is empty when it is unset.
func (e Env) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// Has reports whether a variable is set, even to nothing.
func (e Env) Has(name string) bool {
	_, ok := e.Lookup(name)
	return ok
}

// With returns a copy in which the variable is set.
func (e Env) With(name, value string) Env {
	return append(e.Without(name), name+"="+value)
}

// Without returns a copy in which the variables are unset.
func (e Env) Without(names ...string) Env {
	kept := make(Env, 0, len(e)+1)
	for _, entry := range e {
		if !slices.ContainsFunc(names, func(name string) bool { return sets(entry, name) }) {
			kept = append(kept, entry)
		}
	}
	return kept
}

// CacheDir returns gpushard's folder in the user's cache. It does not make the folder.
func (e Env) CacheDir() (string, error) {
	for _, dir := range []string{e.Get("XDG_CACHE_HOME"), filepath.Join(e.Get("HOME"), ".cache")} {
		if filepath.IsAbs(dir) {
			return filepath.Join(dir, "gpushard"), nil
		}
	}
	return "", errors.New("there is no cache folder; set HOME or XDG_CACHE_HOME to an absolute path")
}

func sets(entry, name string) bool {
	return len(entry) > len(name) && entry[len(name)] == '=' && strings.HasPrefix(entry, name)
}
