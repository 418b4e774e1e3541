package logtest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

func newFlatWriter(w io.Writer, format Format) (write func(Spawn, string), finish func() error) {
	out := bufio.NewWriter(w) // it keeps its first error for Flush
	return func(spawn Spawn, key string) {
		if format == JSON || format == JSON6 {
			writeJSON(out, spawn, key, format == JSON6)
		} else {
			_, _ = out.Write(protowire.AppendBytes(nil, spawnExec(spawn, key, format == Binary6)))
		}
	}, out.Flush
}

// quote escapes as Bazel does, equals signs included.
func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return strings.ReplaceAll(string(quoted), "=", `\u003d`)
}

func list[T any](items []T, show func(T) string) string {
	shown := make([]string, len(items))
	for i, item := range items {
		shown[i] = show(item)
	}
	return "[" + strings.Join(shown, ", ") + "]"
}

func jsonPair(pair string) string {
	name, value, _ := strings.Cut(pair, "=")
	return "{\n    \"name\": " + quote(name) + ",\n    \"value\": " + quote(value) + "\n  }"
}

func jsonFile(file File) string {
	return fmt.Sprintf(`{
    "path": %q,
    "digest": {
      "hash": "%s",
      "sizeBytes": "%d",
      "hashFunctionName": "SHA-256"
    },
    "isTool": false,
    "symlinkTargetPath": ""
  }`, file.Path, Hash(file.Content), len(file.Content))
}

func writeJSON(w io.Writer, s Spawn, key string, bazel6 bool) {
	fmt.Fprintf(w, `{
  "commandArgs": %s,
  "environmentVariables": %s,
  "platform": {
    "properties": %s
  },
  "inputs": %s,
  "listedOutputs": %s,
  "remotable": true,
  "cacheable": %t,
  "timeoutMillis": "0",
  "mnemonic": %s,
  "actualOutputs": %s,
  "runner": %q,
  "status": "",
  "exitCode": %d,
  "remoteCacheable": %t,
  "targetLabel": %s,
`, list(s.Args, quote), list(s.Env, jsonPair), list(s.Platform, jsonPair), list(s.Inputs.flatten(), jsonFile),
		list(s.Outputs, func(f File) string { return quote(f.Path) }), !s.Uncacheable, quote(s.Mnemonic),
		list(s.Outputs, jsonFile), s.Runner, number(s.Failed), !s.Uncacheable && !s.NoRemote, quote(s.Label))
	if key != "" {
		fmt.Fprintf(w, "  \"digest\": {\n    \"hash\": %q,\n    \"sizeBytes\": \"148\",\n    \"hashFunctionName\": \"SHA256\"\n  },\n", key)
	}
	if bazel6 {
		fmt.Fprintf(w, "  \"remoteCacheHit\": %t,\n  \"walltime\": \"%.3fs\"\n}", s.Hit, s.Time.Seconds())
	} else {
		fmt.Fprintf(w, "  \"cacheHit\": %t,\n  \"metrics\": {\n    \"totalTime\": \"%.3fs\"\n  }\n}", s.Hit, s.Time.Seconds())
	}
}

func spawnExec(s Spawn, key string, bazel6 bool) message {
	m := command(s)
	for _, file := range s.Inputs.flatten() {
		m = m.bytes(4, fileMessage(file))
	}
	for _, file := range s.Outputs {
		m = m.text(5, file.Path).bytes(11, fileMessage(file))
	}
	m = m.flag(7, !s.Uncacheable).text(10, s.Mnemonic).text(12, s.Runner).flag(13, s.Hit).flag(15, s.Failed).
		flag(16, !s.Uncacheable && !s.NoRemote).text(18, s.Label).digest(19, key)
	if bazel6 {
		return m.duration(17, s.Time)
	}
	return m.bytes(20, message{}.duration(1, s.Time))
}
