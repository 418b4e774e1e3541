package workaround

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/environ"
	"gpushard/internal/base/secret"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// junitFiles holds what each group of one test wrote to the JUnit files that the user asked the
// framework for, by path and then by group. Left alone, each group would overwrite the one before.
type junitFiles map[string]map[string]result.Attempt

// namedJUnitFiles returns the files that googletest or absltest is told to write, each with what is
// there now, or nil. pytest has too many places for the option, so its hook reports the file.
func namedJUnitFiles(env environ.Env, args []string, dir string) map[string]os.FileInfo {
	paths, outputs := []string{env.Get("XML_OUTPUT_FILE")}, []string{env.Get("GTEST_OUTPUT")}
	for i, arg := range args {
		switch flag, value, joined := strings.Cut(arg, "="); {
		case flag == "--gtest_output", flag == "GTEST_OUTPUT": // as after env
			outputs = append(outputs, value)
		case flag == "--xml_output_file" && joined, flag == "XML_OUTPUT_FILE":
			paths = append(paths, value)
		case flag == "--xml_output_file" && i+1 < len(args):
			paths = append(paths, args[i+1])
		}
	}
	for _, output := range outputs {
		if path, ok := strings.CutPrefix(output, "xml:"); ok {
			paths = append(paths, path)
		} else if output == "xml" {
			paths = append(paths, "test_detail.xml")
		}
	}
	before := map[string]os.FileInfo{}
	for _, path := range paths {
		if path == "" {
			continue
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		before[path], _ = os.Stat(path)
	}
	return before
}

// TakeJUnit moves what the execution wrote to the framework's own JUnit files out of the next
// group's way, for JoinJUnit. The file named by except is the runner's, and is left alone.
func (s Selection) TakeJUnit(except string) (err error) {
	if s.hooks == "" {
		return nil
	}
	for _, byGroup := range s.group.files {
		delete(byGroup, s.group.Name) // a retry that writes nothing must not show the attempt before it
	}
	reported, _ := os.ReadFile(filepath.Join(s.hooks, "junit")) // there is none unless pytest wrote XML
	for path := range strings.SplitSeq(string(reported), "\x00") {
		s.junitBefore[path] = nil
	}
	runners, _ := os.Stat(except)
	for path, before := range s.junitBefore {
		now, statErr := os.Stat(path)
		if statErr != nil || !now.Mode().IsRegular() || os.SameFile(now, runners) || before != nil && before.ModTime().Equal(now.ModTime()) {
			continue
		}
		err = errors.Join(err, s.group.take(path, secret.ValuesIn(s.Env, s.Args)))
	}
	return err
}

func (g Group) take(path string, secrets secret.Values) error {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return err
	}
	if g.files[path] == nil {
		g.files[path] = map[string]result.Attempt{}
	}
	written := result.Attempt{Secrets: secrets}
	if err := junit.Attach(&written, path); err != nil {
		return err
	}
	g.files[path][g.Name] = written
	return os.Remove(path)
}

// JoinJUnit writes each file that TakeJUnit took, with the cases of every group. A group that
// failed and wrote nothing appears as a failure.
func JoinJUnit(groups []Group, test result.Test) (err error) {
	for path, byGroup := range groups[0].files {
		joined := test
		joined.Attempts = nil
		for i, attempt := range test.Attempts {
			if !slices.ContainsFunc(test.Attempts[i+1:], func(later result.Attempt) bool { return later.Group == attempt.Group }) {
				written := byGroup[attempt.Group]
				attempt.FrameworkXML, attempt.FrameworkParsed = written.FrameworkXML, written.FrameworkParsed
				joined.Attempts = append(joined.Attempts, attempt)
			}
		}
		err = errors.Join(err, junit.FromTest(joined).WriteFile(path))
	}
	return err
}
