package store

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"gpushard/internal/base/environ"
)

const maxNetrcSize = 1 << 20

// readNetrc looks a host up in $NETRC or ~/.netrc. A file that cannot be read holds nothing.
func readNetrc(env environ.Env, host string) (login, password string, ok bool) {
	file, err := os.Open(cmp.Or(env.Get("NETRC"), filepath.Join("/", env.Get("HOME"), ".netrc")))
	if err != nil {
		return "", "", false
	}
	defer file.Close()
	text, _ := readAtMost(file, maxNetrcSize)
	return lookUpNetrc(string(text), host)
}

// lookUpNetrc follows Bazel: the last entry for a host wins, and nothing after "default" counts.
func lookUpNetrc(text, host string) (login, password string, ok bool) {
	words := netrcWords(text)
	inEntry, inDefault := false, false
	for i := 0; i < len(words); i++ {
		keyword, value := words[i], ""
		if keyword != "default" && i+1 < len(words) {
			i++
			value = words[i]
		}
		switch {
		case keyword == "machine" || keyword == "default":
			if inDefault {
				return login, password, ok
			}
			inDefault = keyword == "default"
			if inEntry = strings.EqualFold(value, host) || inDefault && !ok; inEntry {
				login, password, ok = "", "", true
			}
		case keyword == "login" && inEntry:
			login = value
		case keyword == "password" && inEntry:
			password = value
		}
	}
	return login, password, ok
}

// netrcWords drops comments, and macros, which run to the next empty line.
func netrcWords(text string) []string {
	var words []string
	inMacro := false
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		inMacro = inMacro && len(fields) > 0
		for _, word := range fields {
			isValue := len(words) > 0 && (words[len(words)-1] == "password" || words[len(words)-1] == "login")
			inMacro = inMacro || word == "macdef" && !isValue
			if inMacro || word[0] == '#' && !isValue {
				break
			}
			words = append(words, word)
		}
	}
	return words
}
