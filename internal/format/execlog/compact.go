package execlog

import (
	"bufio"
	"bytes"
	"io"
	"time"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"
)

// The kinds of ExecLogEntry, by field number.
const (
	entryID = iota + 1
	entryInvocation
	entryFile
	entryDirectory
	entryUnresolvedSymlink
	entryInputSet
	entrySpawn
	entrySymlinkAction
	entrySymlinkEntrySet
	entryRunfilesTree
)

// Bazel numbers entries in order. This much slack keeps a damaged id from sizing our table.
const maxIDGap = 1 << 16

type compactReader struct {
	decoder
	sink    Sink
	entries int
	refs    []Ref // by entry id
	// directories maps an entry id to a contentless file that keeps the directory's path.
	directories map[uint64]Ref
	members     []Ref
	spawn       Spawn
	function    []byte // the hash function, which the log names once
}

func readCompact(input io.Reader, sink Sink) error {
	stream, err := zstd.NewReader(input, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	if err != nil {
		return err
	}
	defer stream.Close()
	plain := bufio.NewReaderSize(&cappedReader{r: stream}, 64<<10)
	if head, _ := plain.Peek(16); len(head) > 0 && !startsEntry(head) {
		return ErrNotALog
	}
	reader := compactReader{sink: sink, directories: map[uint64]Ref{}}
	return readRecords(plain, reader.entry)
}

// startsEntry looks for a length and then an id or the invocation, which Bazel writes first.
func startsEntry(head []byte) bool {
	tag := firstTag(head)
	return tag == protowire.EncodeTag(entryID, protowire.VarintType) || tag == protowire.EncodeTag(entryInvocation, protowire.BytesType)
}

func (c *compactReader) entry(record []byte) error {
	var id uint64
	var body field
	for f := range c.fields(record) {
		if f.number == entryID {
			id = f.integer
		} else {
			body = f
		}
	}
	ref := c.decodeBody(id, body)
	if c.entries++; c.malformed || id > uint64(c.entries)+maxIDGap {
		if c.entries == 1 {
			return ErrNotALog
		}
		return errMalformed
	}
	if body.number == entrySpawn {
		return c.sink.Spawn(&c.spawn)
	}
	if id != 0 {
		for uint64(len(c.refs)) <= id {
			c.refs = append(c.refs, 0)
		}
		c.refs[id] = ref
	}
	return nil
}

func (c *compactReader) decodeBody(id uint64, body field) Ref {
	c.members = c.members[:0]
	switch body.number {
	case entryInvocation:
		c.function = bytes.Clone(c.pair(body.bytes).Name)
		return 0
	case entryFile:
		return c.sink.File(c.file(body.bytes))
	case entryUnresolvedSymlink:
		link := c.pair(body.bytes)
		return c.sink.File(link.Name, link.Value)
	case entryDirectory:
		c.decodeDirectory(id, body.bytes)
	case entryInputSet:
		// Bazel 7.1 to 7.3 list files, directories and symlinks in fields 1 to 3; later ones use 5. Sets are in 4.
		for f := range c.fields(body.bytes) {
			if f.number <= 5 {
				c.addMembers(f)
			}
		}
	case entrySymlinkEntrySet:
		for f := range c.fields(body.bytes) {
			switch f.number {
			case 1:
				_, target := c.firstTwo(f.bytes)
				c.addMembers(target)
			case 2:
				c.addMembers(f)
			}
		}
	case entryRunfilesTree:
		for f := range c.fields(body.bytes) {
			switch f.number {
			case 2, 3, 4: // artifacts, symlinks, root symlinks
				c.addMembers(f)
			case 6:
				_, content := c.file(f.bytes)
				c.members = append(c.members, c.sink.File([]byte("bazel-out/_repo_mapping"), content))
			}
		}
	case entrySpawn:
		c.decodeSpawn(body.bytes)
		return 0
	default:
		return 0
	}
	return c.sink.Set(c.members)
}

func (c *compactReader) decodeDirectory(id uint64, message []byte) {
	root, _ := c.firstTwo(message)
	c.directories[id] = c.sink.File(root.bytes, nil)
	prefix := append(append(make([]byte, 0, len(root.bytes)+128), root.bytes...), '/')
	for f := range c.fields(message) {
		if f.number == 2 {
			path, content := c.file(f.bytes)
			c.members = append(c.members, c.sink.File(append(prefix, path...), content))
		}
	}
}

// addMembers takes one id or a packed list of them.
func (c *compactReader) addMembers(f field) {
	if ref := c.ref(f.integer); ref != 0 {
		c.members = append(c.members, ref)
	}
	for packed := f.bytes; len(packed) > 0; {
		id, n := protowire.ConsumeVarint(packed)
		if n <= 0 {
			c.malformed = true
			return
		}
		if ref := c.ref(id); ref != 0 {
			c.members = append(c.members, ref)
		}
		packed = packed[n:]
	}
}

func (c *compactReader) ref(id uint64) Ref {
	if id < uint64(len(c.refs)) {
		return c.refs[id]
	}
	c.malformed = c.malformed || id != 0
	return 0
}

func (c *compactReader) decodeSpawn(message []byte) {
	spawn := &c.spawn
	spawn.reset()
	spawn.HasMetrics = true
	for f := range c.fields(message) {
		switch f.number {
		case 1:
			spawn.Args = append(spawn.Args, f.bytes)
		case 2:
			spawn.Env = append(spawn.Env, c.pair(f.bytes))
		case 3:
			spawn.Platform = c.platform(f.bytes, spawn.Platform)
		case 4: // the tools, in field 5, are among these
			spawn.Inputs = append(spawn.Inputs, c.ref(f.integer))
		case 6:
			c.decodeOutput(f.bytes)
		case 7:
			spawn.Label = f.bytes
		case 8:
			spawn.Mnemonic = f.bytes
		case 9, 10: // exit_code, status
			spawn.Failed = spawn.Failed || len(f.bytes) > 0 || f.integer != 0
		case 11:
			spawn.Runner = f.bytes
		case 12:
			spawn.Hit = f.integer != 0
		case 14:
			spawn.Cacheable = f.integer != 0
		case 15:
			spawn.RemoteCacheable = f.integer != 0
		case 16:
			spawn.Key = c.digest(f.bytes)
			spawn.Key.Function = c.function
		case 17:
			spawn.Timeout = time.Duration(f.integer) * time.Millisecond
		case 18:
			spawn.Time = c.totalTime(f.bytes)
		}
	}
}

func (c *compactReader) decodeOutput(message []byte) {
	for f := range c.fields(message) {
		switch f.number {
		case 4: // declared but not created
			c.spawn.declareOutput(f.bytes)
		case 1, 2, 3, 5: // typed ids up to Bazel 7.3, then output_id
			ref := c.ref(f.integer)
			c.spawn.Outputs = append(c.spawn.Outputs, ref)
			if named, ok := c.directories[f.integer]; ok {
				ref = named
			}
			c.spawn.declareOutput(c.sink.Path(ref))
		}
	}
}
