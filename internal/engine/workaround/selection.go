package workaround

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/python"
)

// Selection makes one execution of a test run only its group's cases. It speaks to googletest,
// pytest and absltest at once, since each ignores what is meant for the others.
type Selection struct {
	Env  environ.Env
	Args []string
	// hooks is the folder of the Python hooks, and empty when all cases run.
	hooks string
	group Group
	// junitBefore holds the framework's own JUnit files as they were before the execution.
	junitBefore map[string]os.FileInfo
}

// Select prepares the environment and arguments of one execution in dir, which may be empty. Call Close after it.
func (g Group) Select(env environ.Env, args []string, dir string) (s Selection, err error) {
	if g.Name == "" {
		return Selection{Env: env, Args: args}, nil
	}
	s.group, s.junitBefore = g, namedJUnitFiles(env, args, dir)
	if s.Env, s.Args, err = g.selectGoogleTest(env, args); err != nil {
		return s, err
	}
	if s.hooks, err = os.MkdirTemp(env.Get("TEST_TMPDIR"), "gpushard-cases-"); err == nil {
		err = python.Install(s.hooks, "cases")
	}
	if err != nil {
		s.Close()
		return s, fmt.Errorf("cannot write the hooks that select a workaround's cases: %w", err)
	}
	cases, _ := json.Marshal(map[string]any{"include": g.include, "exclude": g.exclude, "receipt": s.receipt()}) // strings always encode
	s.Env = s.Env.With("GPUSHARD_CASES", string(cases)).
		With("PYTHONPATH", joinPresent(":", s.hooks, env.Get("PYTHONPATH"))).
		With("PYTEST_PLUGINS", joinPresent(",", env.Get("PYTEST_PLUGINS"), "gpushard_hooks.cases"))
	return s, nil
}

// Empty reports, after the execution, whether the group turned out to hold none of the test's cases.
func (s Selection) Empty(output string) bool {
	if s.hooks == "" {
		return false
	}
	if strings.Contains(output, "[ RUN      ]") {
		return false
	}
	if receipt, err := os.ReadFile(s.receipt()); err == nil {
		return !strings.Contains(string(receipt), "some")
	}
	return strings.Contains(output, "] Running 0 tests from 0 test")
}

// Ignored reports, after the execution, whether the test showed no sign of a framework that heeds the selection.
func (s Selection) Ignored(output string) bool {
	if s.hooks == "" {
		return false
	}
	_, err := os.Stat(s.receipt())
	return err != nil && !strings.Contains(output, "[==========]")
}

// receipt is the file in which the Python hooks say whether they chose any case.
func (s Selection) receipt() string { return filepath.Join(s.hooks, "receipt") }

// Close removes the hooks.
func (s Selection) Close() {
	if s.hooks != "" {
		_ = os.RemoveAll(s.hooks)
	}
}
