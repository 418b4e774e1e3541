// Package learn_test checks what one run learns from another, with the real lit, pytest and ctest.
package learn_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

const litConfig = "import lit.formats\nconfig.name = 's'\nconfig.suffixes = ['.t']\nconfig.test_format = lit.formats.ShTest(execute_external=True)\n"

// project is a folder of tests. Its GPUs are simulated unless it has a host.
type project struct {
	t    *testing.T
	dir  string
	env  environ.Env
	host *amdhost.Host
}

func newProject(t *testing.T, env environ.Env) *project {
	dir := harness.Dir(t)
	return &project{t: t, dir: dir, env: env.With("GPUSHARD_SIMULATE", "2xgfx942").With("GPUSHARD_REPORT_DIR", filepath.Join(dir, "report"))}
}

func newLitProject(t *testing.T, tests map[string]string) *project {
	p := newProject(t, harness.LitEnv(t).With("GPUSHARD_LIT", harness.Lit(t, 19)))
	p.write(map[string]string{"s/lit.cfg": litConfig})
	for name, text := range tests {
		p.write(map[string]string{"s/" + name + ".t": strings.ReplaceAll(text, "$TOP", p.dir) + "\n"})
	}
	return p
}

func (p *project) write(files map[string]string) { harness.WriteFiles(p.t, p.dir, files) }

func (p *project) remove(name string) {
	if err := os.Remove(filepath.Join(p.dir, name)); err != nil {
		p.t.Fatal(err)
	}
}

func (p *project) run(argv ...string) harness.Result {
	p.t.Helper()
	if p.host != nil {
		return p.host.Run(p.t, p.dir, p.env, argv...)
	}
	return harness.Run(p.t, p.dir, p.env, argv...)
}

func (p *project) report() result.Run {
	p.t.Helper()
	run, err := report.Load(filepath.Join(p.dir, "report"))
	if err != nil {
		p.t.Fatal(err)
	}
	return run
}

func (p *project) test(name string) result.Test {
	p.t.Helper()
	tests := p.report().Tests
	i := slices.IndexFunc(tests, func(test result.Test) bool { return test.Name == name })
	if i < 0 {
		p.t.Fatalf("the report lacks %s", name)
	}
	return tests[i]
}

// wantRan checks the names in the last report.
func (p *project) wantRan(want ...string) {
	p.t.Helper()
	var got []string
	for _, test := range p.report().Tests {
		got = append(got, test.Name)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		p.t.Fatal(diff)
	}
}
