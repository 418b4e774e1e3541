package fingerprint

import (
	"strings"

	"gpushard/internal/base/secret"
)

// The bounds of a plain value. Generated secrets and passphrases exceed them.
const (
	maxPlainWords   = 2
	maxPlainLetters = 12
	maxPlainDigits  = 14 // a timestamp
	maxPlainBytes   = 40
)

// isPlain accepts values as people write them: numbers, dates, versions, GPU architectures and a
// word or two, such as native, build-1234 or 6.4.1-rc2.
func isPlain(value string) bool {
	if len(value) > maxPlainBytes {
		return false
	}
	words := 0
	for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune("-_.,+:/", r) }) {
		switch {
		case only(part, digits+"TZ") && len(part) <= maxPlainDigits, isArch(part):
		case isWord(part), isShortCode(part):
			words++
		default:
			return false
		}
	}
	// USER:PASSWORD has a plain shape.
	isLogin := words > 0 && strings.Contains(value, ":") && !isArch(strings.Split(value, ":")[0])
	return words <= maxPlainWords && !isLogin && !hintsAtSecret(value)
}

// isWord accepts letters that could be read aloud, in one case but for a capital.
func isWord(text string) bool {
	if text == "" || len(text) > maxPlainLetters || !only(text, upper) && (!only(text[:1], lower+upper) || !only(text[1:], lower)) {
		return false
	}
	for consonants := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("aeiouy", r|0x20) }) {
		if len(consonants) > 4 {
			return false
		}
	}
	return true
}

// isShortCode accepts the likes of v2, rc1, x86 and bf16.
func isShortCode(text string) bool {
	letters := strings.TrimRight(text, digits)
	return len(text) <= maxShortWord && len(letters) <= 3 && only(letters, lower+upper)
}

func isArch(text string) bool {
	model, ok := strings.CutPrefix(text, "gfx")
	return ok && len(model) <= 4 && only(model, digits+"abc")
}

func hintsAtSecret(value string) bool {
	folded := strings.ToLower(value)
	for _, hint := range []string{"secret", "pass", "token", "key", "auth", "cred", "private"} {
		if strings.Contains(folded, hint) {
			return true
		}
	}
	return secret.IsName(value)
}

// namesAFact picks out variables whose last word says what they hold, such as BUILD_DATE or ROCM_VERSION.
func namesAFact(name string) bool {
	switch strings.ToUpper(name[strings.LastIndexAny(name, "_-")+1:]) {
	case "DATE", "TIME", "TIMESTAMP", "VERSION", "BRANCH", "ARCH", "ARCHS", "TARGETS", "FILTER":
		return true
	}
	return false
}

// isCommit accepts a commit's hash, which looks like a token, under a name that announces one.
func isCommit(name, value string) bool {
	name = strings.ToUpper(name)
	return (strings.HasSuffix(name, "SHA") || strings.Contains(name, "COMMIT") || strings.HasSuffix(name, "REVISION")) &&
		len(value) <= 40 && only(value, digits+"abcdef")
}
