package bazel

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/format/bazelrc"
)

// chain is what becomes of the user's own --run_under.
type chain struct {
	// label is a target to build, which words then start.
	label string
	// words come between gpushard and the test.
	words []string
	note  string
	// possibleRunner is a replaced target of the user's that is called gpushard, and may be a gpushard_runner.
	possibleRunner string
}

// chainUsersWrapper replaces a wrapper that hands out GPUs, and keeps any other to run inside the lease.
func chainUsersWrapper(options bazelrc.Options) (chain, error) {
	for _, option := range slices.Backward(options.All("run_under")) {
		words, err := splitWords(option.Value)
		if err != nil {
			return chain{}, fmt.Errorf("--run_under, from %s: %w", option.Where(), err)
		}
		if len(words) == 0 {
			break
		}
		if isOwnLabel(words[0]) {
			continue // from an rc fragment of ours, which took the place of the one before
		}
		return chainWords(words, option.Where())
	}
	return chain{}, nil
}

func chainWords(words []string, where string) (chain, error) {
	var c chain
	first := words[0]
	switch at := slices.IndexFunc(words, bazelrc.IsSlotScript); {
	case bazelrc.ProgramName(first) == "gpushard":
		if slices.ContainsFunc(words[1:], func(word string) bool { return word != "run" && word != "--" }) {
			return c, fmt.Errorf("--run_under, from %s, is gpushard with arguments of its own; give its flags to this command, and leave in --run_under only what it wraps", where)
		}
		c.note = fmt.Sprintf("replacing --run_under=%s, from %s, with a copy that is in the tests' cache key", first, where)
		if bazelrc.IsLabel(first) && !strings.Contains(first, "//tools/gpushard") {
			c.possibleRunner = first
		}
		return c, nil
	case at >= 0:
		c.note = fmt.Sprintf("replacing --run_under=%s, from %s: gpushard leases the GPUs instead", words[at], where)
		before := words[:at]
		if at == 1 && (bazelrc.ProgramName(first) == "bash" || bazelrc.ProgramName(first) == "sh") {
			before = nil
		}
		// Such a script runs its arguments, so these are a wrapper too.
		if words = slices.Concat(before, words[at+1:]); len(words) == 0 {
			return c, nil
		}
	default:
		c.note = fmt.Sprintf("running --run_under=%s, from %s, inside each lease", first, where)
	}
	if c.words = words; bazelrc.IsLabel(words[0]) {
		c.label, c.words[0] = words[0], chainedProgram
	}
	return c, nil
}

// runUnder returns the flag that starts each test under the wrapper, which is a label and its arguments.
func (c chain) runUnder(wrapper string) string {
	words := []string{wrapper, "--"}
	for _, word := range c.words {
		if word == "" || strings.ContainsAny(word, " \t\n'\"\\") {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		words = append(words, word)
	}
	return "--run_under=" + strings.Join(words, " ")
}

// splitWords follows Bazel's own tokenizer, which has a shell's quotes and none of its expansions or operators.
func splitWords(text string) ([]string, error) {
	var words []string
	var word strings.Builder
	var quote byte
	inWord := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case c == '\\' && quote != '\'':
			if i++; i == len(text) {
				return nil, errors.New("it ends in a backslash")
			}
			if quote == '"' && text[i] != '\\' && text[i] != '"' {
				word.WriteByte('\\')
			}
			word.WriteByte(text[i])
			inWord = true
		case quote == 0 && (c == '\'' || c == '"'):
			quote, inWord = c, true
		case quote == 0 && (c == ' ' || c == '\t'):
			if inWord {
				words, inWord = append(words, word.String()), false
				word.Reset()
			}
		default:
			word.WriteByte(c)
			inWord = true
		}
	}
	if quote != 0 {
		return nil, errors.New("a quotation is not closed")
	}
	if inWord {
		words = append(words, word.String())
	}
	return words, nil
}
