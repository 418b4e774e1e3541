package compile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gpushard/internal/cache/explain"
	"gpushard/internal/format/bazelrc"
)

// Explain answers a request about a ninja build, and reports false for one about Bazel's.
func Explain(r explain.Request) (explanation explain.Explanation, ok bool, err error) {
	dir := r.New.Path
	if dir == "" {
		dir = lastBuildAround(r, r.Dir)
	} else if absolute, err := filepath.Abs(dir); err == nil && isBuildFolder(dir) && !exists(dir, explain.ExplanationFile) {
		if dir = lastBuildAround(r, absolute); dir == "" {
			dir = lastBuildAround(r, r.Dir)
		}
		if dir == "" {
			return explanation, true, fmt.Errorf("no build of %s is recorded; build it under 'gpushard exec' first", r.New.Path)
		}
	}
	if dir == "" {
		return explanation, false, nil
	}
	explanation, err = explain.ReadExplanation(dir)
	if explanation.Tool != explain.Ninja && !exists(dir, FingerprintFile) {
		return explanation, false, nil
	}
	if r.New.Events != "" || r.Old.Events != "" {
		return explanation, true, errors.New("--events and --against-events are for Bazel's logs, and this is a ninja build")
	}
	if r.Old.Path == "" || explanation.UpToDate {
		return explanation, true, err
	}
	var builds [2]*build
	for i, path := range []string{dir, r.Old.Path} {
		if builds[i], err = readBuild(path); errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%s has no %s; give the report folder of a 'gpushard exec' that ran ninja", path, FingerprintFile)
		}
		if err != nil {
			return explanation, true, err
		}
	}
	builds[0].Objects = slices.DeleteFunc(builds[0].Objects, func(o object) bool { return o.Age > 0 })
	explanation = explainBuild(builds[0], builds[1], nil)
	explanation.Against = r.Old.Path
	return explanation, true, nil
}

// lastBuildAround returns the folder that keeps the last ninja build of the checkout around dir.
// It returns "" if there is none, or if Bazel has built there since.
func lastBuildAround(r explain.Request, dir string) string {
	for up := dir; ; up = filepath.Dir(up) {
		last := lastBuildFolder(r.Env, up)
		if info, err := os.Stat(filepath.Join(last, explain.ExplanationFile)); last != "" && err == nil {
			if workspace, ok := bazelrc.FindWorkspace(dir); ok && r.New.Path == "" {
				if bazel, err := explain.LastBuildFolder(r.Env, workspace); err == nil && changedSince(bazel, explain.ExplanationFile, info.ModTime()) {
					return ""
				}
			}
			return last
		}
		if up == filepath.Dir(up) || exists(up, ".git") {
			return ""
		}
	}
}
