package history

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"gpushard/internal/base/environ"
	"gpushard/internal/report"
)

// UsualPlace returns the file in the user's cache for a tool's history of the project in dir.
// lit has one file for all projects, so for lit it also returns the mark of this project's entries.
func UsualPlace(env environ.Env, dir, tool string) (path, project string, err error) {
	name := tool + "-history.json"
	if tool != "lit" {
		path, err = report.DefaultDir(env, dir, name)
		return path, "", err
	}
	cache, err := env.CacheDir()
	if err != nil {
		return "", "", err
	}
	hash := sha256.Sum256([]byte(checkoutOf(dir)))
	return filepath.Join(cache, name), fmt.Sprintf("%x", hash[:4]), nil
}

// checkoutOf returns the git checkout that holds dir, or else dir. A build starts lit in many folders.
func checkoutOf(dir string) string {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	for above := dir; above != filepath.Dir(above); above = filepath.Dir(above) {
		if _, err := os.Lstat(filepath.Join(above, ".git")); err == nil {
			return above
		}
	}
	return dir
}

// markedAs returns the entries with this mark.
func (t Timings) markedAs(project string) Timings {
	if project == "" {
		return t
	}
	marked := make(Timings, len(t))
	for name, timing := range t {
		timing.Project = project
		marked[name] = timing
	}
	return marked
}

// Foreign reports whether the entry is of another project's test of the same name, which lends only its time.
func (t Timing) Foreign() bool { return t.Project != "" }

// seenFrom takes the mark off a project's own entries, and leaves only the times of the others'.
// With no project, as in a file that the user named, every entry counts as its own.
func (t Timings) seenFrom(project string) {
	for name, timing := range t {
		switch {
		case timing.Project == "":
			continue
		case timing.Project == project || project == "":
			timing.Project = ""
		default:
			timing.Outcomes, timing.Uses = Outcomes{}, nil
		}
		t[name] = timing
	}
}
