package bazel

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/atomicfile"
	"gpushard/internal/config"
)

const (
	scrubbingOption = "experimental_remote_scrubbing_config"
	// RulesFlag is the wrapper's flag that holds a digest of the rules. It makes Bazel look every
	// test up again when they change, and is scrubbed from the key that it looks them up by.
	RulesFlag = "rules-digest"
)

// saltsKeys reports whether each test's cache key can hold its own needs. All tests share the
// wrapper's inputs, so a declared file of rules would put every test's needs in every key. From 7.1
// on, Bazel can add a salt chosen by label instead, but it will not run such an action remotely.
// Before 9, salts also crash Bazel at an action with no label, which the combined coverage report is.
func (c *Command) saltsKeys() bool {
	coverage := c.Line.Command == "coverage" || c.Options.Bool("collect_code_coverage", false)
	return c.Version.AtLeast(7, 1) && c.testsSeeThisHost() && (!coverage || c.Version.AtLeast(9))
}

// saltFlag writes the scrubbing rules that give each test its own part of the rules as a salt.
func (c *Command) saltFlag(tests []plannedTest) (string, error) {
	labels, devices := map[string][]string{}, c.handoff.Local.Pool.Devices
	for _, test := range tests {
		needs, poolSize := test.needs, 0
		if needs.Count == config.CountAll {
			poolSize = len(devices)
		}
		needs.JobsPerGPU, needs.Wait = 0, 0
		if len(devices) > 0 && strings.EqualFold(needs.Arch, devices[0].Arch) {
			needs.Arch = "" // the hardware class says it, however it was asked for
		}
		workarounds := workaroundsFor(c.handoff.Settings(), test.label, test.tags)
		for i := range workarounds {
			workarounds[i].Selector = config.Selector{}
		}
		salt := digestOf(needs, poolSize, workarounds)
		labels[salt] = append(labels[salt], `\Q`+strings.TrimPrefix(test.label, "@")+`\E`)
	}

	// The last rule that matches wins, so the user's own go first.
	var text []byte
	if path := c.Options.Value(scrubbingOption); path != "" {
		if !filepath.IsAbs(path) {
			path = filepath.Join(c.Workspace, path)
		}
		var err error
		if text, err = os.ReadFile(path); err != nil {
			return "", fmt.Errorf("--%s: %w", scrubbingOption, err)
		}
	}
	addRule := func(label, salt string) {
		text = fmt.Appendf(text, "\nrules { matcher { mnemonic: \"TestRunner\" label: %q } transform { arg_replacements { source: %q } salt: %q } }\n",
			label, "--"+RulesFlag+"=[0-9a-f]+", salt)
	}
	addRule(".*", digestOf(c.handoff.Rules)) // for a test that the query missed
	for _, salt := range slices.Sorted(maps.Keys(labels)) {
		addRule("@*(?:"+strings.Join(labels[salt], "|")+")", salt)
	}
	path := filepath.Join(c.state.dir, "salts.textproto")
	return "--" + scrubbingOption + "=" + path, atomicfile.WriteFile(path, text, 0o644)
}

func digestOf(values ...any) string {
	data, _ := json.Marshal(values) // settings always encode
	return fmt.Sprintf("%x", sha256.Sum256(data))
}
