package pytest_test

import (
	"strconv"
	"syscall"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/result"
)

func TestACrashFailsOneItem(t *testing.T) {
	forEachPytest(t, []int{7, 9}, func(t *testing.T, version int) {
		p := newProject(t, version, map[string]string{"test_a.py": `import ctypes
@pytest.fixture
def noisy(): print("from the fixture")
def test_before(): pass
def test_crash(noisy):
    print("last words")
    ctypes.string_at(0)
def test_after(): pass
`})
		p.run("-n1", "--junitxml=out.xml").Want(t, 1, "1 failed, 2 passed", "SIGSEGV", "from the fixture", "last words", "in test_crash")
		p.wantStatuses(map[string]result.Status{"test_before": result.Passed, "test_crash": result.Crashed, "test_after": result.Passed})
		p.same("cases and properties in pytest's XML", 4, len(p.verdicts("out.xml")))
	})
}

// As in a driver, no signal handler runs and the GIL is not released.
const hang = `import ctypes
def hang_in_the_driver():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    ctypes.PyDLL(None).sleep(600)
def test_hang(): print("launched"); hang_in_the_driver()
def test_after(): pass
`

func TestAHangFailsOneItem(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"our timeout": {"--timeout=2", "--", "-n1"}, "pytest-timeout": {"-n1", "--timeout=1"}} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, 9, map[string]string{"test_a.py": hang})
			p.run(args...).Want(t, 1, "1 failed, 1 passed", "timed out", "launched", "in hang_in_the_driver")
			p.wantStatuses(map[string]result.Status{"test_hang": result.TimedOut, "test_after": result.Passed})
		})
	}
}

// gpuContext fails every call after a fault, as a CUDA context does.
const gpuContext = `
faulted = False
def fault():
    global faulted
    faulted = True
def synchronize():
    if faulted: raise RuntimeError("CUDA error: device-side " + "assert triggered")
def is_initialized(): return True
`

func TestAPoisonedContextFailsOneItem(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		culprit, totals string
		statuses        map[string]result.Status
	}{
		"seen at once": {"def test_2(): gpu.fault(); gpu.synchronize()", "1 failed, 3 passed", map[string]result.Status{"test_2": result.Failed}},
		"found by asking PyTorch": {
			"sys.modules['torch'] = type(sys)('torch'); sys.modules['torch'].cuda = gpu\ndef test_2(): gpu.fault()",
			"1 failed, 3 passed",
			map[string]result.Status{"test_2": result.Failed},
		},
		"behind another failure": {"def test_2(): gpu.fault(); assert 0", "1 failed, 3 passed", map[string]result.Status{"test_2": result.Failed}},
		"behind a pass": {
			"def test_2(): gpu.fault()", "4 passed, 1 error", map[string]result.Status{"test_2": result.Passed, "test_2 (teardown)": result.Failed},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, 8, map[string]string{
				"gpu.py":    gpuContext,
				"test_a.py": "import gpu\ndef test_1(): pass\n" + c.culprit + "\ndef test_3(): gpu.synchronize()\ndef test_4(): gpu.synchronize()",
			})
			p.run("-n1").Want(t, 1, c.totals)
			c.statuses["test_1"], c.statuses["test_3"], c.statuses["test_4"] = result.Passed, result.Passed, result.Passed
			p.wantStatuses(c.statuses)
		})
	}
}

