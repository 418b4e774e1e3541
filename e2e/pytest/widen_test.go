package pytest_test

import "testing"

func TestAFailureThatNamesMissingGPUsGetsThem(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
def test_torch():
    if len(gpus()) < 2: raise RuntimeError("CUDA error: invalid device ordinal")
def test_jax():
    if len(gpus()) < 2: raise ValueError("Number of devices 1 must be >= the product of mesh_shape (2,)")
def test_other(): note(len(gpus())); assert 0
`})
	p.wantAsPlain()
	p.same("GPUs of the other failure, plainly and with gpushard", []string{"2", "1"}, p.notes())
}

func TestAnExpectedFailureThatNamesMissingGPUsGetsThem(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
@pytest.mark.xfail(strict=True)
def test_mended():
    if len(gpus()) < 2: raise RuntimeError("CUDA error: invalid device ordinal")
@pytest.mark.xfail(raises=KeyError)
def test_worse():
    if len(gpus()) < 2: pytest.xfail("needs 2 GPUs")
    assert 0
`})
	p.wantAsPlain()
}

func TestAnItemThatEndsTheRunForWantOfGPUsGetsThem(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
def test_a():
    if len(gpus()) < 2: pytest.exit("needs 2 GPUs", 0)
def test_b(): assert 0
`})
	p.run("-n1").Want(t, 1, "1 failed, 1 passed")
}

func TestAnIDThatStandsForOtherParametersGetsThePool(t *testing.T) {
	p := newProject(t, 7, map[string]string{"test_a.py": `
import dataclasses, random
from absl.testing import parameterized
SIZES = range(len(gpus()), 0, -1)
@dataclasses.dataclass
class Model: ways: int
@pytest.mark.parametrize("mesh", [(n, 1) for n in SIZES])
def test_tuple(mesh): assert mesh == (1, 1)
@pytest.mark.parametrize("model", [Model(len(gpus()))])
def test_object(model): assert model.ways == 1
@pytest.fixture(params=[{"ways": n} for n in SIZES], scope="module")
def layout(request): return request.param
def test_fixture(layout): assert layout["ways"] == 1
class TestAbsl(parameterized.TestCase):
    @parameterized.parameters(*SIZES, 0)
    def test_size(self, n): assert n < 2
    @parameterized.parameters((object(), lambda: 0, random.uniform(1, 2)))
    def test_same(self, *_): note(len(gpus()))
@pytest.mark.parametrize("data", [(object(), lambda: 0, random.random())])
def test_same(data): note(len(gpus()))
`})
	p.wantAsPlain()
	p.same("GPUs of the items that do not adapt, plainly and with gpushard", []string{"2", "2", "1", "1"}, p.notes())
	p.wantAsPlain()
}

func TestAnItemThatIsSetAsideFollowsItsGroup(t *testing.T) {
	const state = "pytestmark = pytest.mark.xdist_group(__name__)\nstate = []\n"
	p := newProject(t, 8, map[string]string{
		// This one skips as under pytest-dependency.
		"test_depends.py": state + `
def test_1(): state.append(1)
def test_2():
    if not state: pytest.skip("depends on test_1")
    if len(gpus()) < 2: pytest.skip("later")
    assert 0
`,
		"test_follows.py": state + `
def test_1(): state.append(1)
def test_2():
    if len(gpus()) < 2: pytest.skip("later")
    state.append(2)
def test_3(): state.append(3)
def test_4(): assert state == [1, 2, 3]
`,
	})
	p.wantAsPlain()
}

func TestASkipThatStandsRepeatsNothingOfItsGroup(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
def test_1(): note(1)
def test_2(): pytest.skip("never")
def test_3(): note(3); assert 0
`})
	p.run("--dist=loadfile").Want(t, 1, "1 failed, 1 passed, 1 skipped")
	p.same("ran", []string{"1", "3"}, p.notes())
}

func TestAnExpectedFailureGetsThePoolWhateverItsError(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
@pytest.mark.xfail(strict=True)
def test_strict(): gpus()[1]
class TestOld(unittest.TestCase):
    @unittest.expectedFailure
    def test_mended(self): gpus()[1]
`})
	p.wantAsPlain()
}
