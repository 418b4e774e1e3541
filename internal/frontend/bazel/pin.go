package bazel

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"gpushard/internal/base/environ"
)

const (
	// pinProgram is where chain.bzl puts pin.sh. XLA's scripts take only a path inside the workspace's runfiles.
	pinProgram = "./gpushard.pin"
	// chainedTarget is the user's own program, which chainedProgram starts.
	chainedTarget = "../gpushard.users_wrapper"
	// maxWrapperBytes is how much of a wrapper is searched.
	maxWrapperBytes = 16 << 20
)

var (
	maskVariables = []string{"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "CUDA_DEVICE_ORDER"}
	// instrumenter matches, outside of comments, the tools that examine only the program that they
	// start, and variables named after them.
	instrumenter = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?im)^(?:(?:[^#\n]|[${]#)*[^a-z0-9#\n])?(?:valgrind|compute[-_]sanitizer|cuda[-_]memcheck|gdb|rocgdb|lldb|qemu)(?:[^a-z0-9]|$)`)
	})
)

// needsPin reports whether the user's wrapper may change the masks: it is a script, or it names one.
// Under an instrumenter the test must come next, or the tool would examine pin.sh and pass.
func needsPin(wrapper []string) bool {
	mayMask := false
	for i, word := range wrapper {
		text, path := []byte(word), word
		if word == chainedProgram {
			path = chainedTarget
		} else if found, _ := exec.LookPath(word); i == 0 && found != "" {
			path = found
		}
		content := readStart(path)
		if bytes.HasPrefix(content, []byte("#!")) {
			mayMask, text = true, slices.Concat(text, []byte("\n"), content)
		}
		if instrumenter().Match(text) {
			return false
		}
		mayMask = mayMask || bytes.Contains(text, []byte("_VISIBLE_DEVICES")) || bytes.Contains(content, []byte("_VISIBLE_DEVICES"))
	}
	return mayMask
}

// readStart returns nothing for a word that is not a file.
func readStart(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, maxWrapperBytes))
	return content
}

// withPin puts pin.sh between the user's wrapper, which is the first words of args, and the test.
func withPin(args []string, words int, env environ.Env) []string {
	pin := []string{pinProgram}
	for _, name := range maskVariables {
		if value, set := env.Lookup(name); set {
			name += "=" + value
		}
		pin = append(pin, name)
	}
	test := args[words]
	if _, err := os.Stat(test); err == nil {
		test, _ = filepath.Abs(test) // the wrapper may change directory
	}
	return slices.Concat(args[:words], pin, []string{"--", test}, args[words+1:])
}
