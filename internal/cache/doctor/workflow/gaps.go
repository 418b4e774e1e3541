package workflow

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Gap is a part of the workflows that was not followed, and in which Bazel may run unseen.
type Gap struct {
	Place
	// Job is empty when the gap is a whole file.
	Job string
	// Reason may name a file, and never quotes an argument.
	Reason string
}

func (r *reader) gap(place Place, job, format string, args ...any) {
	if gap := (Gap{place, job, fmt.Sprintf(format, args...)}); !r.noted[gap] {
		r.noted[gap], r.gaps = true, append(r.gaps, gap)
	}
}

func (j *jobRun) note(place Place, format string, args ...any) { j.gap(place, j.Name, format, args...) }

// taskRunners run commands from files of their own.
const taskRunners = "make gmake just task tox nox pixi cibuildwheel pwsh eval ssh su runuser sbatch nix nix-shell"

func looksLikeScript(word string) bool {
	return Known(filepath.Ext(word)) && oneOf(filepath.Ext(word), ".sh .bash .py .ps1 .pl")
}

// shown spells a path with a star for each part that is not known.
func shown(text string) string {
	for _, source := range Sources(text) {
		text = strings.Replace(text, openMark+source+closeMark, "*", 1)
	}
	return text
}

// noteUnknownCommand names a command that is neither Bazel nor a script, if it may start either.
func (s *shell) noteUnknownCommand(words []Word, place Place) {
	program := words[0].Text
	switch {
	case s.guessing:
	case !Known(program):
		s.note(place, "the command is not known until the job runs")
	case oneOf(program, taskRunners):
		s.note(place, "what %s runs is not followed", program)
	case !oneOf(program, "echo printf") && mentionsBazelRun(join(words)):
		s.note(place, "%s seems to run Bazel, and is not followed", program)
	}
}

func mentionsBazelRun(text string) bool {
	words := strings.Fields(text)
	at := slices.IndexFunc(words, func(word string) bool { return oneOf(filepath.Base(word), "bazel bazelisk") })
	return at >= 0 && slices.ContainsFunc(words[at:], func(word string) bool { return oneOf(word, bazelCommands) })
}

// noteMissingScript passes over the system's programs, and over arguments that were only guessed to be commands.
func (s *shell) noteMissingScript(word, path string, place Place) {
	switch {
	case !looksLikeScript(word) && (s.guessing || strings.HasPrefix(word, "-") || Known(word) && !inside(s.root, path)):
	case filepath.Base(word) == "activate": // of a Python environment
	case !Known(filepath.Base(word)):
		s.note(place, "the command is not known until the job runs")
	case !Known(path):
		s.note(place, "the folder of %s is not known until the job runs", filepath.Base(word))
	default:
		s.note(place, "%s is not in this checkout", strings.TrimPrefix(path, s.root+"/"))
	}
}

// noteForeignAction names another repository's action if its name or inputs suggest that it runs commands.
func (j *jobRun) noteForeignAction(name string, step *yaml.Node, place Place) {
	runs := strings.HasPrefix(name, "docker://") || strings.Contains(name, "bazel") && !strings.Contains(name, "setup")
	for input, value := range pairs(at(step, "with")) {
		runs = runs || oneOf(input, "run command commands script args") && name != "actions/github-script" || mentionsBazelRun(value.Value)
	}
	if runs {
		j.note(place, "the action %s is not followed", name)
	}
}
