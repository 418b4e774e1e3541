// Package logtest writes execution logs for tests and benchmarks, in sizes and layouts that the
// installed Bazel releases cannot supply.
package logtest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"
)

// Format is a layout of the log.
type Format string

// The layouts. Those named for a Bazel release are what it wrote, and the rest are Bazel 7.4's and later.
const (
	JSON      Format = "json"
	JSON6     Format = "json-6"
	Binary    Format = "binary"
	Binary6   Format = "binary-6"
	Compact   Format = "compact"
	Compact71 Format = "compact-7.1"
)

// Formats lists every layout.
var Formats = []Format{JSON, JSON6, Binary, Binary6, Compact, Compact71}

// File is an input or output.
type File struct{ Path, Content string }

// Set is a nested set of inputs, which spawns may share.
type Set struct {
	Files []File
	Sets  []*Set
}

// Spawn is one command. Env and Platform hold NAME=VALUE.
type Spawn struct {
	Label, Mnemonic, Runner string
	Args, Env, Platform     []string
	Inputs                  Set
	Outputs                 []File
	Time                    time.Duration
	// Salt changes the key and nothing else.
	Salt                                        string
	Hit, Failed, Uncacheable, NoRemote, NoCache bool
}

// Write writes a log.
func Write(w io.Writer, format Format, spawns iter.Seq[Spawn]) error {
	keys := keyer{}
	newWriter := newFlatWriter
	if format == Compact || format == Compact71 {
		newWriter = newCompactWriter
	}
	write, finish := newWriter(w, format)
	for spawn := range spawns {
		key := keys.of(spawn)
		if spawn.Uncacheable || spawn.NoCache || !spawn.Hit && (format == JSON6 || format == Binary6) {
			key = ""
		}
		write(spawn, key)
	}
	return finish()
}

// Bytes returns a log.
func Bytes(format Format, spawns ...Spawn) []byte {
	var log bytes.Buffer
	_ = Write(&log, format, slices.Values(spawns)) // a buffer does not fail
	return log.Bytes()
}

// Hash is the digest that a log gives for some content.
func Hash(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// keyer remembers the hashes of shared sets.
type keyer map[*Set]string

func (k keyer) of(s Spawn) string {
	return Hash(fmt.Sprint(s.Args, s.Env, s.Platform, s.Salt, k.ofSet(s.Inputs)))
}

func (k keyer) ofSet(set Set) string {
	text := fmt.Sprint(set.Files)
	for _, nested := range set.Sets {
		if k[nested] == "" {
			k[nested] = k.ofSet(*nested)
		}
		text += k[nested]
	}
	return Hash(text)
}

func (s Set) flatten() []File {
	files := slices.Clone(s.Files)
	for _, nested := range s.Sets {
		files = append(files, nested.flatten()...)
	}
	return files
}
