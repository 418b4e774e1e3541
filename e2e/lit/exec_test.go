package lit_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/result"
)

func TestNinjaRunsTheExampleBothWays(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, nil)
	if _, err := os.Stat("/usr/lib/llvm-19/lib/cmake/llvm/AddLLVM.cmake"); err != nil {
		harness.Missing(t, "llvm-19-dev")
	}
	if err := os.CopyFS(s.dir, os.DirFS(filepath.Join(harness.Root(t), "examples", "lit"))); err != nil {
		t.Fatal(err)
	}
	lit, ninja := harness.Lit(t, 19), harness.Tool(t, "ninja")
	s.env = s.env.Without("GPUSHARD_LIT", "GPUSHARD_SIMULATE")
	configure := func(externalLit string) {
		harness.Run(t, s.dir, s.env, harness.Tool(t, "cmake"), "-GNinja", "-Bbuild", "-DPython3_EXECUTABLE=/usr/bin/python3", "-DLLVM_EXTERNAL_LIT:STRING="+externalLit).Want(t, 0)
	}
	check := []string{ninja, "-C", "build", "check-example"}
	underLitshim := append([]string{"litshim", "--gpu-simulate=4xgfx942", "--gpu-exec", "--"}, check...)
	wantLeased := func(argv []string) {
		t.Helper()
		if err := os.RemoveAll(s.path("report")); err != nil {
			t.Fatal(err)
		}
		harness.Run(t, s.dir, s.env, argv...).Want(t, 0, "Passed: 6")
		s.wantEqual(6, len(s.report().Tests))
	}

	configure(lit)
	harness.Run(t, s.dir, s.env, check...).Want(t, 1, "Failed: 5")
	wantLeased(underLitshim)

	stub := strings.TrimSpace(s.start("--gpu-simulate=4xgfx942", "--gpu-lit", lit, "--gpu-print-stub").wait().Want(t, 0).Stdout)
	configure(stub)
	wantLeased(check)
	wantLeased(underLitshim)

	// A plain set() hides the cached stub, as rocMLIR's does.
	s.write("CMakeLists.txt", strings.Replace(s.read("CMakeLists.txt"), "add_lit_testsuite", "set(LLVM_EXTERNAL_LIT "+lit+")\nadd_lit_testsuite", 1))
	configure(stub)
	harness.Run(t, s.dir, s.env, check...).Want(t, 1, "Failed: 5")
	wantLeased(underLitshim)
}

func TestOneReportCoversEveryLit(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"a": "touch %top/a; %await b", "b": "touch %top/b; %await a", "c": "false"})
	script := `python3 $0 tests/a.t & $1 tests/b.t; wait; $1 tests/a.t; $1 tests/c.t; exit 7`
	s.start("--gpu-exec", "--", "sh", "-c", script, harness.Lit(t, 14), harness.Lit(t, 22)).wait().Want(t, 7)
	s.wantStatuses(statuses{"a": result.Passed, "a.t (2)": result.Passed, "b": result.Passed, "c": result.Failed})
}

func TestExecFailsIfNoLitRan(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, nil)
	s.start("--gpu-exec", "--", "true").wait().Want(t, 125, "no lit ran")
	s.start("--gpu-exec", "--", "python3", harness.Lit(t, 19), "--version").wait().Want(t, 125, "no lit ran")
	s.start("--gpu-exec", "--", "sh", "-c", "exit 3").wait().Want(t, 3)
	s.start("--gpu-exec", "--", "no-such-program").wait().Want(t, 127, "no-such-program")
}

func TestOtherPythonsAndInnerLitsAreLeftAlone(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{
		"outer":   `python3 "$GPUSHARD_LIT" %top/inner | grep "PASS: inner"`,
		"lit.cfg": `import sitecustomize; assert sitecustomize.mine; config.environment["PYTHONPATH"] = os.environ["PYTHONPATH"]`,
	})
	s.write("inner/lit.cfg", litConfig+"config.name = 'inner'\n")
	s.write("inner/a.t", `RUN: test -z "$GPUSHARD_LEASED_GPUS"`+"\n")
	s.write("site/sitecustomize.py", "mine = True\n")
	s.write("other.py", "import os, sys, sitecustomize\nprint(sitecustomize.mine, sys.path, sorted(sys.modules), os.environ.get('ROCR_VISIBLE_DEVICES'))\n")
	s.env = s.env.With("PYTHONPATH", s.path("site"))
	want := harness.Run(t, s.dir, s.env, "/usr/bin/python3", "other.py").Want(t, 0, "True").Stdout
	s.start("--gpu-exec", "--", "sh", "-c", `python3 other.py > other.out && python3 "$GPUSHARD_LIT" -v tests`).wait().Want(t, 0)
	s.wantEqual(want, s.read("other.out"))
	s.wantStatuses(statuses{"outer": result.Passed})
}

func TestRerunReachesALitThatAFailureCutOff(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"good": "true", "mended": "test -e %top/fixed", "unreached": "false"})
	command := []string{"--gpu-exec", "--", "sh", "-ec", `python3 $0 tests/good.t tests/mended.t; python3 $0 tests/unreached.t`, harness.Lit(t, 19)}
	s.start(command...).wait().Want(t, 1)
	s.write("fixed", "")
	s.start(append([]string{"--gpu-rerun-failed"}, command...)...).wait().Want(t, 1)
	s.wantStatuses(statuses{"mended": result.Passed, "unreached": result.Failed})
}

func TestALitThatIsRefusedFailsTheRunThatIgnoresIt(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"a": "true"})
	s.start("--gpu-count=99", "--gpu-exec", "--", "sh", "-c", `python3 $0 tests; true`, harness.Lit(t, 19)).wait().Want(t, 125)
}
