// Package ninja reads what ninja and CMake leave in a build folder.
package ninja

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// The files of a build folder.
const (
	BuildFile      = "build.ninja"
	LogFile        = ".ninja_log"
	DepsFile       = ".ninja_deps"
	CMakeCacheFile = "CMakeCache.txt"
)

const maxLineBytes = 1 << 20

// Built is the last run of the command that made an output.
type Built struct {
	Took time.Duration
	// At is the output's modification time or, from ninja 1.12, the command's start.
	At time.Time
	// Line orders the commands by their end.
	Line int
}

// ReadLog reads a LogFile, by output. Like ninja, it passes over a line that was cut short.
func ReadLog(r io.Reader) (map[string]Built, error) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLineBytes)
	if lines.Scan() && !strings.HasPrefix(lines.Text(), "# ninja log v") {
		return nil, fmt.Errorf("%s is not ninja's log", LogFile)
	}
	outputs := map[string]Built{}
	for line := 0; lines.Scan(); line++ {
		fields := strings.Split(lines.Text(), "\t")
		if len(fields) != 5 {
			continue
		}
		start, _ := strconv.ParseInt(fields[0], 10, 64)
		end, _ := strconv.ParseInt(fields[1], 10, 64)
		at, _ := strconv.ParseInt(fields[2], 10, 64)
		outputs[fields[3]] = Built{time.Duration(max(end-start, 0)) * time.Millisecond, time.Unix(0, at), line}
	}
	return outputs, lines.Err()
}

// ReadCMakeCache reads a CMakeCacheFile, by variable.
func ReadCMakeCache(text string) map[string]string {
	variables := map[string]string{}
	for line := range strings.Lines(text) {
		entry, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if name, _, typed := strings.Cut(entry, ":"); typed && !strings.HasPrefix(name, "/") && !strings.HasPrefix(name, "#") {
			variables[name] = value
		}
	}
	return variables
}
