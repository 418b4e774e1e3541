package run_test

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gpushard/e2e/harness"
)

func TestSuccessiveTestsRotateWithinTheMask(t *testing.T) {
	h := newHost(t, "8xgfx942").with("ROCR_VISIBLE_DEVICES=2,5,6")
	var got string
	for range 4 {
		got += h.run(`printf "$GPUSHARD_LEASED_GPUS=$ROCR_VISIBLE_DEVICES "`).Want(t, 0).Stdout
	}
	h.equal("GPUs", got, "2=2 5=5 6=6 2=2 ")
	h.run("true", "--gpus=0").Want(t, 125, "ROCR_VISIBLE_DEVICES")
}

func TestCountZeroHidesAllAndTakesNoLease(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.hold("0")
	h.run(`echo "[${ROCR_VISIBLE_DEVICES-unset}${CUDA_VISIBLE_DEVICES-unset}]"`, "--count=0").Want(t, 0, "[]")
}

func TestFirstComeFirstServed(t *testing.T) {
	h := newHost(t, "2xgfx942").with("GPUSHARD_JOBS_PER_GPU=2")
	small := h.hold("0", "--name=small")
	pair := h.queue("2 whole GPUs: no room in a pool of 2 GPUs; held by small", "--count=2", "--name=pair")
	late := h.queue("earlier tests go first")
	h.gpushard("status").Want(t, 0, "50%", "1 holder\n", "small", "2 waiters", "wants 2", "pair")
	small.finish()
	h.equal("the pair", pair.line(), "0,1")
	h.equal("waiters", len(h.status().Waiters), 1)
	pair.finish()
	h.equal("the late one", late.line(), "0")
}

func TestDeclaredMemoryNeverExceedsVRAM(t *testing.T) {
	h := newHost(t, "1xgfx942:64GiB").with("GPUSHARD_JOBS_PER_GPU=8", "GPUSHARD_MEMORY=30GiB")
	first := h.hold("0")
	h.hold("0")
	third := h.queue("30 GiB of memory")
	h.run("echo ran", "--wait=0").Want(t, 125, "gave up", "--wait")
	first.finish()
	h.equal("the third", third.line(), "0")
}

func TestMaxJobsCapsOnlyItsOwnRun(t *testing.T) {
	h := newHost(t, "4xgfx942")
	first := h.hold("0", "--max-jobs=1")
	second := h.queue("--max-jobs of 1", "--max-jobs=1")
	h.hold("1")
	first.finish()
	h.equal("the second", second.line(), "2")
}

func TestAKilledWrapperTakesItsTestAndLeaseWithIt(t *testing.T) {
	h := newHost(t, "1xgfx942")
	holder := h.start("echo $$; exec sleep 600")
	test := holder.line()
	killedWaiter := h.queue("")
	waiter := h.start(`grep -s '^State:.[^Z]' /proc/` + test + `/status; echo started`)
	h.contains(waiter.line(), "waiting")
	killedWaiter.signal(syscall.SIGKILL)
	holder.signal(syscall.SIGKILL)
	h.equal("the waiter", waiter.line(), "started")
}

func TestAGPUIsNotHandedOnWhileTheOldTestRuns(t *testing.T) {
	h := newHost(t, "1xgfx942")
	holder := h.start("exec 3>/dev/null 9>&-; setsid sh -c 'echo $$; exec sleep 600' & wait")
	survivor, err := strconv.Atoi(holder.line())
	h.must(err)
	holder.signal(syscall.SIGKILL)
	holder.wait()
	waiter := h.queue("held by")
	h.must(syscall.Kill(survivor, syscall.SIGKILL))
	h.equal("the waiter", waiter.line(), "0")
}

func TestAStoppedWaiterBlocksOnlyItsOwnShare(t *testing.T) {
	h := newHost(t, "1xgfx942").with("GPUSHARD_JOBS_PER_GPU=2")
	holder := h.hold("0", "--exclusive")
	stopped := h.queue("")
	// With the mutex held here, the waiter cannot be stopped while it has it.
	harness.Run(t, h.dir, h.env, "flock", h.env.Get("GPUSHARD_LEASE_DIR"), "kill", "-STOP", strconv.Itoa(stopped.command.Process.Pid)).Want(t, 0)
	behind := h.queue("1 ahead")
	holder.finish()
	h.equal("the one behind", behind.line(), "0")
	stopped.signal(syscall.SIGCONT)
	h.equal("the stopped one", stopped.line(), "0")
}

