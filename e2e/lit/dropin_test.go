package lit_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/result"
)

var allLits = flag.Bool("all-lits", false, "compare litshim with every lit release on lit's own test inputs, not only with 19")

var changeable = regexp.MustCompile(`(?m) \(\d+ of \d+(, .*)?\)$|^Testing Time: .*`)

// verdicts returns lit's result lines and summary, without what depends on order or time.
func verdicts(stdout string) []string {
	lines := strings.Split(changeable.ReplaceAllString(stdout, ""), "\n")
	slices.Sort(lines)
	return lines
}

func (s *suite) plainLit(args ...string) harness.Result {
	s.Helper()
	argv := append([]string{s.env.Get("GPUSHARD_LIT")}, args...)
	if strings.HasSuffix(argv[0], ".py") {
		argv = append([]string{"/usr/bin/python3"}, argv...)
	}
	return harness.Run(s, s.dir, s.env, argv...)
}

func TestLitsOwnInputsGiveTheSameVerdicts(t *testing.T) {
	// These suites never end, or mean nothing, without the arguments that lit's own tests give them.
	arguments := map[string][]string{
		"shtest-timeout":     {"--timeout=4"},
		"googletest-timeout": {"--timeout=2", "-Dgtest_filter=InfiniteLoopSubTest"},
		"max-time":           {"--max-time=4"},
	}
	forEachLit(t, func(t *testing.T, version int) {
		if version != 19 && !*allLits {
			t.Skip("needs -all-lits")
		}
		if exec.Command("/usr/bin/python3", "-c", "import psutil").Run() != nil {
			harness.Missing(t, "python3-psutil, which plain lit's --timeout needs,")
		}
		// conda-forge's lit comes without its tests, so it is given those of 19.
		inputs := filepath.Join(filepath.Dir(harness.Lit(t, min(version, 19))), "tests", "Inputs")
		entries, err := os.ReadDir(inputs)
		if err != nil || len(entries) < 40 {
			t.Fatalf("found %d suites: %v", len(entries), err)
		}
		for _, entry := range entries {
			if !entry.IsDir() {
				continue
			}
			t.Run(entry.Name(), func(t *testing.T) {
				t.Parallel()
				s := newSuite(t, version, nil)
				args := append([]string{"-j2", "--order=lexical", "--show-unsupported", "Inputs/" + entry.Name()}, arguments[entry.Name()]...)
				freshCopy := func() {
					script := `rm -rf Inputs; cp -R "$0" Inputs`
					harness.Run(t, s.dir, s.env, "sh", "-ec", script, inputs).Want(t, 0)
				}
				freshCopy()
				want := s.plainLit(args...)
				freshCopy()
				got := s.start(args...).wait().Want(t, want.Code)
				s.wantEqual(verdicts(want.Stdout), verdicts(got.Stdout))
			})
		}
	})
}

func TestEveryResultCodeAndReportIsLits(t *testing.T) {
	forEachLit(t, func(t *testing.T, version int) {
		s := newSuite(t, version, map[string]string{
			"pass": "true", "fail": "echo '<boom>'; false", "xfail": "false\nXFAIL: *", "xpass": "true\nXFAIL: *",
			"unsupported": "true\nREQUIRES: absent", "unresolved": "true \\", "excluded": "false",
			"retried": "test -e %top/tried || { touch %top/tried; false; }\nALLOW_RETRIES: 1",
		})
		s.env = s.env.With("LIT_OPTS", "--filter-out=excluded --xunit-xml-output lit.xml")
		xunit := func() string { return regexp.MustCompile(` time="[^"]*"`).ReplaceAllString(s.read("lit.xml"), "") }
		want, wantXML := s.plainLit("-j2", "tests").Want(t, 1), xunit()
		s.take("tried")
		s.take("lit.xml")
		s.wantEqual(verdicts(want.Stdout), verdicts(s.run("-j2").Want(t, 1).Stdout))
		s.wantEqual(wantXML, xunit())
		xpass := result.Failed
		if version != 22 {
			xpass = result.Passed // Debian patches its lit to say so
		}
		s.wantStatuses(statuses{
			"pass": result.Passed, "fail": result.Failed, "xfail": result.Passed, "xpass": xpass,
			"unsupported": result.Skipped, "unresolved": result.Failed, "retried": result.Flaky,
		})
		shards := s.read("report/shard-0.xml") + s.read("report/shard-1.xml")
		if !strings.Contains(shards, "&lt;boom&gt;") {
			t.Errorf("the shard files lack the failure's output:\n%s", shards)
		}
	})
}

