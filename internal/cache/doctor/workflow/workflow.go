// Package workflow finds the Bazel commands and checkouts in a repository's GitHub workflows. It
// follows matrices, variables, local actions and shell scripts, and runs none of them.
package workflow

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxFileBytes is the most read of a workflow or script. GitHub itself refuses far less.
const maxFileBytes = 2 << 20

// Place is a line of a workflow or script.
type Place struct {
	File string
	Line int
}

// Word is an argument, and the place where it is written. See Known for what it may hold.
type Word struct {
	Text string
	Place
}

// Call is one run of Bazel.
type Call struct {
	Place
	Dir  string
	Args []Word
	// Managed is set for "gpushard bazel", which brings a cache and a keyed wrapper.
	Managed bool
	// Cache is the address that "gpushard bazel" is given, if any.
	Cache string
	// RC holds the lines that the job has added to rc files by then.
	RC []Word
	// HiddenRC is set when the job has changed an rc file in a way that cannot be read.
	HiddenRC bool
}

// Checkout is a fetch of a repository's whole history.
type Checkout struct {
	Place
	// How is "fetch-depth: 0", "git clone" or "git fetch --unshallow".
	How string
	// Foreign is set when the repository may be another one.
	Foreign bool
}

// Driver is a program in another language that seems to run Bazel. Only the first job to start it lists it.
type Driver struct {
	// Place is where the job starts it.
	Place
	Path string
	// Words holds the words of its text, sorted.
	Words []string
}

// Job is one job, with one choice from its matrix.
type Job struct {
	Name      string
	Calls     []Call
	Drivers   []Driver
	Checkouts []Checkout
	// Fresh is set when the job starts on an empty disk and restores nothing to it.
	Fresh bool
	// Image is the job's container or else its hosted runner, and is empty when that is not known.
	Image string
	OnArm bool
}

// Read returns the jobs of the repository at root, and what it could not follow.
func Read(root string) ([]Job, []Gap) {
	dir := filepath.Join(root, ".github", "workflows")
	entries, _ := os.ReadDir(dir) // no folder, no workflows
	r := reader{root: root, noted: map[Gap]bool{}}
	for _, entry := range entries {
		if ext := filepath.Ext(entry.Name()); ext == ".yml" || ext == ".yaml" {
			path := filepath.Join(dir, entry.Name())
			if document := r.document(path); document != nil {
				r.workflow(path, document)
			}
		}
	}
	return r.jobs, r.gaps
}

type reader struct {
	root  string
	jobs  []Job
	gaps  []Gap
	noted map[Gap]bool
	// drivers holds the paths of those already met.
	drivers []string
	// spent is the work done on all jobs so far.
	spent int
}

func (r *reader) document(path string) *yaml.Node {
	text, err := readFile(path)
	if err != nil {
		r.gap(Place{File: path}, "", "%v", err)
		return nil
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		r.gap(Place{File: path}, "", "%v", err)
		return nil
	}
	if len(document.Content) == 0 {
		return nil
	}
	return document.Content[0]
}

func readFile(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a readable file", filepath.Base(path))
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return "", fmt.Errorf("it passes the limit of %d MiB", maxFileBytes>>20)
	}
	return string(data), err
}

// What cannot be known before a job runs stays in the text, between these marks.
const (
	openMark  = "\ue000"
	closeMark = "\ue001"
)

// unknown stands for a variable, command or expression. A shell reads the result as one word.
func unknown(source string) string {
	return openMark + strings.Map(func(c rune) rune {
		if c == '.' || c >= '0' && c <= '9' || c >= 'A' && c <= 'Z' || c >= 'a' && c <= 'z' {
			return c
		}
		return '_'
	}, strings.TrimSpace(source)) + closeMark
}

// Known reports whether all of text is known before the job runs.
func Known(text string) bool { return !strings.Contains(text, openMark) }

// Sources returns what the unknown parts of text come from, such as "GITHUB_SHA", "github.run_id" or "date".
func Sources(text string) []string {
	var sources []string
	for _, part := range strings.Split(text, openMark)[1:] {
		source, _, _ := strings.Cut(part, closeMark)
		sources = append(sources, source)
	}
	return sources
}

// Opaque reports whether a word starts with something unknown, and so could be any flags.
func Opaque(text string) bool { return strings.HasPrefix(strings.TrimLeft(text, "-"), openMark) }
