package pytest_test

import (
	"encoding/json"
	"strings"
	"testing"

	"gpushard/e2e/amdhost"
	"gpushard/internal/result"
)

func TestNarrowingLosesNoItem(t *testing.T) {
	p := newProject(t, 9, map[string]string{
		"test_a.py": `
@pytest.mark.skipif(len(gpus()) < 2, reason="unsupported")
def test_skipif(): note("skipif"); assert 0
def test_skip():
    if len(gpus()) < 2: note("narrow"); pytest.skip("some other day")
    note("skip")
def test_xfail():
    if len(gpus()) < 2: pytest.xfail("flaky here")
def test_subtest(subtests):
    with subtests.test():
        if len(gpus()) < 2: pytest.skip("no")
        note("subtest")
@pytest.mark.parametrize("gpu", range(len(gpus())))
def test_each(gpu): note("each", gpu)
@pytest.mark.skipif(len(gpus()) > 1, reason="one GPU only")
def test_single(): note("single")
`,
		"test_module.py": "if len(gpus()) < 2: pytest.skip('no', allow_module_level=True)\ndef test_module(): note('module')",
		"test_import.py": "second = gpus()[1]\ndef test_import(): note('import')",
	})
	p.wantAsPlain()
	want := []string{"each 0", "each 1", "import", "module", "skip", "skipif", "subtest"}
	p.same("ran, plainly and with gpushard", sorted(append(append([]string{"narrow"}, want...), want...)), sorted(p.notes()))

	p.run().Want(t, 1)
	p.same("ran once the need is remembered", want, sorted(p.notes()))
}

func TestASkipOnASharedGPUIsRunAlone(t *testing.T) {
	t.Parallel()
	for reason, processes := range map[string]int{"out of memory": 2, "cannot today": 1} {
		t.Run(reason, func(t *testing.T) {
			p := newProject(t, 8, map[string]string{"test_a.py": `import subprocess
def test_large():
    note(os.getpid())
    outside = {name: value for name, value in os.environ.items() if name != "GPUSHARD_LEASE"}
    if subprocess.run(["gpushard", "run", "--wait=0", "--", "true"], env=outside).returncode == 0: pytest.skip(os.environ["REASON"])
    assert 0
`})
			p.env = p.env.With("GPUSHARD_SIMULATE", "1xgfx942").With("GPUSHARD_JOBS_PER_GPU", "4").With("REASON", reason)
			p.run().Want(t, 1, "1 failed")
			pids := p.notes()
			p.same("tries and processes", []int{2, processes}, []int{len(pids), distinct(pids)})
		})
	}
}

