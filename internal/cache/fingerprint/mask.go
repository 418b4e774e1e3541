package fingerprint

import (
	"crypto/sha256"
	"encoding/hex"
	"path"
	"slices"
	"strings"

	"gpushard/internal/base/secret"
)

// A secret may have any name, so text is hidden unless its name or shape shows it to be harmless.
// Masking depends on the text alone, so equal texts stay equal from one build to the next. What
// the rest of a build shows to be a secret is hidden afterwards; see secrets.

// HiddenPrefix starts the marker that replaces hidden text. A few bits of hash follow, to show change.
const HiddenPrefix = "<hidden:"

const (
	maxShortWord = 5  // shorter than the passwords that any service accepts
	minRandomRun = 20 // letters and digits in a row, as in a token
)

// trust says how much of a word may be shown. Each level adds to the one before.
type trust uint8

const (
	trustNothing trust = iota
	trustShapes        // paths, labels and the names of flags
	trustShort         // a short or plain word too, where it cannot be part of a longer secret
	trustAll           // whatever does not look like a credential
)

// Hide returns the marker for a text.
func Hide(text string) string {
	sum := sha256.Sum256([]byte(text))
	return HiddenPrefix + hex.EncodeToString(sum[:3]) + ">"
}

// MaskValue returns what may be kept of a variable or platform property.
func MaskValue(name, value string) string {
	level := trustShapes
	switch {
	case value == "":
		return ""
	case secret.IsName(name):
		return Hide(value)
	case isCommit(name, value):
		return value
	case isPublicName(name):
		level = trustAll
	case !strings.Contains(value, " "):
		level = trustShort
	}
	words, guarded := strings.Split(value, " "), false
	for i, word := range words {
		if words[i] = maskWord(word, level); guarded && word != "" {
			words[i] = Hide(word)
		}
		guarded = guardsNext(word)
	}
	masked := strings.Join(words, " ")
	if masked != value && level != trustAll && !isPath(value) {
		return Hide(value) // its harmless-looking parts may be parts of a secret
	}
	return masked
}

// MaskOption returns what may be kept of one of Bazel's options, as --NAME=VALUE.
func MaskOption(name, value string) string {
	if key, inner, ok := strings.Cut(value, "="); strings.HasSuffix(name, "_env") || strings.HasSuffix(name, "_properties") || name == "define" {
		if ok {
			value = key + "=" + MaskValue(key, inner)
		}
	} else {
		value = MaskValue(name, value)
	}
	return "--" + name + "=" + value
}

// MaskCommand hides, in a Bazel command line, the values for actions that a fingerprint would hide.
func MaskCommand(words []string) []string {
	passesValue := func(flag string) bool {
		return strings.HasPrefix(flag, "--") && strings.HasSuffix(flag, "_env") || flag == "--test_arg"
	}
	masked := slices.Clone(words)
	for i, word := range words {
		if flag, value, ok := strings.Cut(word, "="); ok && passesValue(flag) {
			masked[i] = MaskOption(flag[2:], value)
		} else if i > 0 && passesValue(words[i-1]) {
			_, masked[i], _ = strings.Cut(MaskOption(words[i-1][2:], word), "=")
		}
	}
	return masked
}

// isPublicName lists the variables and properties whose purpose is known and is not to hold a secret.
func isPublicName(name string) bool {
	switch name {
	case "PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "HOME", "PWD", "TMPDIR", "USER", "LOGNAME", "HOSTNAME",
		"SHELL", "TERM", "TZ", "LANG", "LC_ALL", "SOURCE_DATE_EPOCH", "CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS",
		"XLA_FLAGS", "TF_XLA_FLAGS", "JAX_PLATFORMS", "TF_ROCM_AMDGPU_TARGETS", "TF_CUDA_COMPUTE_CAPABILITIES",
		"HERMETIC_CUDA_COMPUTE_CAPABILITIES", "HERMETIC_CUDA_VERSION", "HERMETIC_PYTHON_VERSION", "HSA_OVERRIDE_GFX_VERSION",
		"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
		"BUILD_ID", "BUILD_NUMBER", "GITHUB_RUN_ID", "GITHUB_RUN_NUMBER", "GITHUB_JOB", "RUNNER_NAME", "CI_JOB_ID",
		"CI_PIPELINE_ID", "SLURM_JOB_ID", "TEST_TARGET", "TEST_BINARY", "TEST_SIZE", "TEST_WORKSPACE", "TESTBRIDGE_TEST_ONLY",
		"container-image", "OSFamily", "Arch", "Pool", "pool", "gpu", "dockerNetwork", "dockerRuntime":
		return true
	}
	return namesAFact(name)
}

// guardsNext reports whether the word after this one is a credential, as after --password.
func guardsNext(word string) bool {
	word = strings.TrimLeft(word, `"'`)
	introduces := strings.HasPrefix(word, "-") && !strings.ContainsAny(word, "=/") || strings.HasSuffix(word, ":")
	return introduces && secret.IsName(word) || strings.EqualFold(word, "bearer") || word == "Basic"
}

