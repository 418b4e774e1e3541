package ctest

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/base/secret"
)

// valued maps the spellings of ctest's options that take a value to one name for each.
func valued() map[string]string {
	names := map[string]string{}
	for _, spellings := range []string{
		"--preset", "--presets-file", "--test-dir --build-dir", "--source-dir", "--timeout", "--parallel -j", "--output-log -O",
		"--output-junit", "--build-config -C", "--tests-regex -R", "--exclude-regex -E", "--label-regex -L", "--label-exclude -LE",
		"--fixture-exclude-any -FA", "--fixture-exclude-setup -FS", "--fixture-exclude-cleanup -FC", "--tests-information -I",
		"--dashboard -D", "--test-model -M", "--test-action -T", "--script -S", "--script-new-process -SP", "--add-notes -A",
		"--tests-from-file", "--exclude-from-file", "--resource-spec-file", "--overwrite", "--group --track",
	} {
		all := strings.Fields(spellings)
		for _, spelling := range all {
			names[spelling] = all[0]
		}
	}
	return names
}

// option is one of ctest's arguments, with its value if it is known to take one.
type option struct {
	name, value string
	words       []string
}

// commandLine is ctest's arguments. forTests is a -- and what follows, which ctest passes to every test.
type commandLine struct {
	options  []option
	forTests []string
}

func parseCommandLine(args []string) (line commandLine) {
	names := valued()
	for i := 0; i < len(args); i++ {
		word := args[i]
		if word == "--" {
			line.forTests = args[i:]
			break
		}
		o := option{name: word, words: args[i : i+1]}
		before, after, joined := strings.Cut(word, "=")
		switch name := names[before]; {
		case name != "" && joined:
			o.name, o.value = name, after
		case name != "":
			// -j may stand alone.
			if o.name = name; i+1 < len(args) && (name != "--parallel" || !strings.HasPrefix(args[i+1], "-")) {
				o.value, o.words = args[i+1], args[i:i+2]
				i++
			}
		case len(word) > 2 && names[word[:2]] != "":
			o.name, o.value = names[word[:2]], word[2:]
		case strings.HasPrefix(word, "--"):
			o.name, o.value = before, after
		}
		line.options = append(line.options, o)
	}
	return line
}

// value returns the last value of an option, and whether it was given.
func (l commandLine) value(name string) (value string, given bool) {
	for _, o := range slices.Backward(l.options) {
		if o.name == name {
			return o.value, true
		}
	}
	return "", false
}

func (l commandLine) has(names ...string) bool {
	return slices.ContainsFunc(l.options, func(o option) bool { return slices.Contains(names, o.name) })
}

func (l commandLine) without(names ...string) commandLine {
	l.options = slices.DeleteFunc(slices.Clone(l.options), func(o option) bool { return slices.Contains(names, o.name) })
	return l
}

// with returns the arguments, and more after the last option.
func (l commandLine) with(more ...string) (args []string) {
	for _, o := range l.options {
		args = append(args, o.words...)
	}
	return slices.Concat(args, more, l.forTests)
}

// HasFlag reports whether ctest has a flag with the name of one of ours.
func HasFlag(name string) bool { return name == "timeout" || name == "rerun-failed" }

// RunsTests reports false for arguments with which ctest only prints something, or serves a build.
func RunsTests(args []string) bool {
	return !slices.ContainsFunc(parseCommandLine(args).options, func(o option) bool {
		return strings.HasPrefix(o.name, "--help") || strings.HasSuffix(o.name, "-instrumentation") || slices.Contains([]string{
			"-N", "--show-only", "--print-labels", "--list-presets", "-h", "-H", "-help", "-usage", "--version", "-version", "--launch", "--instrument",
		}, o.name)
	})
}

// undividedMode names the option, if any, with which ctest builds, runs a script or puts a memory
// checker in front of each test. The checker would examine the relay in place of the test.
func (l commandLine) undividedMode() string {
	for _, o := range l.options {
		switch {
		case o.name == "--script" || o.name == "--script-new-process" || o.name == "--build-and-test":
			return o.words[0]
		case o.name == "--test-action" && !strings.EqualFold(o.value, "test"):
			return "-T " + o.value
		case o.name == "--dashboard" && !strings.Contains(o.value, "=") && !strings.HasSuffix(o.value, "Test"):
			return "-D " + o.value
		case o.name == "--test-model" && !l.has("--test-action"):
			return "-M " + o.value
		}
	}
	return ""
}

// selectsByNumber reports whether the choice of tests depends on their places in the list.
func (l commandLine) selectsByNumber() bool {
	return l.has("--tests-information", "-U", "--union", "--rerun-failed")
}

func (l commandLine) filters() bool {
	return l.has("--tests-regex", "--exclude-regex", "--label-regex", "--label-exclude",
		"--tests-from-file", "--exclude-from-file", "-F")
}

// rerunCommand returns a command that names the failed tests, and so works on any machine. If they
// cannot be named it falls back on a --rerun-failed: ctest's, or with nil the session's.
func rerunCommand(command []string, line commandLine, failed []string) (rerun []string) {
	const maxPattern = 2000
	ours := command[:max(len(command)-len(line.with()), 0)]
	for i := 0; i < len(ours); i++ {
		if name, _, joined := strings.Cut(ours[i], "="); name != "--num-shards" && name != "--run-shard" {
			rerun = append(rerun, ours[i])
		} else if !joined {
			i++
		}
	}
	names := make([]string, len(failed))
	for i, name := range failed {
		names[i] = regexp.QuoteMeta(name)
	}
	pattern := "^(" + strings.Join(names, "|") + ")$"
	// A report masks what looks like a secret, such as Sort/key=int, and ctest passes if -R matches nothing.
	unfit := len(pattern) > maxPattern || secret.ValuesIn().Args([]string{pattern})[0] != pattern
	if unfit && !line.selectsByNumber() {
		return nil
	} else if unfit {
		return append(rerun, line.without("--rerun-failed").with("--rerun-failed")...)
	}
	return append(rerun, line.without("--tests-regex", "--tests-information", "-U", "--union", "--rerun-failed").with("-R", pattern)...)
}

// number reads a number as ctest does, which takes anything else for 0.
func number(text string) float64 {
	n, _ := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return max(n, 0)
}
