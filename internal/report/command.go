package report

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpushard/internal/base/secret"
)

// shellLine returns a command as it would be typed in bash.
func shellLine(command []string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%"
	words := slices.Clone(command)
	for i, word := range words {
		if word == "" || strings.Trim(word, plain) != "" {
			words[i], _ = syntax.Quote(word, syntax.LangBash) // it refuses only NUL, which no argument can hold
		}
	}
	return strings.Join(words, " ")
}

// rerunLine is shellLine for a command that is meant to be run. A hidden value becomes a variable that
// the shell insists on, since the mask itself could select other tests, and those could pass.
func rerunLine(command []string) string {
	words, hidden := make([]string, len(command)), 0
	for i, word := range command {
		pieces := strings.Split(word, secret.Mask)
		for j, piece := range pieces {
			if j > 0 {
				hidden++
				words[i] += fmt.Sprintf(`"${%s_%d:?}"`, secret.Mask, hidden)
			}
			if piece != "" || word == "" {
				words[i] += shellLine([]string{piece})
			}
		}
	}
	return strings.Join(words, " ")
}

// perShardFlags take a value that says which shard runs, on what, or where its files go. They do
// not change a test's verdict. Ours are without litshim's "gpu-"; the others are lit's, pytest's and CTest's.
var perShardFlags = []string{
	"run-shard", "report-dir", "lease-dir", "out", "best", "junit", "heartbeat", "wait", "if-changed",
	"gpus", "jobs", "jobs-per-gpu", "max-jobs", "compile-jobs", "ahead", "limit", "simulate",
	"j", "workers", "threads", "parallel", "o", "output", "xunit-xml-output", "resultdb-output", "time-trace-output",
	"junitxml", "junit-xml", "basetemp", "log-file", "output-junit", "output-log", "O",
	"grid", "configs", // a sweep's input may be in any order, and the suite's digest covers it
}

// perShardSwitches are the same kind of flag with no value, as when one shard is submitted again.
var perShardSwitches = []string{"retry-failed", "no-learn", "json", "v", "verbose", "q", "quiet"}

// perShardOptions are the same among those that pytest's -o sets.
var perShardOptions = []string{"junit_suite_name", "cache_dir", "log_file"}

// sharedWords returns, in sorted order, the words of a command that every shard must have.
func sharedWords(command []string) (shared []string) {
	valueOf := "" // the per-shard flag whose value is next
	for _, word := range withScriptsSplit(command[min(1, len(command)):]) {
		flag, value, joined := strings.Cut(word, "=")
		name := strings.TrimPrefix(strings.TrimLeft(flag, "-"), "gpu-")
		isFlag := strings.HasPrefix(flag, "-")
		jobs, isJobs := strings.CutPrefix(word, "-j")
		switch {
		case valueOf == "o" && joined && !isFlag && !slices.Contains(perShardOptions, flag): // lit's -o names a file, but pytest's sets an option
			shared, valueOf = append(shared, flag, withoutFolder(value)), ""
		case valueOf != "" && !isFlag, strings.HasSuffix(flag, "_RUN_SHARD"), isFlag && slices.Contains(perShardSwitches, name),
			isJobs && jobs != "" && strings.Trim(jobs, "0123456789") == "":
			valueOf = ""
		case isFlag && slices.Contains(perShardFlags, name):
			if valueOf = name; joined {
				valueOf = ""
			}
		case isFlag && joined:
			shared, valueOf = append(shared, flag, withoutFolder(value)), ""
		default:
			shared, valueOf = append(shared, withoutFolder(word)), ""
		}
	}
	slices.Sort(shared)
	return shared
}

// withScriptsSplit splits each word that is a script with flags in it. Any other word stays whole,
// so that a path may hold spaces.
func withScriptsSplit(words []string) (split []string) {
	for _, word := range words {
		if strings.Contains(word, " -") || strings.Contains(word, "_RUN_SHARD=") {
			split = append(split, strings.Fields(word)...)
		} else {
			split = append(split, word)
		}
	}
	return split
}

// withoutFolder lets each machine keep its checkout in another place.
func withoutFolder(word string) string {
	if filepath.IsAbs(word) && !strings.HasPrefix(word, "//") { // a Bazel label
		return filepath.Base(word)
	}
	return word
}

// checkSameCommand says which shards of one suite were started differently from the first.
// What a report does not record, as an older one does not, is not held against it.
func checkSameCommand(shards []source) (problems []string) {
	for _, fact := range []struct {
		name     string
		describe func(source) (compared, shown string)
	}{
		{"tool", func(s source) (string, string) { return s.run.Tool, s.run.Tool }},
		{"commit", func(s source) (string, string) { return s.run.Commit, s.run.Commit }},
		{"command", func(s source) (string, string) {
			if len(s.run.Command) == 0 {
				return "", ""
			}
			return fmt.Sprint(sharedWords(s.run.Command)), shellLine(s.run.Command)
		}},
	} {
		var first, firstShown, firstDir string
		for _, shard := range shards {
			if compared, shown := fact.describe(shard); first == "" {
				first, firstShown, firstDir = compared, shown, shard.dir
			} else if compared != "" && compared != first {
				problems = append(problems, fmt.Sprintf("the shards did not run the same %s: %s has `%s`, and %s has `%s`",
					fact.name, firstDir, firstShown, shard.dir, shown))
				break
			}
		}
	}
	return problems
}