// maskWord returns what may be kept of one word of a command line or value.
func maskWord(word string, level trust) string {
	opened := strings.TrimLeft(word, `"'(`)
	core := strings.TrimRight(opened, `"');`)
	if level == trustNothing {
		return Hide(word)
	}
	if core == "" {
		return word
	}
	masked := maskCore(core, level)
	if masked == core {
		return word
	}
	if masked == "" {
		return Hide(word)
	}
	return word[:len(word)-len(opened)] + masked + opened[len(core):]
}

// maskCore returns "" if no part of the word may be shown.
func maskCore(word string, level trust) string {
	if name, value, ok := strings.Cut(word, "="); ok && strings.Trim(value, "=") != "" && (isFlag(name) || isVariable(name)) {
		switch {
		case secret.IsName(name) || strings.HasSuffix(name, "header") || strings.HasPrefix(name, "-D") && secret.IsName(name[2:]):
			level = trustNothing
		case isCommit(name, value):
			return hideRandomRuns(name) + "=" + value
		case isPublicName(name) || strings.HasPrefix(name, "--xla_"):
			level = trustAll
		case strings.Count(value, "=") > 8: // bounds the recursion
			level = trustNothing
		default:
			level = max(level, trustShort)
		}
		return hideRandomRuns(name) + "=" + maskWord(value, level)
	}
	// Most of a build's distinct words are its own outputs, whose paths are kept anyway.
	if strings.HasPrefix(word, "bazel-out/") && !strings.ContainsFunc(word, isNotPathRune) {
		return word
	}
	shown := level == trustAll || isPath(word) || isFlag(word) || len(word) <= 2 && only(word, "<>|&[]") ||
		level == trustShort && (len(word) <= maxShortWord || isArchList(word) || isPlain(word))
	if !shown || secret.IsValue(word) {
		return ""
	}
	return hideRandomRuns(word)
}

const (
	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits = "0123456789"
)

func only(text, allowed string) bool { return strings.Trim(text, allowed) == "" }

func isVariable(name string) bool {
	return name != "" && (only(name, upper+digits+"_") || only(name, lower+"_"))
}

func isFlag(word string) bool {
	if !strings.HasPrefix(word, "-") {
		return false
	}
	switch word {
	case "-pthread", "-pedantic", "-pipe", "-rdynamic", "-include", "-isystem", "-iquote", "-emit-llvm", "-Xclang", "-Xlinker", "-Xcompiler":
		return true
	}
	if len(word) <= 4 {
		return true
	}
	for _, prefix := range []string{"-I", "-L", "-B", "-isystem", "-iquote", "-Wl,-rpath,"} {
		if dir, ok := strings.CutPrefix(word, prefix); ok && (isPath(dir) || isWord(dir)) {
			return true
		}
	}
	if word[1] == 'D' || word[1] == 'U' {
		return isVariable(word[2:]) || isWord(word[2:])
	}
	// Other letters may be an option and its value in one word, as in -pPASSWORD.
	return strings.IndexByte("-fmWOgnsl", word[1]) >= 0 && only(word[2:], lower+digits+"_-+,.")
}

func isArchList(word string) bool {
	for arch := range strings.SplitSeq(word, ",") {
		if len(arch) > 8 || !strings.HasPrefix(arch, "gfx") && !strings.HasPrefix(arch, "sm_") {
			return false
		}
	}
	return true
}

func isAlphanumeric(r rune) bool { return r|0x20 >= 'a' && r|0x20 <= 'z' || r >= '0' && r <= '9' }

func isNotPathRune(r rune) bool {
	return !isAlphanumeric(r) && r != '/' && r != '_' && r != '.' && r != '-' && r != '+' && r != '~'
}

// isPath accepts paths, lists of them and labels, but not base64, which has slashes too.
func isPath(word string) bool {
	word = strings.TrimLeft(word, "@")
	if strings.ContainsFunc(word, func(r rune) bool { return isNotPathRune(r) && !strings.ContainsRune(":,@", r) }) ||
		strings.Contains(word, "://") {
		return false
	}
	top, rest, nested := strings.Cut(word, "/")
	if word == "" || top == "" {
		root, _, _ := strings.Cut(rest, "/")
		return only(root, lower+"_:") || root == "Users"
	}
	switch path.Ext(word) {
	case ".c", ".cc", ".cpp", ".cu", ".h", ".hip", ".o", ".a", ".so", ".py", ".sh", ".txt", ".out", ".json", ".td", ".mlir":
		return !strings.Contains(top, ":")
	}
	return nested && (top == "bazel-out" || top == "external" || top == "." || top == ".." || only(word, lower+"/_-"))
}

// hideRandomRuns hides what could be a token inside a path or value. An image's digest is not one.
func hideRandomRuns(word string) string {
	masked, done, start := "", 0, 0
	for i := 0; i <= len(word); i++ {
		if i < len(word) && isAlphanumeric(rune(word[i])) {
			continue
		}
		if run := word[start:i]; len(run) >= minRandomRun && (len(run) >= 32 || strings.ContainsAny(run, digits)) &&
			!strings.HasSuffix(word[:start], "@sha256:") {
			masked, done = masked+word[done:start]+Hide(run), i
		}
		start = i + 1
	}
	return masked + word[done:]
}