func TestCommandsThatRunNoTestNeedNoGPU(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"a": "touch %top/ran"})
	s.env = s.env.With("ROCR_VISIBLE_DEVICES", "")
	s.run("--version").Want(t, 0, "lit 19")
	s.run("--help").Want(t, 0, "--gpu-exec", "--max-failures")
	s.run("--show-tests").Want(t, 0, "s :: a.t")
	s.run("--no-execute").Want(t, 0, "Passed: 1")
	s.run("--no-such-flag").Want(t, 2, "unrecognized arguments")
	s.run("--filter=nothing").Want(t, 2, "filter did not match")
	s.run().Want(t, 125, "ROCR_VISIBLE_DEVICES")
	if s.exists("ran") {
		t.Error("a test ran with no GPU")
	}
}

func TestBadFlagsNameTheFix(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"a": "true"})
	for args, text := range map[string]string{
		"--gpu-job=2 tests":         "unknown flag --gpu-job",
		"tests --gpu-jobs":          "--gpu-jobs needs a value",
		"--gpu-jobs=many tests":     "--gpu-jobs",
		"--gpu-exec":                "needs a command",
		"-v --gpu-exec -- true":     "LIT_OPTS",
		"--gpu-lit=absent tests":    "--gpu-lit",
		"--gpu-plan=absent tests":   "--gpu-plan",
		"--gpu-cache=ftp://x tests": "--gpu-cache",
		"--gpu-print-stub -v":       "LLVM_LIT_ARGS",
		"--gpu-print-stub --gpu-cache=https://me:hunter2@example.com": "netrc",
	} {
		if got := s.start(strings.Fields(args)...).wait().Want(t, 2, text); strings.Contains(got.Stderr, "hunter2") {
			t.Errorf("a password was printed: %s", got.Stderr)
		}
	}
}

func TestTheRealLitIsTheBuildTreesAndNeverLitshim(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"a": "true"})
	litshim := harness.Binary(t, "litshim")
	stub := strings.TrimSpace(s.start("--gpu-print-stub").wait().Want(t, 0).Stdout)
	s.write("wrapper/lit", "#!/bin/sh\nexec litshim \"$@\"\n")
	for link, target := range map[string]string{"link/lit": litshim, "stub/lit": stub, "real/lit": harness.Lit(t, 22)} {
		s.write(link+".keep", "")
		if err := os.Symlink(target, s.path(link)); err != nil {
			t.Fatal(err)
		}
	}
	path := fmt.Sprintf("%[1]s/link:%[1]s/stub:%[1]s/wrapper:%s:/usr/bin", s.dir, filepath.Dir(litshim))
	s.env = s.env.Without("GPUSHARD_LIT").With("PATH", path)
	s.run().Want(t, 2, "no lit found")
	s.run("--gpu-lit", litshim).Want(t, 2, "litshim itself")
	s.env = s.env.With("PATH", path+":"+s.path("real"))
	s.run("--version").Want(t, 0, "lit 22")

	// As in LLVM's generated script, the suite works only with the parameters that it passes.
	// Its -I makes Python ignore PYTHONPATH.
	s.write("bin/llvm-lit", fmt.Sprintf("#!/usr/bin/python3 -I\nimport sys\nsys.path.insert(0, %q)\n"+
		"if __name__ == '__main__':\n    from lit.main import main\n    main({'built': 'yes'})\n", filepath.Dir(harness.Lit(t, 16))))
	s.write("tests/lit.local.cfg", "assert lit_config.params['built'] == 'yes'\n")
	s.run().Want(t, 0)
	s.wantStatuses(statuses{"a": result.Passed})
}

func TestALitThatAsksForNoLeasesFails(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"a": "true"})
	s.write("impostor", "#!/usr/bin/python3\nprint('PASS: s :: a.t (1 of 1)')\n")
	s.run("--gpu-lit", "impostor").Want(t, 125, "without asking for GPU leases")

	source := filepath.Dir(harness.Lit(t, 19))
	for _, edit := range []string{
		`s/\b_execute\b/_renamed/ lit/worker.py`,
		`s/run\.execute()/run._execute(time.time()+99)/ lit/main.py`,
	} {
		script := `rm -rf future; mkdir future; cd future; cp -R "$0/lit" "$0/lit.py" .; sed -i $1`
		harness.Run(t, s.dir, s.env, "sh", "-efc", script, source, edit).Want(t, 0)
		s.run("--gpu-lit", "future/lit.py").Want(t, 125, "without asking for GPU leases")
	}
}
