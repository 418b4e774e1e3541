package session_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/session"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

type fixture struct {
	*testing.T
	dir string
	out *bytes.Buffer
}

func newFixture(t *testing.T) fixture {
	f := fixture{t, t.TempDir(), &bytes.Buffer{}}
	f.write("project/.git/HEAD", "")
	return f
}

func (f fixture) write(name, text string) {
	path := filepath.Join(f.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
		f.Fatal(err)
	}
}

func (f fixture) options(spelling config.Spelling, args ...string) session.Options {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags := session.AddFlags(set, config.RunFlags, spelling).WithSuite()
	_ = set.Parse(args) // a test of refusals gives bad ones
	env := environ.Env{"XDG_CACHE_HOME=" + f.dir + "/cache", "GPUSHARD_SIMULATE=2xgfx942", "GPUSHARD_JOBS_PER_GPU=2", "GPUSHARD_LEASE_DIR=" + f.dir + "/leases"}
	return session.Options{
		Tool: "tool", Command: append([]string{"tool"}, args...), Flags: flags, Dir: filepath.Join(f.dir, "project"),
		Env: env, Console: console.New("tool", f.out, env), Stdout: f.out, OwnSignals: true,
	}
}

func (f fixture) statuses(dir string) map[string]result.Status {
	run, err := report.Load(dir)
	if err != nil {
		f.Fatal(err)
	}
	statuses := map[string]result.Status{}
	for _, test := range run.Tests {
		statuses[test.Name] = test.Status
	}
	return statuses
}

func TestTheReportAgreesWithTheExitCode(t *testing.T) {
	type statuses = map[string]result.Status
	for name, c := range map[string]struct {
		test result.Status
		end  func(*session.Session) (int, error)
		code int
		want statuses
	}{
		"a pass":         {result.Passed, func(*session.Session) (int, error) { return 0, nil }, 0, statuses{"a": result.Passed}},
		"a failed test":  {result.Failed, func(*session.Session) (int, error) { return 1, nil }, 1, statuses{"a": result.Failed}},
		"a late failure": {result.Passed, func(*session.Session) (int, error) { return 7, nil }, 7, statuses{"a": result.Passed, "(tool)": result.Failed}},
		"our own failure": {result.Passed, func(s *session.Session) (int, error) {
			s.Record.Fail(errors.New("lost a test"))
			return 0, nil
		}, 125, statuses{"a": result.Passed, "(tool)": result.Infrastructure}},
		"exit 0 on a signal": {result.Passed, func(s *session.Session) (int, error) {
			s.Stop(runner.SignalError{Signal: syscall.SIGTERM})
			return 0, nil
		}, 143, statuses{"a": result.Passed, "(tool)": result.Infrastructure}},
	} {
		f := newFixture(t)
		code, _ := session.Run(f.options(config.Plain, "--report-dir", f.dir+"/r"), func(s *session.Session) (int, error) {
			s.Record.Add(result.Test{Name: "a", Status: c.test})
			return c.end(s)
		})
		if diff := cmp.Diff(c.want, f.statuses(f.dir+"/r")); diff != "" || code != c.code {
			t.Errorf("%s: exit code %d, %s", name, code, diff)
		}
	}
}

func TestARefusalReportsInTheFolderThatWasMeant(t *testing.T) {
	want := map[string]result.Status{"(tool)": result.Infrastructure}
	f := newFixture(t)
	_, _ = session.Refuse(f.options(config.Lit, "--typo", "--gpu-report-dir", f.dir+"/after"), 2, errors.New("unknown flag"))
	if diff := cmp.Diff(want, f.statuses(f.dir+"/after")); diff != "" {
		t.Error("a folder named after the bad flag:", diff)
	}
	f.write("project/gpushard.toml", "no-such-key = 1\nreport-dir = 'named'\n")
	code, err := session.Run(f.options(config.Plain), nil)
	if diff := cmp.Diff(want, f.statuses(f.dir+"/project/named")); diff != "" || code != 2 || err == nil {
		t.Error("a folder named in the bad file:", code, err, diff)
	}
}

func TestTwoRunsNeverShareAFolder(t *testing.T) {
	f := newFixture(t)
	_, _ = session.Run(f.options(config.Plain), func(first *session.Session) (int, error) {
		_, _ = session.Run(f.options(config.Plain), func(second *session.Session) (int, error) {
			if second.ReportDir != first.ReportDir+"-2" {
				t.Errorf("the default folders are %s and %s", first.ReportDir, second.ReportDir)
			}
			return 0, nil
		})
		code, err := session.Run(f.options(config.Lit, "--gpu-report-dir="+first.ReportDir), nil)
		if left, _ := filepath.Glob(first.ReportDir + "/summary.json"); code != 2 || !strings.Contains(err.Error(), "--gpu-report-dir") || len(left) > 0 {
			t.Errorf("a named folder in use gave %d, %v and left %v", code, err, left)
		}
		return 0, nil
	})
}

