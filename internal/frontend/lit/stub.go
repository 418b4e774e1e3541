package lit

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"gpushard/internal/base/atomicfile"
	"gpushard/internal/base/environ"
	"gpushard/internal/base/secret"
)

const stubMark = "# litshim's stub, format 1"

const stubText = `#!/usr/bin/env python3
` + stubMark + `. CMake runs LLVM_EXTERNAL_LIT with Python, and litshim is a native program.
import os
import sys

command = [%s]
os.environ["` + pythonVariable + `"] = sys.executable
try:
    os.execv(command[0], command + sys.argv[1:])
except OSError as error:
    sys.exit("%%s: %%s; make a new stub with litshim --gpu-print-stub" %% (command[0], error.strerror))
`

// WriteStub writes a Python script that runs command, litshim and its flags, and returns its path.
// Each command has a path of its own, so one build tree's stub never changes another's.
func WriteStub(command []string, env environ.Env) (string, error) {
	words := make([]string, len(command))
	for i, word := range command {
		if secret.IsValue(word) || secret.Flag(word) != word {
			return "", fmt.Errorf("the stub would store the credential in %s; put it in ~/.netrc or a GPUSHARD_* variable", secret.Flag(secret.Text(word)))
		}
		if !utf8.ValidString(word) {
			return "", fmt.Errorf("the stub cannot hold %q, which is not UTF-8", word)
		}
		words[i] = strconv.QuoteToASCII(word) // Python reads Go's escapes the same way
	}
	text := fmt.Appendf(nil, stubText, strings.Join(words, ", "))
	dir, err := env.CacheDir()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(text)
	dir = filepath.Join(dir, "lit-stubs", fmt.Sprintf("%x", sum[:8]))
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	path := filepath.Join(dir, "llvm-lit")
	return path, atomicfile.WriteFile(path, text, 0o777)
}
