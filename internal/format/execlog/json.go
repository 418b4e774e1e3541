package execlog

import (
	"errors"
	"io"
	"time"
)

// startsJSONLog looks for a field of a spawn. A brace is not enough: it is also the length 123.
func startsJSONLog(head []byte) bool {
	s := scanner{data: head}
	s.expect('{')
	switch string(s.key()) {
	case "commandArgs", "environmentVariables", "platform", "inputs", "listedOutputs", "actualOutputs",
		"mnemonic", "targetLabel", "cacheHit", "remoteCacheHit", "cacheable":
		return true
	}
	return false
}

type jsonReader struct {
	scanner
	sink  Sink
	spawn Spawn
}

// readJSON parses from a buffer, and starts an object again if the buffer ended inside it.
func readJSON(input io.Reader, sink Sink) error {
	reader := jsonReader{sink: sink}
	buffer := make([]byte, 1<<20)
	for filled := 0; ; {
		n, err := io.ReadFull(input, buffer[filled:])
		atEnd := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !atEnd {
			return err
		}
		rest, err := reader.readSpawns(buffer[:filled+n])
		switch {
		case err != nil:
			return err
		case atEnd && len(rest) > 0:
			return errTruncated
		case atEnd:
			return nil
		case len(rest) >= MaxRecordBytes:
			return recordTooLarge()
		case len(rest) > len(buffer)/8 && len(buffer) < MaxRecordBytes:
			buffer = make([]byte, 2*len(buffer)) // keeps the part that is parsed twice small
		}
		filled = copy(buffer, rest)
	}
}

// readSpawns returns the start of the object that data does not finish.
func (r *jsonReader) readSpawns(data []byte) (rest []byte, err error) {
	r.data, r.pos, r.err = data, 0, nil
	for {
		r.peek()
		start := r.pos
		r.decodeSpawn()
		if errors.Is(r.err, errTruncated) {
			return data[start:], nil
		} else if r.err != nil {
			return nil, r.err
		}
		if err := r.sink.Spawn(&r.spawn); err != nil {
			return nil, err
		}
	}
}

func (r *jsonReader) decodeSpawn() {
	spawn := &r.spawn
	spawn.reset()
	spawn.RemoteCacheable = true // Bazel prints false values, so absence means that it predates the field
	r.unescaped = r.unescaped[:0]
	for r.expect('{'); r.more('}'); {
		switch string(r.key()) {
		case "commandArgs":
			for open := r.open('['); open && r.more(']'); {
				spawn.Args = append(spawn.Args, r.text())
			}
		case "environmentVariables":
			spawn.Env = r.pairs(spawn.Env)
		case "platform":
			r.member("properties", func() { spawn.Platform = r.pairs(spawn.Platform) })
		case "inputs":
			spawn.Inputs = r.files(spawn.Inputs)
		case "actualOutputs":
			spawn.Outputs = r.files(spawn.Outputs)
		case "listedOutputs":
			for open := r.open('['); open && r.more(']'); {
				spawn.declareOutput(r.text())
			}
		case "cacheable":
			spawn.Cacheable = r.boolean()
		case "remoteCacheable":
			spawn.RemoteCacheable = r.boolean()
		case "cacheHit", "remoteCacheHit":
			spawn.Hit = r.boolean()
		case "timeoutMillis":
			spawn.Timeout = time.Duration(r.integer()) * time.Millisecond
		case "mnemonic":
			spawn.Mnemonic = r.text()
		case "targetLabel":
			spawn.Label = r.text()
		case "runner":
			spawn.Runner = r.text()
		case "status":
			spawn.Failed = len(r.text()) > 0 || spawn.Failed
		case "exitCode":
			spawn.Failed = r.integer() != 0 || spawn.Failed
		case "digest":
			r.actionDigest()
		case "walltime":
			r.time()
		case "metrics":
			spawn.HasMetrics = true
			r.member("totalTime", r.time)
		default:
			r.skip(0)
		}
	}
	if r.err == nil && len(spawn.Args) == 0 && len(spawn.Mnemonic) == 0 {
		r.fail(errMalformed)
	}
}

// member reads an object for the sake of one member.
func (r *jsonReader) member(name string, read func()) {
	for open := r.open('{'); open && r.more('}'); {
		if string(r.key()) == name {
			read()
		} else {
			r.skip(0)
		}
	}
}

func (r *jsonReader) time() { r.spawn.Time, _ = time.ParseDuration(string(r.scalar())) }

func (r *jsonReader) actionDigest() {
	for open := r.open('{'); open && r.more('}'); {
		switch string(r.key()) {
		case "hash":
			r.spawn.Key.Hash = r.text()
		case "hashFunctionName":
			r.spawn.Key.Function = r.text()
		case "sizeBytes":
			r.spawn.Key.Size = r.integer()
		default:
			r.skip(0)
		}
	}
}

func (r *jsonReader) pairs(pairs []Pair) []Pair {
	for open := r.open('['); open && r.more(']'); {
		var pair Pair
		for r.expect('{'); r.more('}'); {
			switch string(r.key()) {
			case "name":
				pair.Name = r.text()
			case "value":
				pair.Value = r.text()
			default:
				r.skip(0)
			}
		}
		pairs = append(pairs, pair)
	}
	return pairs
}

func (r *jsonReader) files(files []Ref) []Ref {
	for open := r.open('['); open && r.more(']'); {
		var path, content []byte
		for r.expect('{'); r.more('}'); {
			switch string(r.key()) {
			case "path":
				path = r.text()
			case "digest":
				r.member("hash", func() { content = r.text() })
			case "symlinkTargetPath":
				if target := r.text(); len(target) > 0 {
					content = target
				}
			default:
				r.skip(0)
			}
		}
		if r.err == nil {
			files = append(files, r.sink.File(path, content))
		}
	}
	return files
}
