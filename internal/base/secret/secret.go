// Package secret recognises credentials and hides them in text that is printed or stored.
// It errs towards hiding: a hidden harmless value costs less than a printed token.
package secret

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// Mask stands in for a secret.
const Mask = "REDACTED"

// IsName reports whether a variable, header or flag of this name is likely to hold a credential.
func IsName(name string) bool {
	for _, word := range words(name) {
		switch word {
		case "auth", "authorization", "bearer", "cookie", "cred", "creds", "credential", "credentials",
			"dsn", "jwt", "key", "oauth", "pat", "sig", "signature", "sshpass", "webhook":
			return true
		}
		for _, suffix := range []string{
			"token", "secret", "secrets", "password", "passwd", "passphrase", "apikey", "accesskey", "secretkey", "privatekey",
		} {
			if strings.HasSuffix(word, suffix) {
				return true
			}
		}
	}
	// PWD alone is the working directory, and in a compiler's flags a pass is no password.
	return strings.HasSuffix(strings.ToLower(name), "_pwd") || strings.HasSuffix(name, "_PASS")
}

// HoldsValue is IsName, but for Bazel's flags that only say where a credential is.
func HoldsValue(name string) bool {
	return IsName(name) && !namesAFile("--"+strings.TrimLeft(name, "-"))
}

// words splits SNAKE_CASE, kebab-case and camelCase alike.
func words(name string) []string {
	var spaced strings.Builder
	var previous rune
	for _, r := range name {
		switch {
		case !unicode.IsLetter(r):
			spaced.WriteByte(' ')
		case unicode.IsUpper(r) && unicode.IsLower(previous):
			spaced.WriteByte(' ')
			fallthrough
		default:
			spaced.WriteRune(unicode.ToLower(r))
		}
		previous = r
	}
	return strings.Fields(spaced.String())
}

// IsValue reports whether a value holds a credential whatever it is called: a well-known kind of
// token, a private key, a URL with a password, or an assignment to a secret name.
func IsValue(value string) bool { return Text(value) != value }

// Value returns what may be shown of a variable's value.
func Value(name, value string) string {
	if value != "" && IsName(name) {
		return Mask
	}
	return Text(value)
}

type patterns struct{ url, header, assignment, scheme, token, colour *regexp.Regexp }

var compiled = sync.OnceValue(func() patterns {
	const value = `(?:"[^"\n]*"|'[^'\n]*'|(?:(?i:bearer|basic|token) +)?[^\s"']+)`
	// A word also starts after an escape that is spelled out, as in a quoted string or a URL: \n, %3D, \x1b[1m.
	const start = `(\b|\\[nrt]|%[[:xdigit:]]{2}|\[[\d;]*m)`
	return patterns{
		colour:     regexp.MustCompile(`\x1b(?:\[[\d;:]*[mK]|\(B)`),
		url:        regexp.MustCompile(`[A-Za-z][A-Za-z0-9+.-]*://[^\s"'<>]+`),
		header:     regexp.MustCompile(`(--(?:remote|bes)\w*_header[= ]+["']?[\w.-]+[=:] ?)` + value),
		assignment: regexp.MustCompile(`^` + value),
		scheme:     regexp.MustCompile(`(?i)` + start + `(bearer +|authorization["']?: *["']?(?:\w+ +)?)[\w.~+/=-]{6,}`),
		token: regexp.MustCompile(start + `(?:gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|xox[abeprs]-[\w-]{10,}|` +
			`(?:AKIA|ASIA)[0-9A-Z]{16}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|(?:hf|npm)_[A-Za-z0-9]{30,}|sk-[\w-]{20,}|` +
			`eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)|(?s:-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$))`),
	}
})

// Text hides the credentials that can be recognised in free text, such as a message or a command line.
func Text(text string) string {
	// Callers pass millions of compiler arguments, so each pattern runs only after a cheap test.
	if strings.Contains(text, "://") {
		text = compiled().url.ReplaceAllStringFunc(text, URL)
	}
	return hideAssignments(hideShapes(text), IsName)
}

// hideShapes hides well-known kinds of token, and the values of the headers that carry them.
func hideShapes(text string) string {
	if strings.Contains(text, "_header") {
		text = compiled().header.ReplaceAllString(text, "${1}"+Mask)
	}
	if containsAny(text, "earer ", "EARER ", "uthorization", "UTHORIZATION") {
		text = compiled().scheme.ReplaceAllString(text, "${1}${2}"+Mask)
	}
	if containsAny(text, "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xox", "AKIA", "ASIA",
		"AIza", "ya29.", "hf_", "npm_", "sk-", "eyJ", "PRIVATE KEY") {
		text = compiled().token.ReplaceAllString(text, "${1}"+Mask)
	}
	return text
}

func containsAny(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}

// hideAssignments hides the value of each NAME=VALUE with a secret name, nested ones included.
func hideAssignments(text string, isSecret func(name string) bool) string {
	var done strings.Builder
	copied := 0
	for rest := text; ; {
		before, after, found := strings.Cut(rest, "=")
		if !found {
			if copied == 0 {
				return text
			}
			return done.String() + text[copied:]
		}
		name := before[len(strings.TrimRightFunc(before, isNameRune)):]
		if isSecret(name) && !namesAFile(name) && !strings.HasPrefix(after, Mask+"&") {
			if value := compiled().assignment.FindString(after); value != "" {
				done.WriteString(text[copied : len(text)-len(after)])
				done.WriteString(Mask)
				after = after[len(value):]
				copied = len(text) - len(after)
			}
		}
		rest = after
	}
}

func isNameRune(r rune) bool {
	return r == '_' || r == '-' || r == '.' || unicode.IsLetter(r) || unicode.IsDigit(r)
}

// namesAFile picks out Bazel's flags that say where a credential is, which users need to see.
func namesAFile(flag string) bool {
	return strings.HasPrefix(flag, "--") &&
		containsAny(flag, "tls_client_key", "credential_helper", "google_credentials", "google_default_credentials", "google_auth_scopes")
}
