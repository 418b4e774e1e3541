package execlog

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// startsJSONLog looks for a field of a spawn. A brace is not enough: it is also the length 123.
func startsJSONLog(head []byte) bool {
	tokens := newJSONTokens(bytes.NewReader(head))
	for name := range tokens.members {
		switch string(name) {
		case "commandArgs", "environmentVariables", "platform", "inputs", "listedOutputs", "actualOutputs",
			"mnemonic", "targetLabel", "cacheHit", "remoteCacheHit", "cacheable":
			return true
		}
		break
	}
	return false
}

type jsonReader struct {
	*jsonTokens
	sink  Sink
	spawn Spawn
}

func readJSON(input io.Reader, sink Sink) error {
	r := jsonReader{jsonTokens: newJSONTokens(input), sink: sink}
	for {
		r.startRecord()
		r.decodeSpawn()
		switch {
		case errors.Is(r.err, io.EOF):
			return nil
		case r.err != nil:
			return asDamage(r.err)
		case len(r.spawn.Args) == 0 && len(r.spawn.Mnemonic) == 0:
			return errMalformed
		}
		if err := sink.Spawn(&r.spawn); err != nil {
			return err
		}
	}
}

func (r *jsonReader) decodeSpawn() {
	spawn := &r.spawn
	spawn.reset()
	spawn.RemoteCacheable = true // Bazel prints false values, so absence means that it predates the field
	for name := range r.members {
		switch string(name) {
		case "commandArgs":
			for range r.elements {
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
			for range r.elements {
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
			r.value()
		}
	}
}

// member reads an object for the sake of one member.
func (r *jsonReader) member(wanted string, read func()) {
	for name := range r.members {
		if string(name) == wanted {
			read()
		} else {
			r.value()
		}
	}
}

func (r *jsonReader) boolean() bool { return string(r.value()) == "true" }

// integer takes a number, or a string, which is how 64-bit numbers are printed.
func (r *jsonReader) integer() int64 {
	n, _ := strconv.ParseInt(string(bytes.Trim(r.value(), `"`)), 10, 64)
	return n
}

func (r *jsonReader) time() { r.spawn.Time, _ = time.ParseDuration(string(r.text())) }

func (r *jsonReader) actionDigest() {
	for name := range r.members {
		switch string(name) {
		case "hash":
			r.spawn.Key.Hash = r.text()
		case "hashFunctionName":
			r.spawn.Key.Function = r.text()
		case "sizeBytes":
			r.spawn.Key.Size = r.integer()
		default:
			r.value()
		}
	}
}

func (r *jsonReader) pairs(pairs []Pair) []Pair {
	for range r.elements {
		var pair Pair
		for name := range r.members {
			switch string(name) {
			case "name":
				pair.Name = r.text()
			case "value":
				pair.Value = r.text()
			default:
				r.value()
			}
		}
		pairs = append(pairs, pair)
	}
	return pairs
}

func (r *jsonReader) files(files []Ref) []Ref {
	for range r.elements {
		var path, content []byte
		for name := range r.members {
			switch string(name) {
			case "path":
				path = r.text()
			case "digest":
				r.member("hash", func() { content = r.text() })
			case "symlinkTargetPath":
				if target := r.text(); len(target) > 0 {
					content = target
				}
			default:
				r.value()
			}
		}
		if r.err == nil {
			files = append(files, r.sink.File(path, content))
		}
	}
	return files
}
