// Package exec_test runs scripts and builds under gpushard exec, with the real runners and simulated GPUs.
package exec_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// leased is shell text that fails without a lease.
const leased = `printenv GPUSHARD_LEASE`

// project is a folder of files, with pytest 8, ctest, ninja and make on PATH.
type project struct {
	*testing.T
	dir string
	env environ.Env
}

func newProject(t *testing.T, gpus int, files map[string]string) *project {
	t.Parallel()
	p := &project{T: t, dir: harness.Dir(t)}
	p.env = harness.PytestEnv(t, 8).Without("MAKEFLAGS").With("GPUSHARD_SIMULATE", fmt.Sprint(gpus, "xgfx942"))
	harness.WriteFiles(t, p.dir, files)
	return p
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) plain(script string) harness.Result {
	return harness.Run(p, p.dir, p.env, "bash", "-c", script)
}

// exec runs shell text under gpushard exec.
func (p *project) exec(script string, flags ...string) harness.Result {
	return harness.Run(p, p.dir, p.env, append(append([]string{"gpushard", "exec", "--report-dir=report"}, flags...), "--", "bash", "-c", script)...)
}

func (p *project) report() result.Run {
	p.Helper()
	run, err := report.Load(p.path("report"))
	if err != nil {
		p.Fatal(err)
	}
	return run
}

// wantParts compares the report's commands, each written as its tool and then NAME=STATUS for each of its tests.
func (p *project) wantParts(want ...string) {
	p.Helper()
	var got []string
	run := p.report()
	for _, command := range run.Commands {
		words := []string{command.Tool}
		if command.Missed != "" {
			words = append(words, "missed")
		}
		for _, test := range run.Tests {
			if test.Command == command.Number {
				words = append(words, test.Name+"="+string(test.Status))
			}
		}
		got = append(got, strings.Join(words, " "))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		p.Fatalf("the report's parts differ (-want +got):\n%s", diff)
	}
}

// shards returns the text of the report's JUnit files.
func (p *project) shards() (xml string) {
	files, _ := filepath.Glob(p.path("report/shard-*.xml"))
	for _, file := range files {
		xml += harness.ReadFile(p, file)
	}
	return xml
}

// everyRunner returns one test for each of lit, pytest and ctest. Each runs shell text.
func everyRunner(t *testing.T, shell string) map[string]string {
	return map[string]string{
		"test.sh":                    "#!/bin/sh\n" + shell + "\n",
		"lit":                        "#!/bin/sh\nexec python3 " + harness.Lit(t, 19) + " \"$@\"\n",
		"suite/lit.cfg":              "import lit.formats\nconfig.name, config.suffixes, config.test_format = 's', ['.t'], lit.formats.ShTest()\n",
		"suite/a.t":                  "RUN: cd %S/.. && ./test.sh\n",
		"test_a.py":                  "import subprocess\ndef test_a():\n    subprocess.run('./test.sh', check=True)\n",
		"listed/CTestTestfile.cmake": `add_test(c sh -c "cd .. && ./test.sh")` + "\n",
	}
}
