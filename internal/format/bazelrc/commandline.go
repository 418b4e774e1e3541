package bazelrc

import (
	"slices"
	"strings"
)

// CommandLine is Bazel's arguments, without the program's name, in their parts.
type CommandLine struct {
	// Startup holds the words before the command.
	Startup []string
	// Command is empty when there is none, as in "bazel --version".
	Command string
	// Flags and Targets hold the words between the command and "--", each in their order.
	Flags, Targets []string
	// Rest holds the words after "--", and is nil when there is no "--".
	Rest []string
}

// Split takes Bazel's arguments apart. It refuses nothing: that is left to Bazel.
func Split(args []string) CommandLine {
	var line CommandLine
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		line.Startup, args = moveFlag(line.Startup, args)
	}
	if len(args) > 0 {
		line.Command, args = args[0], args[1:]
	}
	for len(args) > 0 {
		switch {
		case args[0] == "--":
			line.Rest, args = append([]string{}, args[1:]...), nil
		case strings.HasPrefix(args[0], "-"):
			line.Flags, args = moveFlag(line.Flags, args)
		default:
			line.Targets, args = append(line.Targets, args[0]), args[1:]
		}
	}
	return line
}

func moveFlag(to, from []string) (moved, rest []string) {
	_, words := parseFlag(from)
	return append(to, from[:words]...), from[words:]
}

// Args joins the parts again, with the flags before the targets.
func (c CommandLine) Args() []string {
	args := slices.Clone(c.Startup)
	if c.Command != "" {
		args = append(args, c.Command)
	}
	args = slices.Concat(args, c.Flags, c.Targets)
	if c.Rest != nil {
		args = slices.Concat(args, []string{"--"}, c.Rest)
	}
	return args
}

// ParseFlags reads words such as CommandLine's Flags or Startup. It expands no --config.
func ParseFlags(words []string) Options {
	var options Options
	for len(words) > 0 && words[0] != "--" {
		used := 1
		if strings.HasPrefix(words[0], "-") {
			var option Option
			option, used = parseFlag(words)
			options = append(options, option)
		}
		words = words[used:]
	}
	return options
}

// parseFlag reads the flag that starts words, and returns how many of them it takes.
func parseFlag(words []string) (Option, int) {
	name, long := strings.CutPrefix(words[0], "--")
	if !long {
		letter, negated := strings.CutSuffix(words[0][1:], "-")
		if name = longName(letter); negated {
			return Option{Name: name, Value: "false"}, 1
		}
	}
	if name, value, ok := strings.Cut(name, "="); ok {
		return Option{Name: currentName(name), Value: value}, 1
	}
	if TakesValue(name) || TakesValue(currentName(name)) {
		if len(words) == 1 {
			return Option{Name: currentName(name)}, 1
		}
		return Option{Name: currentName(name), Value: words[1]}, 2
	}
	switch name {
	case "remote_download_minimal", "remote_download_toplevel", "remote_download_all":
		return Option{Name: "remote_download_outputs", Value: strings.TrimPrefix(name, "remote_download_")}, 1
	}
	if plain, negated := strings.CutPrefix(name, "no"); negated && name != "nodep_deps" {
		return Option{Name: currentName(plain), Value: "false"}, 1
	}
	return Option{Name: currentName(name), Value: "true"}, 1
}
