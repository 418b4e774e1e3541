package secret

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// MinLength is the shortest value that is hidden wherever it appears, so that USE_AUTH=false hides no everyday word.
const MinLength = 6

// Values holds the values of the variables with secret names, which a test may print with nothing
// around them to tell what they are. With no values it still hides what looks like a credential.
type Values []string

// ValuesIn returns the secret values of this process's environment and of the NAME=VALUE entries
// given. An entry may be a word of a command line, as in --test_env=NAME=VALUE.
func ValuesIn(entries ...[]string) Values {
	return ownValues().With(valuesIn(slices.Concat(entries...)))
}

var ownValues = sync.OnceValue(func() Values { return Values{}.With(valuesIn(os.Environ())) })

func valuesIn(entries []string) (values Values) {
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "-") && !IsName(name) {
			name, value, _ = strings.Cut(value, "=")
		}
		if len(value) < MinLength || !IsName(name) && !holdsSeveral(name, value) || isPath(value) {
			continue
		}
		// A test often prints it escaped: as JSON, as Python's repr, or as in a URL.
		quoted := strconv.QuoteToASCII(value)
		values = append(values, value, quoted[1:len(quoted)-1], strings.ReplaceAll(value, `\`, `\\`), url.QueryEscape(value))
		// A value of several lines is often printed with other line ends, or a prefix on each line.
		parts := strings.Split(value, "\n")
		if holdsSeveral(name, value) { // one of a list is often printed without the others
			parts = append(parts, strings.Split(strings.Join(parts, ","), ",")...)
		}
		for _, part := range parts {
			if part = strings.TrimSpace(part); len(part) >= MinLength {
				values = append(values, part)
			}
		}
	}
	return values
}

// holdsSeveral picks out a variable such as API_KEYS, but not one that counts, as MAX_TOKENS does.
func holdsSeveral(name, value string) bool {
	singular, plural := strings.CutSuffix(name, "S")
	return plural && IsName(singular) && strings.Trim(value, "0123456789, ") != ""
}

// isPath picks out a value that only says where a credential is, such as SSH_AUTH_SOCK's.
func isPath(value string) bool {
	if !filepath.IsAbs(value) {
		return false
	}
	_, err := os.Stat(value)
	return err == nil
}

// With returns the values of both, longest first, so that one which holds another is hidden whole.
func (v Values) With(other Values) Values {
	all := slices.Concat(v, other)
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	return slices.Compact(all)
}

// Hide returns what may be stored of a test's output. It hides less than Text does, since output
// is read to find a bug, and compilers print things like key=3 and token=%0 as a matter of course.
func (v Values) Hide(output string) string {
	// Colour may start anywhere in a secret, as where grep or a diff marks a part of it. Output that holds one loses its colour.
	if strings.Contains(output, "\x1b") {
		plain := compiled().colour.ReplaceAllString(output, "")
		if hidden := v.hide(plain); hidden != plain {
			return hidden
		}
	}
	return v.hide(output)
}

func (v Values) hide(output string) string {
	for _, value := range v {
		output = strings.ReplaceAll(output, value, Mask)
	}
	for _, value := range v {
		output = hideEnds(output, value)
	}
	if strings.Contains(output, "://") {
		output = compiled().url.ReplaceAllStringFunc(output, URL)
	}
	return hideAssignments(hideShapes(output), IsNameInOutput)
}

// minEnd is the shortest start or end of a value that is hidden on its own.
const minEnd = 12

// hideEnds hides the start or end of a value, which is what remains where long output was cut.
func hideEnds(output, value string) string {
	if len(value) <= minEnd || !strings.Contains(output, value[:minEnd]) && !strings.Contains(output, value[len(value)-minEnd:]) {
		return output
	}
	pieces := strings.Split(output, value[:minEnd])
	for i, piece := range pieces[1:] {
		n := 0
		for n < len(piece) && minEnd+n < len(value) && piece[n] == value[minEnd+n] {
			n++
		}
		pieces[i+1] = piece[n:]
	}
	pieces = strings.Split(strings.Join(pieces, Mask), value[len(value)-minEnd:])
	for i, piece := range pieces[:len(pieces)-1] {
		n := 0
		for n < len(piece) && minEnd+n < len(value) && piece[len(piece)-1-n] == value[len(value)-minEnd-1-n] {
			n++
		}
		pieces[i] = piece[:len(piece)-n]
	}
	return strings.Join(pieces, Mask)
}

// Args returns what may be stored of a command line.
func (v Values) Args(args []string) []string {
	if args == nil {
		return nil
	}
	shown := Args(args)
	for i := range shown {
		if strings.Contains(args[i], ".py::") && !strings.ContainsAny(args[i], " \n") {
			shown[i] = args[i] // a pytest node ID such as a.py::test[key=1] must stay fit to run
		}
		shown[i] = v.Hide(shown[i])
	}
	return shown
}

// IsNameInOutput accepts a secret name that is spelled as a variable, or that can mean nothing else.
func IsNameInOutput(name string) bool {
	plain := strings.ReplaceAll(strings.ToLower(name), "-", "_")
	return (name == strings.ToUpper(name) || containsAny(plain, "password", "passwd", "passphrase", "secret",
		"api_key", "apikey", "access_token", "auth_token", "api_token")) && IsName(name)
}
