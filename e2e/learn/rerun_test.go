package learn_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"gpushard/e2e/harness"
)

func TestLitRerunsUntilNothingFails(t *testing.T) {
	for _, version := range []int{14, 22} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			t.Parallel()
			p := newLitProject(t, map[string]string{"a": "RUN: test -e $TOP/a", "b": "RUN: test -e $TOP/b", "c": "RUN: true"})
			p.env = p.env.With("GPUSHARD_LIT", harness.Lit(t, version))
			p.run("litshim", "s").Want(t, 1, "to rerun what failed: litshim --gpu-rerun-failed s")
			p.write(map[string]string{"a": ""})
			p.run("litshim", "--gpu-rerun-failed", "s").Want(t, 1, "Excluded")
			p.wantRan("s :: a.t", "s :: b.t")
			p.write(map[string]string{"b": ""})
			p.run("litshim", "--gpu-rerun-failed", "s").Want(t, 0)
			p.run("litshim", "--gpu-rerun-failed", "s").Want(t, 0, "nothing failed in the last report")
			p.wantRan("s :: b.t")
		})
	}
}

func TestRerunNeverPassesForWantOfTests(t *testing.T) {
	t.Parallel()
	p := newLitProject(t, map[string]string{"bad": "RUN: false", "good": "RUN: true"})
	p.run("litshim", "--gpu-rerun-failed", "s").Want(t, 2, "--gpu-rerun-failed needs the last report")
	// That refusal's report names no test, so none of them has run.
	p.run("litshim", "--gpu-rerun-failed", "s").Want(t, 1)
	p.wantRan("s :: bad.t", "s :: good.t")
	p.run("litshim", "--gpu-rerun-failed", "s", "--filter", "good").Want(t, 125, "selects none of the tests that failed, such as s :: bad.t")
}

func TestPytestRerunsFailuresAndWhatFailedToCollect(t *testing.T) {
	t.Parallel()
	p := newProject(t, harness.PytestEnv(t, 8))
	p.write(map[string]string{"test_a.py": "def test_good(): pass\ndef test_bad(): assert 0\n", "test_b.py": "import missing\n"})
	p.run("gpushard", "pytest", "--continue-on-collection-errors").Want(t, 1)
	p.write(map[string]string{"test_a.py": "def test_good(): pass\ndef test_bad(): pass\n", "test_b.py": "def test_new(): pass\n"})
	p.run("gpushard", "pytest", "--rerun-failed").Want(t, 0, "2 passed, 1 deselected")
	p.wantRan("test_a.py::test_bad", "test_b.py::test_new")
}

func TestCtestRerunsFailuresWithTheirFixtures(t *testing.T) {
	t.Parallel()
	p := newProject(t, harness.Env(t))
	p.env = p.env.With("PATH", filepath.Dir(harness.Ctest(t, "3.25"))+":"+p.env.Get("PATH"))
	p.write(map[string]string{"CTestTestfile.cmake": `add_test(start true)
add_test(good true)
add_test(bad test -e mended)
set_tests_properties(start PROPERTIES FIXTURES_SETUP server)
set_tests_properties(bad PROPERTIES FIXTURES_REQUIRED server)
`})
	p.run("gpushard", "ctest").Want(t, 8)
	p.write(map[string]string{"mended": ""})
	p.run("gpushard", "ctest", "--rerun-failed", "--").Want(t, 0, "out of 2")
	p.wantRan("bad", "start")
}
