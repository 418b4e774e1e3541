package workflow

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

func (s *shell) nestedShell(args []Word, place Place) bool {
	for i, arg := range args {
		switch option := strings.HasPrefix(arg.Text, "-"); {
		case option && !strings.HasPrefix(arg.Text, "--") && strings.Contains(arg.Text, "c") && i+1 < len(args):
			s.subshell().source(args[i+1].Text, args[i+1].Place)
			return true
		case !option && arg.Text != "pipefail":
			return s.script(args[i:], place, false)
		}
	}
	if !s.guessing {
		s.note(place, "a shell that reads its script from its input is not followed")
	}
	return false
}

// script follows a shell script of the repository's.
func (s *shell) script(words []Word, place Place, sourced bool) bool {
	path := s.onDisk(s.absolute(words[0].Text))
	info, err := os.Stat(path)
	if err != nil || !inside(s.root, path) {
		s.noteMissingScript(words[0].Text, path, place)
		return false
	}
	if info.IsDir() || !s.spend(int(min(info.Size(), maxFileBytes)/1024)) {
		return false
	}
	name := strings.TrimPrefix(path, s.root+"/")
	text, err := readFile(path)
	if err != nil {
		s.note(place, "%s: %v", name, err)
		return false
	}
	first, _, _ := strings.Cut(text, "\n")
	if !sourced && !oneOf(filepath.Ext(path), ".sh .bash") && !slices.ContainsFunc(strings.Fields(first), isShell) {
		if s.guessing && !looksLikeScript(path) && !strings.HasPrefix(first, "#!") {
			return false // an argument that names a file of data
		}
		if !strings.Contains(text, `"bazel"`) && !strings.Contains(text, `'bazel'`) {
			s.note(place, "%s is not a shell script", name)
			return true
		}
		s.note(place, "%s seems to run Bazel but is not a shell script; check its flags with --command, --config and --bazelrc", name)
		if !slices.Contains(s.drivers, path) {
			s.drivers = append(s.drivers, path)
			s.Drivers = append(s.Drivers, Driver{place, path, wordsOf(text)})
		}
		return true
	}
	if !sourced {
		s = s.subshell()
		s.vars["0"], s.vars["@"] = []Word{{path, place}}, words[1:]
	}
	outer := s.vars["BASH_SOURCE"]
	s.vars["BASH_SOURCE"] = []Word{{path, place}}
	s.source(text, Place{path, 1})
	s.vars["BASH_SOURCE"] = outer
	return true
}

func wordsOf(text string) []string {
	words := strings.FieldsFunc(text, func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("_-./", c)
	})
	slices.Sort(words)
	return slices.Compact(words)
}
