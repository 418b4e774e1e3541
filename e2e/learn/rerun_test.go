package learn_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/engine/session"
	"gpushard/internal/report"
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

func TestARerunOfSomeFailuresKeepsTheOthers(t *testing.T) {
	t.Parallel()
	p := newLitProject(t, map[string]string{"a": "RUN: test -e $TOP/a", "b": "RUN: false", "c": "RUN: true"})
	p.run("litshim", "s").Want(t, 1)
	p.run("litshim", "--gpu-rerun-failed", "s/a.t").Want(t, 1)
	p.write(map[string]string{"a": ""})
	p.run("litshim", "--gpu-rerun-failed", "s/a.t").Want(t, 0, "left out 1 test")
	p.run("litshim", "--gpu-rerun-failed", "s").Want(t, 1)
	p.wantRan("s :: b.t")
}

func TestAnotherCommandsPassDoesNotAnswerARerun(t *testing.T) {
	t.Parallel()
	p := newLitProject(t, map[string]string{"bad": "RUN: false", "good": "RUN: true"})
	p.run("litshim", "--num-shards=2", "--run-shard=1", "s").Want(t, 1)
	rerun := p.report().Rerun
	p.run("litshim", "--num-shards=2", "--run-shard=2", "s").Want(t, 0)
	p.run(rerun...).Want(t, 1, "is of another command")
	p.wantRan("s :: bad.t")
}

func TestTheCommandToRerunNamesAFolderThatIsNotTheUsualOne(t *testing.T) {
	t.Parallel()
	p := newProject(t, harness.PytestEnv(t, 8))
	p.env = p.env.Without("GPUSHARD_REPORT_DIR")
	usual, err := report.DefaultDir(p.env, p.dir, "pytest")
	if err != nil {
		t.Fatal(err)
	}
	unlock, err := session.LockFolder(usual)
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	p.write(map[string]string{"test_a.py": "def test_good(): pass\ndef test_bad(): assert 0\n"})
	p.run("gpushard", "pytest").Want(t, 1)
	last, err := report.Load(usual + "-2")
	if err != nil {
		t.Fatal(err)
	}
	p.run(last.Rerun...).Want(t, 1, "1 failed, 1 deselected")
}

func TestAPrintedRerunWithAHiddenValueRunsOnlyOnceThatIsGiven(t *testing.T) {
	t.Parallel()
	p := newProject(t, harness.PytestEnv(t, 9))
	p.write(map[string]string{
		"pytest.ini": "[pytest]\nmarkers =\n  a\n  b\n",
		"test_a.py":  "import pytest\n@pytest.mark.a\ndef test_a(): assert 0\n@pytest.mark.b(key=3)\ndef test_b(): assert 0\n",
	})
	first := p.run("gpushard", "pytest", "-m", "a or b(key=3)").Want(t, 1, "2 failed")
	_, line, _ := strings.Cut(first.Stderr, "to rerun what failed: ")
	script := "gpushard() { \"$0\" \"$@\"; }\n" + line
	if refused := p.run("bash", "-c", script, harness.Binary(t, "gpushard")); refused.Code == 0 || !strings.Contains(refused.Stderr, "REDACTED_1: ") {
		t.Errorf("the shell did not refuse %s: %+v", line, refused)
	}
	p.run("bash", "-c", "REDACTED_1='3)'\n"+script, harness.Binary(t, "gpushard")).Want(t, 1, "2 failed")
}

func TestAPytestInOneProcessCanBeRerun(t *testing.T) {
	t.Parallel()
	for first, code := range map[string]int{"--stepwise": 2, "-q": 1} {
		p := newProject(t, harness.PytestEnv(t, 8))
		p.write(map[string]string{"test_a.py": "import os\ndef test_a(): assert os.path.exists('mended')\n"})
		p.run("gpushard", "pytest", first).Want(t, code)
		p.write(map[string]string{"mended": ""})
		p.run("gpushard", "pytest", "--rerun-failed", "--stepwise").Want(t, 0, "1 passed")
	}
}

func TestPytestRerunsTheItemThatEndedTheRun(t *testing.T) {
	t.Parallel()
	p := newProject(t, harness.PytestEnv(t, 8))
	p.write(map[string]string{"test_a.py": "import os, pytest\ndef test_a(): assert os.path.exists('mended')\ndef test_b(): pytest.exit('no driver', 3)\n"})
	p.run("gpushard", "pytest", "--no-learn", "-n1").Want(t, 3, "1 failed in")
	p.write(map[string]string{"mended": ""})
	p.run("gpushard", "pytest", "--no-learn", "--rerun-failed", "-n1").Want(t, 3, "no driver")
}

// pytest 7 blames the whole session for a folder's conftest.
func TestPytestRerunsAFolderWhoseConftestFailed(t *testing.T) {
	t.Parallel()
	p := newProject(t, harness.PytestEnv(t, 7))
	p.write(map[string]string{"test_a.py": "def test_a(): pass\n", "sub/conftest.py": "import missing\n", "sub/test_b.py": "def test_b(): assert 0\n"})
	p.run("gpushard", "pytest").Want(t, 2)
	p.write(map[string]string{"sub/conftest.py": ""})
	p.run("gpushard", "pytest", "--rerun-failed").Want(t, 1, "1 failed, 1 passed")
}

func TestAnErrorInCollectingIsNoFaultOfTheShards(t *testing.T) {
	t.Parallel()
	p := newProject(t, harness.PytestEnv(t, 8))
	p.write(map[string]string{"test_a.py": "def test_1(): pass\ndef test_2(): pass\n", "test_b.py": "import missing\n"})
	for _, shard := range []string{"1", "2"} {
		p.run("gpushard", "pytest", "--num-shards=2", "--run-shard", shard, "--report-dir", shard, "--continue-on-collection-errors").Want(t, 1)
	}
	p.run("gpushard", "report", "--merge", "--report-dir=report", "1", "2").Want(t, 1, "test_b.py (collection)")
	if problems := p.report().MergeProblems(); len(problems) > 0 {
		t.Error(problems)
	}
}
