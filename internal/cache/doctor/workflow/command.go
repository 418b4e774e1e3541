package workflow

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"gpushard/internal/format/bazelrc"
)

func oneOf(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

func isShell(program string) bool { return oneOf(filepath.Base(program), "bash sh") }

func hasFlag(words []Word, prefixes ...string) bool {
	return slices.ContainsFunc(words, func(word Word) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(word.Text, prefix) })
	})
}

// launchers run a command that stands somewhere among their arguments.
const launchers = "sudo env time timeout nice nohup exec command stdbuf xargs parallel retry docker podman srun npx"

// command follows one simple command, and reports whether it was Bazel or a script.
func (s *shell) command(words []Word, place Place) bool {
	program, args := words[0].Text, words[1:]
	if called, ok := s.functions[program]; ok {
		outer := s.vars["@"]
		delete(s.functions, program) // a function named bazel calls the program
		s.vars["@"] = args
		s.follow(called.body, called.start)
		s.vars["@"], s.functions[program] = outer, called
		return true
	}
	switch name := filepath.Base(program); {
	case oneOf(name, "bazel bazelisk") || strings.HasPrefix(name, "bazelisk-") || strings.HasPrefix(name, "bazel-") && filepath.Ext(name) != ".sh":
		return s.bazel(args, place, false)
	case name == "gpushard" && len(args) > 0 && args[0].Text == "bazel":
		return s.bazel(bazelArgs(args[1:]), place, true)
	case oneOf(name, launchers):
		for i, arg := range args {
			if s.spend(1) && !oneOf(arg.Text, launchers) && s.command(args[i:], place) {
				return true
			}
		}
	case isShell(name):
		return s.nestedShell(args, place)
	case oneOf(program, "source .") && len(args) > 0:
		return s.script(args, place, true)
	case strings.HasPrefix(name, "python") && len(args) > 0:
		return s.script(args, place, false)
	case strings.Contains(program, "/"):
		return s.script(words, place, false)
	default:
		s.builtin(program, args, place)
	}
	return false
}

// builtin follows the commands that change what later ones see, and git.
func (s *shell) builtin(name string, args []Word, place Place) {
	switch name {
	case "cd", "pushd":
		if len(args) > 0 {
			previous := s.cwd
			if s.cwd = s.absolute(args[len(args)-1].Text); args[0].Text == "-" {
				s.cwd = join(s.variable("OLDPWD", place))
			}
			s.vars["OLDPWD"] = []Word{{previous, place}}
		}
	case "popd":
		s.cwd = join(s.variable("OLDPWD", place))
	case "shift":
		s.vars["@"] = s.vars["@"][min(1, len(s.vars["@"])):]
	case "cp", "mv", "ln", "tee", "sed":
		s.hiddenRC = s.hiddenRC || len(args) > 0 && strings.Contains(args[len(args)-1].Text, "bazelrc")
	case "git":
		switch {
		case hasFlag(args, "--depth", "--filter", "--shallow-since", "--reference"):
		case hasFlag(args, "--unshallow"):
			s.Checkouts = append(s.Checkouts, Checkout{place, "git fetch --unshallow", s.onDisk(s.cwd) != s.root})
		case len(args) > 0 && args[0].Text == "clone":
			s.Checkouts = append(s.Checkouts, Checkout{place, "git clone", true})
		}
	}
}

const bazelCommands = "build test run coverage"

// bazelArgs drops gpushard's own flags, keeping those that choose rc files.
func bazelArgs(args []Word) []Word {
	var kept []Word
	for i, arg := range args {
		switch name, _, _ := strings.Cut(arg.Text, "="); {
		case oneOf(arg.Text, bazelCommands):
			return append(kept, args[i:]...)
		case name == "--bazelrc" || i > 0 && args[i-1].Text == "--bazelrc" || strings.HasSuffix(name, "_rc"):
			kept = append(kept, arg)
		}
	}
	return nil
}

func (s *shell) bazel(args []Word, place Place, managed bool) bool {
	call := Call{Place: place, Dir: s.onDisk(s.cwd), Managed: managed, RC: slices.Clip(s.rc), HiddenRC: s.hiddenRC}
	// Unknown words before the command can only be startup options, which may name rc files.
	for len(args) > 1 && Opaque(args[0].Text) && slices.ContainsFunc(args, func(w Word) bool { return oneOf(w.Text, bazelCommands) }) {
		args, call.HiddenRC = args[1:], true
	}
	call.Args = args
	switch command := bazelrc.Split(call.Texts()).Command; {
	case !Known(command):
		s.note(place, "not checked: Bazel's command is not known until the job runs")
	case !oneOf(command, bazelCommands):
		return false
	case !s.foreignRoot && s.spend(100):
		s.Calls = append(s.Calls, call)
	}
	return true
}

// Texts returns Bazel's arguments.
func (c Call) Texts() []string {
	texts := make([]string, len(c.Args))
	for i, arg := range c.Args {
		texts[i] = arg.Text
	}
	return texts
}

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
	return false
}

// script follows a shell script of the repository's.
func (s *shell) script(words []Word, place Place, sourced bool) bool {
	path := s.onDisk(s.absolute(words[0].Text))
	if info, err := os.Stat(path); err != nil || !inside(s.root, path) || !s.spend(int(min(info.Size(), maxFileBytes)/1024)) {
		return false
	}
	text, err := readFile(path)
	if err != nil {
		return false
	}
	first, _, _ := strings.Cut(text, "\n")
	if !sourced && !oneOf(filepath.Ext(path), ".sh .bash") && !slices.ContainsFunc(strings.Fields(first), isShell) {
		if (strings.Contains(text, `"bazel"`) || strings.Contains(text, `'bazel'`)) && !slices.Contains(s.drivers, path) {
			s.drivers = append(s.drivers, path)
			s.note(place, "%s seems to run Bazel but is not a shell script; check its flags with --command, --config and --bazelrc",
				filepath.Base(path))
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