func TestDeviceFaultsAndCrowdingAreRetried(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
def test_device():
    note(*gpus())
    if not exists("once"): touch("once"); raise RuntimeError("uncorrectable " + "ECC error")
def test_crowded():
    if os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE") == "false": raise RuntimeError("HIP out of " + "memory")
`})
	p.run("--jobs-per-gpu=2").Want(t, 0, "2 passed", "retrying on another GPU", "retrying alone on a GPU")
	p.wantStatuses(map[string]result.Status{"test_device": result.Flaky, "test_crowded": result.Flaky})
	p.same("GPUs tried", []string{"0", "1"}, sorted(p.notes()))
}

func TestWhatFailsAfterTheLastItemFailsTheRun(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ conftest, want string }{
		"a crash at exit": {"import atexit\n@pytest.fixture(autouse=True)\ndef f(): atexit.register(os.abort)", "SIGABRT"},
		"a conftest's verdict": {
			"leaks = []\n@pytest.fixture(autouse=True)\ndef f(): leaks.append(1)\ndef pytest_sessionfinish(session):\n    if leaks: session.exitstatus = 1",
			"exited with code 1",
		},
		"a fixture kept for an item that went elsewhere": {
			"@pytest.fixture(scope='module', autouse=True)\ndef f():\n    yield\n    assert not os.environ.get('FIRST'), 'leaked'", "leaked",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, 8, map[string]string{
				"conftest.py": c.conftest,
				"test_a.py":   "def test_1(): os.environ['FIRST'] = '1'; wait('second')\ndef test_2(): touch('second')",
			})
			p.run().Want(t, 1, "2 passed", c.want)
			p.same("the late error", result.Failed, p.tests()["test_1 (teardown)"].Status)
		})
	}
}

// The first worker waits for the module's fixture to be set up in the second, and dies meanwhile.
func TestAWorkerThatDiesBetweenItemsFailsTheRun(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
def test_kernel():
    wait("setting-up")
    with open(TOP + "/pid", "w") as file: file.write(str(os.getpid()))
@pytest.fixture(scope="module")
def model(): touch("setting-up"); wait("killed")
@pytest.mark.parametrize("i", range(2))
def test_model(model, i): pass
`})
	run := p.start("gpushard", "pytest", "-v")
	p.await("log", "test_kernel PASSED")
	pid, err := strconv.Atoi(harness.ReadFile(t, p.path("pid")))
	if err == nil {
		err = syscall.Kill(pid, syscall.SIGKILL)
	}
	if err != nil {
		t.Fatal(err)
	}
	p.write("killed", "")
	p.finish(run).Want(t, 1, "SIGKILL")
}

func TestAWorkerMayExitWith0AfterAFailure(t *testing.T) {
	p := newProject(t, 8, map[string]string{
		"conftest.py": "def pytest_sessionfinish(session): session.exitstatus = 0",
		"test_a.py":   "def test_a(): assert 0",
	})
	p.run()
	p.wantStatuses(map[string]result.Status{"test_a": result.Failed})
}

func TestASignalEndsTheRunWithItsReports(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
@pytest.fixture(scope="session")
def server():
    yield
    note("stopped")
def test_1(): pass
def test_2(server): touch("running"); wait("never")
def test_3(): pass
`})
	run := p.start("gpushard", "pytest", "--heartbeat=20ms", "-n1", "--junitxml=out.xml")
	p.await("running", "")
	p.await("log", "1 of 3 done; running test_a.py::test_2")
	if err := run.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	p.finish(run).Want(t, 143, "1 passed")
	p.same("teardown", []string{"stopped"}, p.notes())
	p.wantStatuses(map[string]result.Status{"test_1": result.Passed, "test_2": result.NotRun, "test_3": result.NotRun, "(pytest)": result.Infrastructure})
	harness.ReadFile(t, p.path("out.xml"))
}

func TestASecretThatAConftestLoadsIsHidden(t *testing.T) {
	p := newProject(t, 8, map[string]string{
		"conftest.py": "os.environ['HUB_TOKEN'] = 'swordfish'",
		"test_a.py":   "def test_a(): pytest.fail('refused ' + os.environ['HUB_TOKEN'])",
	})
	for flag, code := range map[string]int{"-q": 1, "--stepwise": 2} {
		p.run(flag).Want(t, code, "refused REDACTED")
		harness.Run(t, p.dir, p.env, "grep", "-r", "swordfish", "report").Want(t, 1)
	}
}

func TestAForkedChildDoesNotAnswerForItsItem(t *testing.T) {
	p := newProject(t, 8, map[string]string{"test_a.py": `
def test_a():
    if os.fork() == 0: return
    os.wait()
    assert 0
`})
	p.run("--timeout=1m", "--").Want(t, 1, "1 failed", "assert 0")
}
