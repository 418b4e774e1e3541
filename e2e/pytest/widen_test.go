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