func TestIDsThatDifferInEachProcess(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
@pytest.mark.parametrize("pid", [os.getpid()])
def test_same_place(pid): pass
globals()[f"test_{os.getpid()}"] = lambda: None
`})
	p.run().Want(t, 1, "1 failed, 1 passed", "did not collect this item")
}

const marked = `
def got(name): note(name, len(gpus()), os.environ.get("FIX", "-"))
def test_plain(): got("plain")
@pytest.mark.multiaccelerator
def test_jax(): got("jax")
@pytest.mark.gpu_8
def test_flashinfer(): got("flashinfer")
@pytest.mark.distributed(num_gpus=2)
def test_vllm(): got("vllm")
@pytest.mark.serial
def test_torch(): got("torch")
@pytest.mark.profiled_vram_gib(100)
def test_dynamo(): got("dynamo")
@pytest.mark.gpushard(count=0)
def test_own(): got("own")
@pytest.mark.collective
def test_tagged(): got("tagged")
@pytest.mark.parametrize("size", ["ab", "a"])
def test_size(size): got(size)
`

const rules = `
[[test]]
tags = ["collective"]
count = 2

[[test]]
match = "test_a.py::test_size[ab]"
count = 3

[[workaround]]
name = "by-case"
match = "test_a.py"
cases = ["test_size[a]"]
env = { FIX = "case" }
reason = "broken"
expires = 2999-01-01

[[workaround]]
name = "by-marker"
tags = ["serial"]
env = { FIX = "marker" }
reason = "broken"
expires = 2999-01-01
`

func TestMarkersRulesAndWorkarounds(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": marked, "gpushard.toml": rules})
	p.env = p.env.With("GPUSHARD_SIMULATE", "3xgfx942").With("GPUSHARD_JOBS_PER_GPU", "4")
	var listed struct{ Tests []struct{ Name, Gets string } }
	if err := json.Unmarshal([]byte(p.run("--dry-run", "--json", "--").Want(t, 0, "marker gpu_8", "gpushard.toml:6").Stdout), &listed); err != nil {
		t.Fatal(err)
	}
	gets := map[string]string{}
	for _, test := range listed.Tests {
		gets[strings.TrimPrefix(test.Name, "test_a.py::test_")] = test.Gets
	}
	p.same("dry run", map[string]string{
		"plain": "1/4 of a GPU", "jax": "3 whole GPUs", "flashinfer": "3 whole GPUs", "vllm": "2 whole GPUs", "torch": "a whole GPU",
		"dynamo": "1/4 of a GPU with 100 GiB of memory", "own": "no GPU", "tagged": "2 whole GPUs", "size[ab]": "3 whole GPUs", "size[a]": "1/4 of a GPU",
	}, gets)

	p.run().Want(t, 0, "10 passed")
	p.same("GPUs and workarounds", []string{
		"a 1 case", "ab 3 -", "dynamo 1 -", "flashinfer 3 -", "jax 3 -", "own 0 -", "plain 1 -", "tagged 2 -", "torch 1 marker", "vllm 2 -",
	}, sorted(p.notes()))
}

func TestImpossibleNeedsAreErrors(t *testing.T) {
	p := newProject(t, 8, map[string]string{
		"test_a.py": "@pytest.mark.gpushard(count=4)\ndef test_four(): pass\ndef test_one(): pass",
		"test_b.py": "@pytest.mark.gpushard(memory='lots')\ndef test_typo(): pass",
	})
	p.run("--strict-markers", "test_a.py").Want(t, 1, "needs 4 GPUs, but the pool has 2", "1 failed, 1 passed")
	p.run("test_b.py").Want(t, result.ExitOwnFailure, "test_b.py::test_typo: marker gpushard", `"lots" is not a size`)
}

// The conftest pins itself as JAX's does, and the real HIP runtime says what each item sees.
func TestHIPSeesTheLeaseInEachItem(t *testing.T) {
	p := newProject(t, 9, map[string]string{
		"conftest.py": `
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["ROCR_VISIBLE_DEVICES"] = os.environ["HIP_VISIBLE_DEVICES"] = "0"
    os.putenv("ROCR_VISIBLE_DEVICES", "1")
@pytest.fixture(autouse=True)
def bare_environment():
    import unittest.mock
    kept = {name: value for name, value in os.environ.items() if not name.endswith("_VISIBLE_DEVICES")}
    with unittest.mock.patch.dict(os.environ, kept, clear=True): yield
`,
		"test_a.py": `import subprocess
@pytest.mark.parametrize("i", range(4))
def test_hip(i):
    note(f"test_hip[{i}]", subprocess.check_output([os.environ["VISIBLE"]], text=True).strip())
    os.environ["ROCR_VISIBLE_DEVICES"] = "2"
`,
	})
	env := p.env.Without("GPUSHARD_SIMULATE").With("VISIBLE", amdhost.Visible(t))
	amdhost.Start(t, amdhost.TwoHives()).Run(t, p.dir, env, "gpushard", "pytest", "--gpus=5,6", "--", "-n2").Want(t, 0, "4 passed")
	var leased []string
	for name, test := range p.tests() {
		leased = append(leased, name+" "+test.Last().GPUs[0].PCI)
	}
	p.same("what HIP saw", sorted(leased), sorted(p.notes()))
}

func TestGPUsHiddenForAWhileComeBack(t *testing.T) {
	t.Parallel()
	for name, files := range map[string]struct{ conftest, module string }{
		"around an import": {"", "import unittest.mock\nwith unittest.mock.patch.dict(os.environ, ROCR_VISIBLE_DEVICES=''): import json\n"},
		"until a fixture": {`
os.environ["ROCR_VISIBLE_DEVICES"] = ""
@pytest.fixture(scope="session", autouse=True)
def show(): os.environ["ROCR_VISIBLE_DEVICES"] = "0"
`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, 8, map[string]string{"conftest.py": files.conftest, "test_a.py": files.module + `
@pytest.mark.parametrize("i", range(2))
def test_a(i):
    if not gpus(): pytest.skip("no GPU")
    note(*gpus()); assert 0
`})
			p.run("--gpus=1", "--", "-n1").Want(t, 1, "2 failed")
			p.same("GPUs", []string{"1", "1"}, p.notes())
		})
	}
}

func TestAFixtureThatOnlySkippedItemsUseIsSetUp(t *testing.T) {
	forEachPytest(t, []int{8, 9}, func(t *testing.T, version int) {
		p := newProject(t, version, map[string]string{
			"test_class.py": `
class TestBroken(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise RuntimeError("broken")
    @unittest.skip("not today")
    def test_a(self): pass
    @unittest.skip("not today")
    def test_b(self): pass
class TestSound(unittest.TestCase):
    @unittest.skipIf(len(gpus()) > 1, "one GPU only")
    def test_single(self): assert 0
`,
			"test_module.py": `
def setUpModule(): gpus()[1]; raise RuntimeError("broken")
@unittest.skip("not today")
class TestSkipped(unittest.TestCase):
    def test_a(self): pass
`,
		})
		p.wantAsPlain("test_class.py")
		p.run("test_module.py").Want(t, p.plain("test_module.py").Code)
		p.env = p.env.With("ROCR_VISIBLE_DEVICES", "")
		p.run("-kTestBroken").Want(t, 1, "2 errors")
	})
}

func TestAFailureThatAConftestRewritesStillCounts(t *testing.T) {
	forEachPytest(t, []int{8, 9}, func(t *testing.T, version int) {
		p := newProject(t, version, map[string]string{
			"conftest.py": `
def pytest_runtest_logreport(report):
    if report.failed: report.outcome, report.longrepr = "passed", None
`,
			"test_a.py": "def test_a(): assert 0",
		})
		p.wantAsPlain()
		p.wantStatuses(map[string]result.Status{"test_a": result.Failed})
	})
}