func TestASignalEndsAWait(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.hold("0")
	waiter := h.queue("")
	waiter.signal(syscall.SIGINT)
	h.equal("exit code", waiter.wait(), 130)
	h.equal("waiters", len(h.status().Waiters), 0)
}

func TestWrappersInsideAWrapperShareOutItsGPUs(t *testing.T) {
	h := newHost(t, "4xgfx942")
	h.hold("0")
	outer := h.start(`unset ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES; read
		gpushard run --exclusive -- gpushard run --exclusive -- printenv GPUSHARD_LEASED_GPUS
		gpushard run -- printenv GPUSHARD_LEASED_GPUS
		gpushard run --count 3 -- true; cat`, "--count=2", "--gpus=1,2")
	_, err := outer.input.Write([]byte("\n"))
	h.must(err)
	h.equal("the inner GPUs", strings.Contains("12 21", outer.line()+outer.line()), true)
	h.contains(outer.line(), "the lease that it runs inside has 2")
	outer.finish()
	h.run("gpushard run --exclusive -- true", "--jobs-per-gpu=2").Want(t, 125, "make the outer lease --exclusive")
}

func TestTwoUsersShareAHost(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can play two users")
	}
	h := newHost(t, "1xgfx942")
	harness.Run(t, h.dir, h.env, "cp", harness.Binary(t, "gpushard"), ".").Want(t, 0)
	h.must(os.Chmod(h.dir, 0o777|os.ModeSticky))
	as := func(user uint32, script string) *job {
		command := harness.Command(t, h.dir, h.env.With("GPUSHARD_LEASE_DIR", h.dir+"/leases"), "/bin/bash", "-c", "umask 077; "+script)
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
		return h.background(command)
	}
	const hold = "exec ./gpushard run -- sh -c 'echo held; exec cat'"
	first := as(40001, hold)
	h.equal("the first", first.line(), "held")
	second := as(40002, hold)
	h.contains(second.line(), "waiting")
	first.signal(syscall.SIGKILL)
	h.equal("the second", second.line(), "held")

	h.equal("planting", as(40001, "ln -s leases planted; mkdir -m 755 closed").wait(), 0)
	h.contains(as(40002, "./gpushard run --lease-dir planted -- true").line(), "symbolic link made by user 40001")
	h.contains(as(40002, "./gpushard run --lease-dir closed -- true").line(), "permission denied", "chmod 777")
}

func TestAFullOrReadOnlyLeaseDirectoryIsAnError(t *testing.T) {
	h := newHost(t, "1xgfx942")
	got := h.inNamespace(`
		mkdir small; mount -t tmpfs -o size=64k none small; export GPUSHARD_LEASE_DIR=$PWD/small
		cat /dev/zero > small/filler || true
		gpushard run -- echo ran while full || echo "exit $?"
		rm small/filler
		gpushard run -- sh -c 'cat /dev/zero > small/filler; echo filled during a lease'
		rm small/filler
		gpushard run -- echo ran afterwards
		mount -o remount,ro small
		gpushard run -- echo ran while read-only || echo "exit $?"`).Want(t, 0, "free some space", "--sandbox_writable_path=")
	h.equal("stdout", got.Stdout, "exit 125\nfilled during a lease\nran afterwards\nexit 125\n")
}

func TestAFullReportDiskKeepsTheVerdictAndLeavesNoHalfFile(t *testing.T) {
	h := newHost(t, "1xgfx942")
	got := h.inNamespace(`
		mkdir small; mount -t tmpfs -o size=64k none small
		cat /dev/zero > small/filler 2>/dev/null || true
		gpushard run --report-dir small --junit small/t.xml -- sh -c 'exit 3' || echo "exit $?"
		ls -A small`).Want(t, 0, "no space left")
	h.equal("stdout", got.Stdout, "exit 3\nfiller\n")
}

func TestWaitersNeedNoInotifyInstance(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.inNamespace(`
		echo 0 > /proc/sys/user/max_inotify_instances
		mkfifo held waiting
		gpushard run -- sh -c 'echo > held; grep -q "waiting for" waiting' &
		read < held
		gpushard run -- echo woken 2> waiting`).Want(t, 0, "woken")
}

func TestAWrapperCutOffFromItsOuterLeaseDoesNotWaitForIt(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.run("env -u GPUSHARD_LEASE gpushard run --wait=1m -- true; exit $?", "--name=outer").Want(t, 125, "inside the lease of outer", "dropped GPUSHARD_LEASE")
}
