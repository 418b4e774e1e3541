package pytest_test

import (
	"regexp"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/result"
)

func TestEveryKindOfItemEndsAsInAPlainRun(t *testing.T) {
	forEachPytest(t, harness.PytestVersions, func(t *testing.T, version int) {
		p := newProject(t, version, nil)
		p.copyIn("kinds")
		_, ours := p.wantAsPlain("--doctest-modules", "-o", "junit_family=xunit1")
		ours.Want(t, 1, "printed before failing", "At index 1 diff: 2 != 3", "DeprecationWarning: going away")
		tests := p.tests()
		for name, want := range map[string]result.Status{
			"test_passes": result.Passed, "test_fails": result.Failed, "test_bad_teardown": result.Failed, "test_marked_skip": result.Skipped,
			"test_skips_itself": result.Skipped, "test_xfails": result.Skipped, "Case::test_subtests": result.Failed,
		} {
			p.same(name, want, tests[name].Status)
		}
	})
}

func TestPluginsBehaveAsInAPlainRun(t *testing.T) {
	coverage := regexp.MustCompile(`kernels.py +6 +1 +83%`)
	forEachPytest(t, []int{7, 9}, func(t *testing.T, version int) {
		p := newProject(t, version, nil)
		p.copyIn("plugins")
		plain, ours := p.wantAsPlain("--cov=kernels")
		distributed := p.run("-n2", "--cov=kernels", "-k", "test_kernel").Want(t, 0, "2 passed")
		for _, run := range []harness.Result{plain, ours, distributed} {
			if !coverage.MatchString(run.Stdout) {
				t.Errorf("wrong coverage:\n%s%s", run.Stdout, run.Stderr)
			}
		}
	})
}

func TestShippedSuitesHaveThePlainVerdicts(t *testing.T) {
	forEachPytest(t, []int{7, 9}, func(t *testing.T, version int) {
		p := newProject(t, version, nil)
		packages := map[int][]string{7: {"toolz", "simplejson.tests"}, 9: {"toolz"}}[version]
		p.wantAsPlain(append([]string{"--pyargs"}, packages...)...)
		if cases := len(p.verdicts("ours.xml")); cases < 150 {
			t.Errorf("only %d cases ran", cases)
		}
	})
}

func TestExitFirstAndLastFailed(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
@pytest.fixture(scope="session", autouse=True)
def server():
    yield
    note("stopped")
def test_1(): note(1); print("not captured")
def test_2(): note(2); assert exists("fixed")
def test_3(): note(3)
`})
	p.run("-n", "1", "-xs").Want(t, 1, "not captured", "1 failed, 1 passed", "stopping after 1 failures")
	p.same("ran", []string{"1", "2", "stopped"}, p.notes())
	p.wantStatuses(map[string]result.Status{"test_1": result.Passed, "test_2": result.Failed, "test_3": result.NotRun})
	p.write("fixed", "")
	p.run("--lf").Want(t, 0, "1 passed")
	p.same("ran again", []string{"2", "stopped"}, p.notes())
}

func TestExitCodesArePytests(t *testing.T) {
	p := newProject(t, 8, map[string]string{
		"test_broken.py": "import no_such_module",
		"test_exit.py":   "def test_1(): pytest.exit('enough', returncode=7)\ndef test_2(): pass",
	})
	p.run().Want(t, 2, "1 error during collection")
	p.wantStatuses(map[string]result.Status{"test_broken.py (collection)": result.Failed, "test_1": result.NotRun, "test_2": result.NotRun})
	p.run("-n1", "test_exit.py").Want(t, 7, "enough")
	p.run("test_exit.py", "-k", "nothing").Want(t, 5)
	p.run("--no-such-flag").Want(t, 4, "unrecognized arguments")
	p.wantStatuses(map[string]result.Status{"(pytest)": result.Failed})
}

func TestAFlagThatBothHaveIsPytests(t *testing.T) {
	p := newProject(t, 8, map[string]string{
		"conftest.py": "def pytest_addoption(parser): parser.addoption('--count')",
		"test_a.py":   "def test_a(request): note(request.config.getoption('count'), len(gpus()))",
	})
	p.run("--count", "2").Want(t, 0)
	p.run("--count", "2", "--").Want(t, 0)
	p.same("pytest's count, and GPUs", []string{"2 1", "None 2"}, p.notes())
}

func TestListingNeedsNoGPU(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": "def test_a(): note('ran')"})
	p.env = p.env.With("ROCR_VISIBLE_DEVICES", "").With("CUDA_VISIBLE_DEVICES", "").Without("GPUSHARD_SIMULATE")
	p.run("--collect-only", "-q").Want(t, 0, "test_a.py::test_a")
	if run := p.run().Want(t, result.ExitOwnFailure, "GPU"); strings.Contains(run.Stdout, "passed") {
		t.Errorf("an item ran with no GPU:\n%s", run.Stdout)
	}
}

func TestAPytestInsideAnItemSharesItsLease(t *testing.T) {
	p := newProject(t, 8, map[string]string{
		"inner.py": "def test_inner(): note(os.environ['GPUSHARD_LEASE'])",
		"test_a.py": `import subprocess
def test_outer():
    note(os.environ["GPUSHARD_LEASE"])
    subprocess.run([sys.executable, "-m", "pytest", "inner.py"], check=True)
`,
	})
	p.run("--python", "python3").Want(t, 0)
	leases := p.notes()
	p.same("the inner lease", leases[0], leases[1])
	p.wantStatuses(map[string]result.Status{"test_outer": result.Passed})
}
