// Package report turns a run's records into a report folder and a table, and merges such folders.
package report

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"gpushard/internal/base/atomicfile"
	"gpushard/internal/base/environ"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// The files of a report folder, beside the shard files.
const (
	SummaryFile = "summary.json"
	PageFile    = "index.html"
)

// Write makes dir hold the run's shard files, index.html and summary.json, in place of an earlier
// run's. summary.json comes last, so a folder that has it is complete. Write fills in the tests' Cases.
func Write(dir string, run result.Run) error {
	_, err := Publish(dir, run)
	return err
}

// Publish is Write for a caller that needs the summary too, and saves it from reading every test's XML again.
// The summary is whole even with an error.
func Publish(dir string, run result.Run) (Summary, error) {
	summary := summarize(run)
	err := write(dir, &summary, func(test int) junit.Document { return suitesOf(summary.Run, summary.Tests[test]) })
	for i, test := range summary.Tests {
		run.Tests[i].Cases = test.Cases
	}
	if err != nil {
		summary = Summarize(run)
	}
	return summary, err
}

func suitesOf(run result.Run, test result.Test) junit.Document {
	test.Simulated = cmp.Or(test.Simulated, run.Simulated)
	if test.Cached {
		return junit.ForShard(test, "")
	}
	return junit.ForShard(test, run.Host)
}

// write asks load for the suites of each test, by position and from several goroutines.
func write(dir string, summary *Summary, load func(test int) junit.Document) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("cannot make the report folder: %w; choose another with --report-dir", err)
	}
	// The old report goes first, so that a failure below cannot leave its results looking current.
	err := Clear(dir)
	if err == nil {
		err = writeShards(dir, *summary, load)
	}
	if summary.finish(); err == nil {
		err = atomicfile.Write(filepath.Join(dir, PageFile), 0o666, summary.writePage)
	}
	if err == nil {
		err = atomicfile.Write(filepath.Join(dir, SummaryFile), 0o666, summary.write)
	}
	if err != nil {
		return fmt.Errorf("%w; the report is incomplete: free some space or choose another folder with --report-dir", err)
	}
	return nil
}

// Clear removes an earlier run's report from dir. It knows our files by their first bytes, and
// leaves all others alone.
func Clear(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); entry.Type().IsRegular() && isOurs(path) {
			if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func isOurs(path string) bool {
	switch name := filepath.Base(path); {
	case name == SummaryFile:
		return startsWith(path, fmt.Sprintf("{\n  \"format_version\": %d,\n  \"totals\": {", result.FormatVersion))
	case name == PageFile:
		return startsWith(path, pageStart)
	case strings.HasPrefix(name, "shard-"):
		// The comment holds the file's name, so a copy that the user made is theirs.
		return junit.ReadComment(path) == shardComment(name)
	}
	return false
}

func startsWith(path, prefix string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, len(prefix))
	_, err = io.ReadFull(file, head)
	return err == nil && string(head) == prefix
}

// DefaultDir returns the folder in the user's cache for a tool's reports on a workspace.
// It does not make the folder.
func DefaultDir(env environ.Env, workspace, tool string) (string, error) {
	cache, err := env.CacheDir()
	if err != nil {
		return "", fmt.Errorf("%w, or GPUSHARD_REPORT_DIR to a folder for reports", err)
	}
	workspace, err = filepath.Abs(workspace)
	if err != nil {
		return "", err
	}
	if resolved, err := filepath.EvalSymlinks(workspace); err == nil {
		workspace = resolved
	}
	hash := sha256.Sum256([]byte(workspace))
	return filepath.Join(cache, "reports", fmt.Sprintf("%s-%x", fileSafe(filepath.Base(workspace)), hash[:4]), tool), nil
}

const maxFileSafe = 100

// fileSafe makes a short file name out of any text. Different texts may give the same name.
func fileSafe(text string) string {
	text = strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, text)
	return text[:min(len(text), maxFileSafe)]
}
