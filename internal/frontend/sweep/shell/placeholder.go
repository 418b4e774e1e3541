package shell

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
)

// splitSuffix asks for a value's words, as in {flags...}.
const splitSuffix = "..."

var (
	braces   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{\{[^{}\n]*\}\}|\{[^{}\n]*\}`) })
	nameLike = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^([\pL_][\pL\pN_]*([-.][\pL\pN_]+)*)?$`)
	})
)

// braced is a pair of braces in a command that the shell has no claim to.
type braced struct {
	start, end int
	name       string
	split      bool
	doubled    bool // {{name}}, which stands for the text {name}
}

func findBraced(command string) []braced {
	var found []braced
	for _, span := range braces().FindAllStringIndex(command, -1) {
		before := command[:span[0]]
		if strings.HasSuffix(before, "$") || (len(before)-len(strings.TrimRight(before, `\`)))%2 == 1 {
			continue
		}
		text := command[span[0]:span[1]]
		name, split := strings.CutSuffix(strings.Trim(text, "{}"), splitSuffix)
		found = append(found, braced{span[0], span[1], name, split, strings.HasPrefix(text, "{{")})
	}
	return found
}

// IsName reports whether text between braces is meant as a placeholder, whatever the columns are.
// The empty name is that of {}.
func IsName(text string) bool {
	awkStatements := []string{"print", "printf", "next", "nextfile", "exit", "getline", "break", "continue"}
	return nameLike().MatchString(text) && !slices.Contains(awkStatements, text)
}

// Mentions returns the text of each pair of braces that could be a placeholder.
func Mentions(command string) []string {
	var names []string
	for _, b := range findBraced(command) {
		if !b.doubled {
			names = append(names, b.name)
		}
	}
	return names
}

// isMeant reports whether text is one of names or an attempt at one.
func isMeant(text string, names []string) bool {
	return IsName(text) || slices.ContainsFunc(names, func(name string) bool {
		// A column such as "block size" is not like a name, and nor are its misspellings.
		return name == text || !IsName(name) && len(name) > 4 && levenshtein.ComputeDistance(name, text) <= 2
	})
}

func unknownName(name string, names []string) error {
	return fmt.Errorf("unknown placeholder {%s}; the valid ones are {%s}; write {{%s}} for the braces themselves",
		name, strings.Join(names, "}, {"), name)
}
