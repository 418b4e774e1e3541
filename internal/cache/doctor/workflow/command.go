package workflow

import (
	"path/filepath"
	"slices"
	"strings"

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
		return s.bazel(Call{Place: place}, args)
	case name == "gpushard" && len(args) > 0 && args[0].Text == "bazel":
		return s.bazel(Call{Place: place, Managed: true, Cache: s.cacheOf(args)}, bazelArgs(args[1:]))
	case oneOf(name, launchers):
		return s.launch(words, place)
	case isShell(name):
		return s.nestedShell(args, place)
	case oneOf(program, "source .") && len(args) > 0:
		return s.script(args, place, true)
	case strings.HasPrefix(name, "python") && len(args) > 0:
		if at := slices.IndexFunc(args, func(arg Word) bool { return !oneOf(arg.Text, "-u -B -I -E") }); at >= 0 {
			return s.script(args[at:], place, false)
		}
	case strings.Contains(program, "/"):
		return s.script(words, place, false)
	default:
		s.builtin(program, args, place)
		s.noteUnknownCommand(words, place)
	}
	return false
}

// launch looks for the command among a launcher's arguments.
func (s *shell) launch(words []Word, place Place) bool {
	args, guessing := words[1:], s.guessing
	s.guessing = true
	defer func() { s.guessing = guessing }()
	for i, arg := range args {
		if s.spend(1) && !oneOf(arg.Text, launchers) && s.command(args[i:], place) {
			return true
		}
	}
	has := func(list string) bool {
		return slices.ContainsFunc(words, func(word Word) bool { return oneOf(word.Text, list) })
	}
	switch {
	case has("docker podman") && has("run exec compose"):
		s.note(place, "what the container runs is not followed")
	case has(taskRunners) && !has("install") || len(args) > 0 && Opaque(args[len(args)-1].Text) && !has("command xargs") && len(args) <= 2:
		s.note(place, "what %s runs is not followed", filepath.Base(words[0].Text))
	}
	return false
}

// cacheOf returns the cache that gpushard's own flag or variable names.
func (s *shell) cacheOf(args []Word) string {
	for i, arg := range args {
		if address, ok := strings.CutPrefix(arg.Text, "--cache="); ok {
			return address
		} else if arg.Text == "--cache" && i+1 < len(args) {
			return args[i+1].Text
		}
	}
	return join(s.vars["GPUSHARD_CACHE"])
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

func (s *shell) bazel(call Call, args []Word) bool {
	call.Dir, call.RC, call.HiddenRC = s.onDisk(s.cwd), slices.Clip(s.rc), s.hiddenRC
	// Unknown words before the command can only be startup options, which may name rc files.
	for len(args) > 1 && Opaque(args[0].Text) && slices.ContainsFunc(args, func(w Word) bool { return oneOf(w.Text, bazelCommands) }) {
		args, call.HiddenRC = args[1:], true
	}
	call.Args = args
	switch command := bazelrc.Split(call.Texts()).Command; {
	case !Known(command):
		s.note(call.Place, "Bazel's command is not known until the job runs")
	case !oneOf(command, bazelCommands):
		return false
	case s.foreignRoot:
		s.note(call.Place, "Bazel runs in another repository")
	case s.spend(100):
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
