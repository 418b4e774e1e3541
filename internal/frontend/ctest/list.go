package ctest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/host/proc"
)

// test is one test as ctest lists it.
type test struct {
	Name string
	// Command starts with the program as ctest found it. It is empty if ctest found none.
	Command []string
	properties
}

// properties are those of a test that bear on its needs or its verdict.
type properties struct {
	Dir         string   `json:"WORKING_DIRECTORY"`
	Environment []string `json:"ENVIRONMENT"`
	Labels      []string `json:"LABELS"`
	Cost        float64  `json:"COST"`
	Processors  int      `json:"PROCESSORS"`
	Disabled    bool     `json:"DISABLED"`
	// Depends includes what fixtures add.
	Depends  []string `json:"DEPENDS"`
	Requires []string `json:"FIXTURES_REQUIRED"`
	SetsUp   []string `json:"FIXTURES_SETUP"`
	CleansUp []string `json:"FIXTURES_CLEANUP"`

	WillFail bool     `json:"WILL_FAIL"`
	Pass     []string `json:"PASS_REGULAR_EXPRESSION"`
	Fail     []string `json:"FAIL_REGULAR_EXPRESSION"`
	Skip     []string `json:"SKIP_REGULAR_EXPRESSION"`
	SkipCode *int     `json:"SKIP_RETURN_CODE"`
	// Timeout is in seconds. It is nil for the default, and 0 for none.
	Timeout    *float64 `json:"TIMEOUT"`
	AfterMatch *struct {
		Timeout float64
		Regex   []string
	} `json:"TIMEOUT_AFTER_MATCH"`

	// TimeoutSignal asks a test that has timed out to stop, and TimeoutGrace is the seconds that it then has.
	TimeoutSignal string  `json:"TIMEOUT_SIGNAL_NAME"`
	TimeoutGrace  float64 `json:"TIMEOUT_SIGNAL_GRACE_PERIOD"`

	Groups []resourceGroup `json:"RESOURCE_GROUPS"`
	// WritesSpec is set on the test that describes the machine's GPUs to ctest.
	WritesSpec string `json:"GENERATED_RESOURCE_SPEC_FILE"`
}

// UnmarshalJSON reads ctest's list of names and values.
func (t *test) UnmarshalJSON(data []byte) error {
	var listed struct {
		Name       string
		Command    []string
		Properties []struct {
			Name  string
			Value json.RawMessage
		}
	}
	if err := json.Unmarshal(data, &listed); err != nil {
		return err
	}
	values := map[string]json.RawMessage{}
	for _, property := range listed.Properties {
		values[property.Name] = property.Value
	}
	object, err := json.Marshal(values)
	if err != nil {
		return err
	}
	t.Name, t.Command = listed.Name, listed.Command
	return json.Unmarshal(object, &t.properties)
}

// refusedError is ctest's own complaint about its arguments or its test files.
type refusedError struct {
	code   int
	output []byte
}

func (e refusedError) Error() string { return string(e.output) }

// list asks ctest which tests the command line selects.
func (c *call) list(folder standIn) ([]*test, error) {
	// ctest would run the project's commands before and after a mere list too.
	if err := folder.prepare("subdirs("+quote(folder.buildDir)+")\n", "unset(CTEST_CUSTOM_PRE_TEST)\nunset(CTEST_CUSTOM_POST_TEST)\n"); err != nil {
		return nil, err
	}
	line := c.line.without("--output-log", "--output-junit", "--test-action", "--test-model", "-V", "--verbose", "-VV", "--extra-verbose", "--debug")
	line.options = slices.DeleteFunc(line.options, func(o option) bool { return o.name == "--dashboard" && !strings.Contains(o.value, "=") })
	stdout, err := c.ask(folder.args(line, "--show-only=json-v1"))
	if err != nil {
		return nil, err
	}
	// The test files may print before the list, and a preset may make ctest verbose.
	var listing struct{ Tests []*test }
	start := max(bytes.LastIndex(stdout, []byte("{\n  \"backtraceGraph\"")), 0)
	if err := json.NewDecoder(bytes.NewReader(stdout[start:])).Decode(&listing); err != nil {
		return nil, fmt.Errorf("cannot read the list of tests from %s, which must be ctest 3.20 or later: %w", c.options.Ctest, err)
	}
	return listing.Tests, nil
}

// ask runs a ctest that runs no test, and returns what it printed.
func (c *call) ask(args []string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	outcome := proc.Run(c.Context, proc.Command{
		Args: slices.Concat([]string{c.options.Ctest}, args), Dir: c.Dir, Env: c.PinToPool(c.Env),
		Stdout: &stdout, Stderr: &stderr, Supervised: true,
	})
	switch {
	case outcome.Err != nil:
		return nil, outcome.Err
	case outcome.ExitCode != 0:
		return nil, refusedError{outcome.ExitCode, stderr.Bytes()}
	}
	return stdout.Bytes(), nil
}
