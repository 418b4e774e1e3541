package ctest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// configurationFiles are where ctest seeks its settings in a build folder, in its order.
var configurationFiles = []string{"CTestConfiguration.ini", "DartConfiguration.tcl"}

// tree is the folder whose tests ctest runs, and what ctest's other sources of settings say.
type tree struct {
	dir string
	// configuration is the text of the file of settings, and empty if there is none.
	configuration string
	// timeout is the seconds that a test without TIMEOUT has, and jobs the cap on tests at once. 0 is no limit.
	timeout float64
	jobs    int
	verbose bool
	// byNumber says that tests are selected by their places in the list.
	byNumber bool
	// specFile is the user's description of the machine's resources, or empty.
	specFile string
}

func (c *call) findTree(ctx context.Context) (t tree, err error) {
	var chosen preset
	dir, _ := c.line.value("--test-dir")
	t.dir = absolute(c.options.Dir, dir)
	if name, given := c.line.value("--preset"); given {
		if chosen, err = c.readPreset(name); err != nil {
			return t, err
		}
		if t.dir, err = c.presetFolder(ctx); err != nil {
			return t, err
		}
	}
	for _, name := range configurationFiles {
		if text, err := os.ReadFile(filepath.Join(t.dir, name)); err == nil {
			t.configuration = string(text)
			break
		}
	}
	if moved := t.setting("BuildDirectory"); isFolder(moved) { // ctest goes there, even from a copy of the tree
		t.dir = moved
	}
	timeout, _ := c.line.value("--timeout")
	t.timeout = cmp.Or(number(timeout), number(string(chosen.Execution.Timeout)), number(t.setting("TimeOut")))
	jobs, given := c.line.value("--parallel")
	if !given {
		jobs = cmp.Or(string(chosen.Execution.Jobs), c.options.Env.Get("CTEST_PARALLEL_LEVEL"))
	}
	t.jobs = int(min(number(jobs), 1<<20))
	t.verbose = c.line.has("-V", "--verbose", "-VV", "--extra-verbose") || chosen.Output.Verbosity == "verbose" || chosen.Output.Verbosity == "extra"
	t.byNumber = c.line.selectsByNumber() || chosen.Filter.Include.Index != nil
	if spec, _ := c.line.value("--resource-spec-file"); cmp.Or(spec, chosen.Execution.ResourceSpecFile) != "" {
		t.specFile = absolute(t.dir, cmp.Or(spec, chosen.Execution.ResourceSpecFile))
	}
	return t, nil
}

func (t tree) setting(name string) (value string) {
	for line := range strings.Lines(t.configuration) {
		if rest, found := strings.CutPrefix(strings.TrimSpace(line), name+":"); found {
			value = strings.TrimSpace(rest)
		}
	}
	return value
}

// presetFolder has ctest work out a preset's build folder, since that may take any of CMake's macros.
func (c *call) presetFolder(ctx context.Context) (string, error) {
	log, err := os.CreateTemp("", "gpushard-ctest-")
	if err != nil {
		return "", fmt.Errorf("%w; set TMPDIR to a writable folder", err)
	}
	_ = log.Close()
	defer os.Remove(log.Name())
	// The log has the folder even if the preset makes ctest quiet.
	line := c.line.without("--output-log", "--output-junit", "--test-action", "--test-model")
	if _, err := c.ask(ctx, line.with("-N", "-O", log.Name())); err != nil {
		return "", err
	}
	text, _ := os.ReadFile(log.Name())
	for line := range strings.Lines(string(text)) {
		if _, dir, found := strings.Cut(line, "Test project "); found {
			return strings.TrimSuffix(dir, "\n"), nil
		}
	}
	return "", fmt.Errorf("%s did not say which build folder the preset has; add --test-dir", c.options.Ctest)
}

// ownTimes returns the seconds that plain runs of ctest have measured.
func (t tree) ownTimes() map[string]float64 {
	text, _ := os.ReadFile(filepath.Join(t.dir, "Testing", "Temporary", "CTestCostData.txt"))
	timings, _ := splitCosts(string(text))
	seconds := map[string]float64{}
	for _, line := range timings { // NAME RUNS SECONDS
		if words := strings.Split(line, " "); len(words) >= 3 {
			seconds[strings.Join(words[:len(words)-2], " ")] = number(words[len(words)-1])
		}
	}
	return seconds
}

// splitCosts parts the file that ctest writes at its end into lines of timings and the names of
// failed tests. failed is nil if the file is not whole.
func splitCosts(text string) (timings, failed []string) {
	before, after, whole := strings.Cut("\n"+text, "\n---\n")
	if whole {
		failed = strings.Split(after, "\n")
	}
	return strings.Split(before, "\n"), failed
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