func TestSettingsAreFoundFromABuildFolderElsewhere(t *testing.T) {
	f := newFixture(t)
	f.write("project/gpushard.toml", "retries = 3\n")
	f.write("build/CMakeCache.txt", "A:BOOL=ON\nCMAKE_HOME_DIRECTORY:INTERNAL="+f.dir+"/project/llvm\n")
	for dir, args := range map[string][]string{"build/test": nil, "elsewhere": {"ninja", "-C", "../build"}, ".": {"ctest", "--test-dir=build/test"}} {
		options := f.options(config.Plain, args...)
		options.Dir = filepath.Join(f.dir, dir)
		f.out.Reset()
		retries, _ := session.Run(options, func(s *session.Session) (int, error) { return s.Settings.Retries, nil })
		if retries != 3 || !strings.Contains(f.out.String(), "settings: "+f.dir+"/project/gpushard.toml") {
			t.Errorf("from %s: retries %d, and %q", dir, retries, f.out)
		}
	}
}

const rules = `[[test]]
match = "pair"
count = 2

[[test]]
match = "typo"
count = 0

[[test]]
tags = ["cpu"]
count = 0
`

func TestOnlyAWholeSuiteWarnsOfUnusedRules(t *testing.T) {
	for whole, want := range map[bool][]int{true: {0, 1, 1}, false: {0, 0, 0}} {
		f := newFixture(t)
		f.write("project/gpushard.toml", rules)
		_, _ = session.Run(f.options(config.Plain), func(s *session.Session) (int, error) {
			if s.Record.Add(result.Test{Name: "pair", Status: result.Passed}); whole {
				s.Record.RanWholeSuite()
			}
			return 0, nil
		})
		count := func(line string) int { return strings.Count(f.out.String(), "gpushard.toml:"+line+":") }
		if got := []int{count("1"), count("5"), count("9")}; !cmp.Equal(got, want) {
			t.Errorf("whole suite %t: %s", whole, f.out)
		}
	}
}

func TestARuleThatCannotApplyGetsOneWarning(t *testing.T) {
	for rule, want := range map[string]string{
		"exclusive = true":                    "",
		"exclusive = false\njobs-per-gpu = 2": "sets jobs-per-gpu, which cannot apply: it is timed",
		"exclusive = false":                   "sets exclusive=false, which cannot apply: it is timed",
		"tags = ['big']\ncount = 2":           "selected nothing by its tags",
	} {
		f := newFixture(t)
		f.write("project/gpushard.toml", "[[test]]\nmatch = 'pair'\n"+rule)
		_, _ = session.Run(f.options(config.Plain), func(s *session.Session) (int, error) {
			s.CannotApply("it is timed", "jobs-per-gpu", "exclusive=false")
			s.Record.Add(result.Test{Name: "pair", Status: result.Passed})
			s.Record.RanWholeSuite()
			return 0, nil
		})
		if said := f.out.String(); !strings.Contains(said, want) || strings.Count(said, "warning") != min(len(want), 1) {
			t.Errorf("%s: %s", rule, said)
		}
	}
}

func TestADryRunListsWhatEachTestGetsAndWhy(t *testing.T) {
	f := newFixture(t)
	f.write("project/gpushard.toml", rules)
	options := f.options(config.Plain, "--dry-run", "--report-dir", f.dir+"/r")
	options.Quiet = true
	marker := []config.Declaration{{Source: "marker gpu_4", Set: map[string]string{"count": "4"}}}
	_, err := session.Run(options, func(s *session.Session) (int, error) {
		err := s.OpenPool()
		for _, test := range []config.Subject{{Name: "plain"}, {Name: "pair", Declared: marker}, {Name: "parse", Tags: []string{"cpu"}}} {
			needs, why, _ := s.Needs(test)
			s.List(test.Name, needs, why)
		}
		return 0, err
	})
	want := `TEST   GETS          WHY
plain  1/2 of a GPU  default
pair   2 whole GPUs  marker gpu_4, then rule at gpushard.toml:1
parse  no GPU        rule at gpushard.toml:9
`
	if _, missing := os.Stat(f.dir + "/r"); err != nil || missing == nil || f.out.String() != want {
		t.Errorf("%v, %v:\n%s", err, missing, f.out)
	}
}

func TestOurFlagsComeFirstAndASharedOneIsTheTools(t *testing.T) {
	flags := newFixture(t).options(config.Plain).Flags
	for line, want := range map[string]string{
		"--gpus 0 --exclusive -x --count 2": "--gpus 0 --exclusive | -x --count 2",
		"--gpus=0 --timeout 5 tests":        "--gpus=0 | --timeout 5 tests",
		"--timeout 5 --gpus 0 -- tests":     "--timeout 5 --gpus 0 | tests",
		"--timeout 5 -x -- tests":           " | --timeout 5 -x -- tests",
		"gpus 0":                            " | gpus 0",
	} {
		ours, tools := flags.Split(strings.Fields(line), func(name string) bool { return name == "timeout" })
		if got := strings.Join(ours, " ") + " | " + strings.Join(tools, " "); got != want {
			t.Errorf("%s: got %s", line, got)
		}
	}
}
