package logtest

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"
)

type compactWriter struct {
	out *bufio.Writer // it keeps its first error for Flush
	// fileField holds a file's id in an InputSet or Output.
	fileField protowire.Number
	lastID    uint64
	files     map[File]uint64
	sets      map[*Set]uint64
}

func newCompactWriter(w io.Writer, format Format) (write func(Spawn, string), finish func() error) {
	stream, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1)) // only an option can fail
	c := &compactWriter{out: bufio.NewWriter(stream), fileField: 5, files: map[File]uint64{}, sets: map[*Set]uint64{}}
	if format == Compact71 {
		c.fileField = 1
	}
	c.entry(2, message{}.text(1, "SHA-256"))
	return c.spawn, func() error { return errors.Join(c.out.Flush(), stream.Close()) }
}

func (c *compactWriter) entry(kind protowire.Number, body message) uint64 {
	c.lastID++
	_, _ = c.out.Write(protowire.AppendBytes(nil, message{}.integer(1, c.lastID).bytes(kind, body)))
	return c.lastID
}

func (c *compactWriter) file(file File) uint64 {
	if c.files[file] == 0 {
		c.files[file] = c.entry(3, fileMessage(file))
	}
	return c.files[file]
}

func (c *compactWriter) set(set Set) uint64 {
	var files, sets []byte
	for _, file := range set.Files {
		files = protowire.AppendVarint(files, c.file(file))
	}
	for _, nested := range set.Sets {
		if c.sets[nested] == 0 {
			c.sets[nested] = c.set(*nested)
		}
		sets = protowire.AppendVarint(sets, c.sets[nested])
	}
	return c.entry(6, message{}.bytes(c.fileField, files).bytes(4, sets))
}

func (c *compactWriter) spawn(s Spawn, key string) {
	m := command(s).integer(4, c.set(s.Inputs))
	for _, file := range s.Outputs {
		m = m.bytes(6, message{}.integer(c.fileField, c.file(file)))
	}
	c.entry(7, m.text(7, s.Label).text(8, s.Mnemonic).flag(9, s.Failed).text(11, s.Runner).flag(12, s.Hit).flag(14, !s.Uncacheable).
		flag(15, !s.Uncacheable && !s.NoRemote).digest(16, key).bytes(18, message{}.duration(1, s.Time)))
}

// command has the fields that both kinds of spawn message start with.
func command(s Spawn) message {
	pair := func(text string) message {
		name, value, _ := strings.Cut(text, "=")
		return message{}.text(1, name).text(2, value)
	}
	var m, platform message
	for _, arg := range s.Args {
		m = m.text(1, arg)
	}
	for _, variable := range s.Env {
		m = m.bytes(2, pair(variable))
	}
	for _, property := range s.Platform {
		platform = platform.bytes(1, pair(property))
	}
	return m.bytes(3, platform)
}

func fileMessage(file File) message {
	return message{}.text(1, file.Path).digest(2, Hash(file.Content))
}

type message []byte

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m message) text(field protowire.Number, value string) message {
	return m.bytes(field, []byte(value))
}

func (m message) integer(field protowire.Number, value uint64) message {
	if value == 0 {
		return m
	}
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), value)
}

func (m message) flag(field protowire.Number, value bool) message {
	return m.integer(field, number(value))
}

func (m message) digest(field protowire.Number, hash string) message {
	if hash == "" {
		return m
	}
	return m.bytes(field, message{}.text(1, hash).integer(2, 148))
}

func (m message) duration(field protowire.Number, d time.Duration) message {
	return m.bytes(field, message{}.integer(1, uint64(d/time.Second)).integer(2, uint64(d%time.Second)))
}

func number(value bool) uint64 {
	if value {
		return 1
	}
	return 0
}
