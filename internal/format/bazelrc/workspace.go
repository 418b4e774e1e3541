package bazelrc

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/base/environ"
)

// FindWorkspace returns the nearest folder, from the absolute path dir upwards, that is the root
// of a Bazel workspace.
func FindWorkspace(dir string) (string, bool) {
	for {
		for _, name := range []string{"MODULE.bazel", "REPO.bazel", "WORKSPACE.bazel", "WORKSPACE"} {
			if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
				return dir, true
			}
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", false
		}
		dir = parent
	}
}

// Version is a Bazel release's numbers, the major one first. It is empty when unknown.
type Version []int

// ParseVersion reads the leading numbers of "7.4.1", "8.x" or "9.0.0rc2".
func ParseVersion(text string) Version {
	var version Version
	for part := range strings.SplitSeq(text, ".") {
		rest := strings.TrimLeft(part, "0123456789")
		number, err := strconv.Atoi(part[:len(part)-len(rest)])
		if err == nil {
			version = append(version, number)
		}
		if err != nil || rest != "" {
			break
		}
	}
	return version
}

// PinnedVersion returns the release that Bazelisk would run in a workspace.
func PinnedVersion(workspace string, env environ.Env) Version {
	text := env.Get("USE_BAZEL_VERSION")
	if text == "" && workspace != "" {
		text, _ = readFile(filepath.Join(workspace, ".bazelversion")) // no file, no pin
	}
	text, _, _ = strings.Cut(strings.TrimSpace(text), "\n")
	return ParseVersion(text[strings.LastIndex(text, "/")+1:]) // a fork is written "owner/version"
}

// AtLeast reports whether the version is known and is no older than the given numbers.
func (v Version) AtLeast(numbers ...int) bool {
	return len(v) > 0 && v.compare(numbers) >= 0
}

func (v Version) compare(other Version) int {
	pad := func(v Version) []int { return slices.Concat(v, Version{0, 0, 0})[:3] }
	return slices.Compare(pad(v), pad(other))
}

// meets tests the condition of try-import-if-bazel-version. An unknown version counts as the newest.
func (v Version) meets(condition string) (met, valid bool) {
	number := strings.TrimLeft(condition, "<>=!~")
	other := ParseVersion(number)
	if len(other) == 0 {
		return false, false
	}
	order := 1
	if len(v) > 0 {
		order = v.compare(other)
	}
	switch strings.TrimSuffix(condition, number) {
	case "<":
		return order < 0, true
	case "<=":
		return order <= 0, true
	case ">":
		return order > 0, true
	case ">=":
		return order >= 0, true
	case "==":
		return order == 0, true
	case "!=":
		return order != 0, true
	case "~":
		fixed := min(len(other), 2)
		return order >= 0 && len(v) >= fixed && slices.Equal(v[:fixed], other[:fixed]), true
	}
	return false, false
}
