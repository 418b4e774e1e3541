package ctest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// tree is the folder whose tests ctest runs, and what ctest's other sources of settings say.
type tree struct {
	dir string
	// timeout is the seconds that a test without TIMEOUT has, and jobs the cap on tests at once. 0 is no limit.
	timeout float64
	jobs    int
	verbose bool
	// byNumber says that tests are selected by their places in the list.
	byNumber bool
	// narrowed says that a filter, or the choice of a subfolder, may leave some of the project's tests out.
	narrowed bool
	// specFile is the user's description of the machine's resources, or empty.
	specFile string
}

func (c *call) findTree() (t tree, err error) {
	var chosen preset
	dir, _ := c.line.value("--test-dir")
	t.dir = absolute(c.Dir, dir)
	if name, given := c.line.value("--preset"); given {
		if t.dir, err = c.presetFolder(); err != nil {
			return t, err
		}
		if chosen, err = c.readPreset(name); err != nil {
			return t, err
		}
	}
	configuration := c.readConfiguration(t.dir, chosen)
	// ctest goes there, even from a copy of the tree.
	if moved := configuration["BuildDirectory"]; isFolder(moved) && !c.line.has("--preset") {
		t.dir = absolute(t.dir, moved)
	}
	timeout, _ := c.line.value("--timeout")
	t.timeout = cmp.Or(number(timeout), number(string(chosen.Execution.Timeout)), number(configuration["TimeOut"]))
	jobs, given := c.line.value("--parallel")
	if !given {
		jobs = cmp.Or(string(chosen.Execution.Jobs), c.Env.Get("CTEST_PARALLEL_LEVEL"))
	}
	t.jobs = int(min(number(jobs), 1<<20))
	t.verbose = c.line.has("-V", "--verbose", "-VV", "--extra-verbose") || chosen.Output.Verbosity == "verbose" || chosen.Output.Verbosity == "extra"
	t.byNumber = c.line.selectsByNumber() || chosen.Filter.Include.Index != nil
	include, exclude := chosen.Filter.Include, chosen.Filter.Exclude
	t.narrowed = t.byNumber || c.line.filters() || include.Name+include.Label+exclude.Name+exclude.Label != "" ||
		tree{dir: filepath.Dir(t.dir)}.hasTestfile()
	if spec, _ := c.line.value("--resource-spec-file"); cmp.Or(spec, chosen.Execution.ResourceSpecFile) != "" {
		t.specFile = absolute(t.dir, cmp.Or(spec, chosen.Execution.ResourceSpecFile))
	}
	return t, nil
}

func (t tree) hasTestfile() bool {
	return isFile(filepath.Join(t.dir, testfileName)) || isFile(filepath.Join(t.dir, "DartTestfile.txt"))
}

// readConfiguration returns ctest's settings for a build folder.
func (c *call) readConfiguration(dir string, chosen preset) map[string]string {
	text, err := os.ReadFile(filepath.Join(dir, "CTestConfiguration.ini"))
	if err != nil {
		text, _ = os.ReadFile(filepath.Join(dir, "DartConfiguration.tcl")) // most trees have neither
	}
	settings := map[string]string{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		settings[name] = strings.TrimSpace(value)
	}
	overwrites := chosen.OverwriteConfigurationFile
	for _, o := range c.line.options {
		if o.name == "--overwrite" {
			overwrites = append(overwrites, o.value)
		}
	}
	for _, overwrite := range overwrites {
		name, value, _ := strings.Cut(overwrite, "=")
		settings[name] = value
	}
	return settings
}

// presetFolder has ctest work out a preset's build folder, since that may take any of CMake's macros.
func (c *call) presetFolder() (string, error) {
	log, err := os.CreateTemp("", "gpushard-ctest-")
	if err != nil {
		return "", fmt.Errorf("%w; set TMPDIR to a writable folder", err)
	}
	_ = log.Close()
	defer func() { _ = os.Remove(log.Name()) }()
	// The log has the folder even if the preset makes ctest quiet.
	line := c.line.without("--output-log", "--output-junit", "--test-action", "--test-model")
	_, err = c.ask(line.with("-N", "-O", log.Name()))
	text, _ := os.ReadFile(log.Name())
	for line := range strings.Lines(string(text)) {
		if _, dir, found := strings.Cut(line, "Test project "); found {
			return strings.TrimSuffix(dir, "\n"), nil
		}
	}
	return "", cmp.Or(err, fmt.Errorf("%s did not say which build folder the preset has; use --test-dir in place of --preset", c.options.Ctest))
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

// forgetFailures removes ctest's lists of failures after a run that numbered its tests afresh.
// By those numbers, ctest's --rerun-failed would run other tests, and pass.
func (t tree) forgetFailures() {
	dir := filepath.Join(t.dir, "Testing", "Temporary")
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "LastTestsFailed") {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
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
