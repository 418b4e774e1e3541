package ninja

import (
	"bufio"
	"bytes"
	"io"
	"strings"
)

// ReadConfigureInputs returns the files that CMake read to write a build.ninja, or nil if it does not say.
func ReadConfigureInputs(manifest io.Reader) []string {
	lines := bufio.NewScanner(manifest)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		if _, inputs, found := bytes.Cut(lines.Bytes(), []byte(": RERUN_CMAKE ")); found {
			paths := strings.Fields(strings.NewReplacer("$ ", "\x00", "$:", ":", "$$", "$", "| ", "").Replace(string(inputs)))
			for i := range paths {
				paths[i] = strings.ReplaceAll(paths[i], "\x00", " ")
			}
			return paths
		}
	}
	return nil
}
