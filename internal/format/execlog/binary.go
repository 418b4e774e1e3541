package execlog

import (
	"bufio"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// startsBinaryLog looks for a length and then command_args, which every spawn has.
func startsBinaryLog(head []byte) bool {
	return firstTag(head) == protowire.EncodeTag(1, protowire.BytesType)
}

func readBinary(input *bufio.Reader, sink Sink) error {
	var spawn Spawn
	recognized := false
	err := readRecords(input, func(record []byte) error {
		if !decodeSpawnExec(record, &spawn, sink) || len(spawn.Mnemonic) == 0 {
			return errMalformed
		}
		recognized = true
		return sink.Spawn(&spawn)
	})
	// The format has no magic number, so only a whole spawn shows that this is a log.
	switch {
	case !recognized && errors.Is(err, errTruncated):
		return fmt.Errorf("%w, or one cut off in its first entry", ErrNotALog)
	case !recognized && errors.Is(err, errMalformed):
		return ErrNotALog
	}
	return err
}

func decodeSpawnExec(record []byte, spawn *Spawn, sink Sink) bool {
	var d decoder
	spawn.reset()
	for f := range d.fields(record) {
		switch f.number {
		case 1:
			spawn.Args = append(spawn.Args, f.bytes)
		case 2:
			spawn.Env = append(spawn.Env, d.pair(f.bytes))
		case 3:
			spawn.Platform = d.platform(f.bytes, spawn.Platform)
		case 4:
			spawn.Inputs = append(spawn.Inputs, sink.File(d.file(f.bytes)))
		case 5:
			spawn.declareOutput(f.bytes)
		case 7:
			spawn.Cacheable = f.integer != 0
		case 8:
			spawn.Timeout = time.Duration(f.integer) * time.Millisecond
		case 10:
			spawn.Mnemonic = f.bytes
		case 11:
			spawn.Outputs = append(spawn.Outputs, sink.File(d.file(f.bytes)))
		case 12:
			spawn.Runner = f.bytes
		case 13:
			spawn.Hit = f.integer != 0
		case 14, 15: // status, exit_code
			spawn.Failed = spawn.Failed || len(f.bytes) > 0 || f.integer != 0
		case 16:
			spawn.RemoteCacheable = f.integer != 0
		case 17: // walltime, in Bazel 6
			spawn.Time = d.duration(f.bytes)
		case 18:
			spawn.Label = f.bytes
		case 19:
			spawn.Key = d.digest(f.bytes)
		case 20:
			spawn.Time, spawn.HasMetrics = d.totalTime(f.bytes), true
		}
	}
	return !d.malformed
}
