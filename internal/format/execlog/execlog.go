// Package execlog streams Bazel's execution logs, in JSON, binary or compact form, from Bazel 6 on.
package execlog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"
)

// The limits on a log. MaxBytes applies to a compact log both before and after decompression.
const (
	MaxBytes       = 64 << 30
	MaxRecordBytes = 256 << 20
)

// Format is the encoding of a log.
type Format string

// The formats. An empty file has none.
const (
	JSON    Format = "json"
	Binary  Format = "binary"
	Compact Format = "compact"
)

// The reasons for refusing a file.
var (
	ErrNotALog  = errors.New("not a Bazel execution log")
	ErrTooLarge = errors.New("too large")

	errTruncated = errors.New("it ends in the middle of an entry")
	errMalformed = errors.New("an entry is damaged")
)

// Ref is a Sink's name for a file or a set of files. Zero stands for nothing.
type Ref uint32

// Sink receives a log's content. Byte slices and a Spawn are valid only during the call.
// Sets stay nested as in the log: flattening them for each spawn would take quadratic time.
type Sink interface {
	// File names a file by path and content, which is a digest, a symlink's target or empty.
	// It may be called again with the same arguments.
	File(path, content []byte) Ref
	// Set names the union of files and other sets. It may overwrite members.
	Set(members []Ref) Ref
	// Path returns the path that File was given.
	Path(file Ref) []byte
	// Spawn takes one command. An error, from this or any earlier call, stops the reading.
	Spawn(spawn *Spawn) error
}

// Pair is an environment variable or a platform property.
type Pair struct{ Name, Value []byte }

// Digest is a hash in hexadecimal, the size of what was hashed, and the function's name if it was logged.
type Digest struct {
	Hash, Function []byte
	Size           int64
}

// Spawn is one command that Bazel ran or found in a cache.
type Spawn struct {
	Label, Mnemonic []byte
	// Runner is how it ran, such as "linux-sandbox" or "remote".
	Runner          []byte
	Args            [][]byte
	Env, Platform   []Pair
	Inputs, Outputs []Ref
	// FirstOutput is the least of the declared output paths, whether or not it was created.
	FirstOutput []byte
	// Key is the action's name in the cache. Bazel 6 logs it only for hits, and no version without a cache.
	Key Digest

	Hit, Failed, Cacheable, RemoteCacheable bool
	// HasMetrics tells Bazel 7 and later, which log the key of a miss too.
	HasMetrics    bool
	Time, Timeout time.Duration
}

func (s *Spawn) reset() {
	*s = Spawn{Args: s.Args[:0], Env: s.Env[:0], Platform: s.Platform[:0], Inputs: s.Inputs[:0], Outputs: s.Outputs[:0]}
}

func (s *Spawn) declareOutput(path []byte) {
	if s.FirstOutput == nil || bytes.Compare(path, s.FirstOutput) < 0 {
		s.FirstOutput = path
	}
}

// Summary describes a log that has been read.
type Summary struct {
	Format Format
	// Damage says why reading stopped early. The Sink has everything before that point.
	Damage error
}

// Read sends a log's content to sink, telling the format from the first bytes.
func Read(r io.Reader, sink Sink) (Summary, error) {
	input := bufio.NewReaderSize(&cappedReader{r: r}, 64<<10)
	head, err := input.Peek(256)
	if err != nil && !errors.Is(err, io.EOF) {
		return Summary{}, err
	}
	var summary Summary
	switch {
	case len(head) == 0:
		return summary, nil
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")):
		summary.Format, err = Compact, readCompact(input, sink)
	case startsJSONLog(head):
		summary.Format, err = JSON, readJSON(input, sink)
	case startsBinaryLog(head):
		summary.Format, err = Binary, readBinary(input, sink)
	default:
		return summary, ErrNotALog
	}
	if errors.Is(err, errTruncated) || errors.Is(err, errMalformed) {
		summary.Damage, err = err, nil
	}
	return summary, err
}

// CheckSize refuses a log of a known size without reading it.
func CheckSize(size int64) error {
	if size > MaxBytes {
		return fmt.Errorf("%w: the limit for a log is %d GiB", ErrTooLarge, MaxBytes>>30)
	}
	return nil
}

func recordTooLarge() error {
	return fmt.Errorf("%w: the limit for one entry of a log is %d MiB", ErrTooLarge, MaxRecordBytes>>20)
}

type cappedReader struct {
	r    io.Reader
	read int64
}

func (c *cappedReader) Read(p []byte) (int, error) {
	if err := CheckSize(c.read); err != nil {
		return 0, err
	}
	n, err := c.r.Read(p)
	c.read += int64(n)
	return n, err
}
