// Package faults_test holds one table of the things that go wrong in a run, and tries each on every
// front end. A new front end inherits the table by adding an adapter to frontends_test.go.
package faults_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/host/proc"
	"gpushard/internal/host/proc/proctest"
	"gpushard/internal/host/status"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// secretVariable has a secret's name, and gets past lit's list of the variables that a test may see.
const secretVariable = "HSA_DEPLOY_PASSWORD"

func TestFaults(t *testing.T) {
	// t.Parallel would run only as many as there are cores, and these mostly wait.
	var all sync.WaitGroup
	for _, f := range frontEnds(t) {
		try := func(names ...string) {
			for _, name := range names {
				t.Run(f.name+"/"+name, func(t *testing.T) { faults[name](newScene(t, f)) })
			}
		}
		if f.only != nil {
			all.Go(func() { try(f.only...) })
			continue
		}
		for name := range faults {
			all.Go(func() { try(name) })
		}
	}
	all.Wait()
}

var faults = map[string]func(*scene){
	// The report is this run's, and agrees with the exit code.

	"refused start": func(s *scene) {
		s.leaveGreenReport()
		s.write("bad.toml", "no-such-key = 1\n")
		s.env = s.env.With("GPUSHARD_SETTINGS", s.path("bad.toml"))
		s.wantNoPass(s.start("true").wantRed())
		s.want(strings.Contains(s.printed(), "no-such-key"), "the reason was not given")
	},
	"stale report": func(s *scene) {
		s.leaveGreenReport()
		s.start("hang").signal(syscall.SIGKILL).wait()
		_, err := report.Load(s.path("out/report"))
		s.want(err != nil, "a run that was killed left the report of the one before")
		s.wantNothingLeft()
	},
	"failure after a pass": func(s *scene) {
		if s.thenFail == nil {
			s.Skip("nothing of the user's runs after its tests")
		}
		s.startUntil("ready", s.thenFail, s.isOver)
		s.wantRed()
	},
	"folder in use": func(s *scene) {
		harness.Hold(s, harness.Command(s, s.dir, s.env, "gpushard", "run", "--count=0", "--", "sh", "-c", "echo; read line"))
		s.want(s.start("ready").wait() != 0 && !s.has("pid"), "the second run was not refused")
		left, _ := filepath.Glob(s.path("out/report/*.*ml"))
		s.want(strings.Contains(s.printed(), "another run") && len(left) == 0, "it gave no reason, or wrote %q", left)
	},
	"XML past the limit": func(s *scene) {
		if s.junit == "" {
			s.Skip("it reads no XML of the test's")
		}
		s.wantNoPass(s.start(`echo '<testsuite><testcase name="a"/>' >` + s.junit + "; truncate -s 513M " + s.junit).wantRed())
	},
	"torn XML": func(s *scene) {
		if s.junit == "" {
			s.Skip("it reads no XML of the test's")
		}
		s.wantNoPass(s.start(`echo '<testsuite><testcase name="a"/><testca' >` + s.junit).wantRed())
	},
	"unknown status": func(s *scene) {
		if s.junit == "" {
			s.Skip("it reads no XML of the test's")
		}
		s.wantNoPass(s.start(`echo '<testsuite><testcase name="a" status="exploded"/></testsuite>' >` + s.junit).wantRed())
		s.want(strings.Contains(s.printed(), `"exploded"`), "the status was not named")
	},
	"exit 0 on a signal": func(s *scene) {
		s.wantNoPass(s.start("trap 'exit 0' INT TERM; hang").signal(syscall.SIGTERM).wantRed())
		s.wantNothingLeft()
	},
	"skip after a fault": func(s *scene) {
		if s.skip == "" {
			s.Skip("its tests cannot skip")
		}
		s.wantNoPass(s.start("test -e again || { touch again; echo 'GPU Hang'; exit 1; }; " + s.skip).wantRed())
		s.want(strings.Contains(s.printed(), "since its retry skipped"), "the reason was not given")
	},
	"printed secret": func(s *scene) {
		secrets := []string{"ghp_" + strings.Repeat("a1B2", 9), "correct-horse-battery"}
		s.write("token", secrets[0])
		s.env = s.env.With(secretVariable, secrets[1])
		s.start(`echo "it said $(cat token) and ${` + secretVariable + `:?}"; exit 1`).wantRed()
		var stored strings.Builder
		s.must(filepath.WalkDir(s.path("out"), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && entry.Name() == "private" {
				return fs.SkipDir // Bazel's own logs, which only the user can read
			}
			if err == nil && entry.Type().IsRegular() {
				text := harness.ReadFile(s, path)
				s.want(!strings.Contains(text, secrets[0]) && !strings.Contains(text, secrets[1]), "a secret is in %s", path)
				stored.WriteString(text)
			}
			return err
		}))
		s.want(strings.Contains(stored.String(), "it said "), "the test's output was not stored at all")
	},
	"torn quarantine file": func(s *scene) {
		s.tool("quarantine", "add", "0", "--reason=it hangs").Want(s, 0)
		s.must(os.Truncate(s.env.Get("GPUSHARD_LEASE_DIR")+"/gpushard.quarantine.v1", 10))
		s.start("ready").wantRed()
		s.want(!s.has("pid") && strings.Contains(s.printed(), "is damaged"), "the test ran, or the damage was not mentioned")
		s.tool("quarantine", "clear").Want(s, 0)
		s.tool("run", "--count=all", "--", "true").Want(s, 0)
	},

	// Every stop is bounded.

	"ignored signal": func(s *scene) {
		s.start("trap '' INT TERM HUP; hang").signal(syscall.SIGINT).wantRed()
		s.wantNothingLeft()
	},
	"unkillable test and a timeout": func(s *scene) {
		thaw := s.withTimeout().startUnkillable()
		if s.killsWrapper { // the tool waits for the process, and never reads the retry's result
			s.wantRed()
			s.wantGPUKeptUntil(thaw)
			return
		}
		s.want(s.wait() == 0, "the retry did not pass")
		run, err := report.Load(s.path("out/report"))
		s.must(err)
		attempts := run.Tests[0].Attempts
		s.want(run.Tests[0].Status == result.Flaky && len(attempts) == 2 && attempts[0].GPUs[0] != attempts[1].GPUs[0], "not retried elsewhere: %+v", run.Tests)
		s.wantGPUKeptUntil(thaw)
	},
	"unkillable test and a signal": func(s *scene) {
		thaw := s.startUnkillable()
		s.signal(syscall.SIGTERM).wantRed()
		s.wantGPUKeptUntil(thaw)
	},
	"unkillable test and a signal to every process": func(s *scene) {
		thaw := s.startUnkillable()
		below := proc.Descendants(s.process.Process.Pid)
		s.signal(syscall.SIGTERM)
		for _, pid := range below {
			_ = syscall.Kill(pid, syscall.SIGTERM)
		}
		s.wantRed()
		s.wantGPUKeptUntil(thaw)
	},
	"unkillable test and a killed supervisor": func(s *scene) {
		if s.name == "exec" {
			s.Skip("its supervisor is above the lease's holder")
		}
		s.startUnkillable()
		s.must(s.helpers("gpushard-supervisor")[0].Kill())
		s.wantRed()
		quarantine := s.status().Quarantine
		s.want(len(quarantine) == 1 && strings.Contains(quarantine[0].Evidence, "SIGKILL did not end"), "the quarantine is %+v", quarantine)
	},
	"unkillable child of a test that passes": func(s *scene) {
		frozen := proctest.NewFreezer(s)
		s.start(`test ! -e pid || exit 0; sleep 600 >/dev/null 2>&1 & echo $! >pid.new; mv pid.new pid; until [ -e frozen ]; do sleep 0.05; done`)
		frozen.Freeze(s.pid("pid"))
		s.write("frozen", "")
		s.want(s.wait() == 0, "the run failed")
		s.wantGPUKeptUntil(frozen.Thaw)
	},
	"hung health check and a timeout": func(s *scene) {
		s.env = s.env.With("GPUSHARD_HEALTH_CHECK", "sleep 600").With("GPUSHARD_COUNT", "2")
		s.withTimeout().start("hang").wantRed()
		quarantine := s.status().Quarantine
		s.want(len(quarantine) == 2 && !strings.Contains(quarantine[0].Evidence, "in 1m"), "the quarantine is %+v", quarantine)
		s.wantNothingLeft()
	},
	"hung health check, a stalled reader and a timeout": func(s *scene) {
		s.env = s.env.With("GPUSHARD_HEALTH_CHECK", "sleep 600").With("GPUSHARD_COUNT", "2")
		s.withTimeout().startUnread().wantRed()
		s.wantNothingLeft()
	},
	"stalled reader and a timeout": func(s *scene) {
		run := s.withTimeout().startUnread().wantRed()
		s.want(slices.ContainsFunc(run.Tests, func(t result.Test) bool { return t.Status == result.TimedOut }), "no timeout: %+v", run.Tests)
		s.wantNothingLeft()
	},
	"stalled reader and a signal": func(s *scene) {
		s.startUnread().signal(syscall.SIGTERM).wantRed()
		s.wantNothingLeft()
	},
	"stalled stderr and a timeout": func(s *scene) {
		var err error
		s.stdout, err = os.Create(s.path("stdout"))
		s.must(err)
		defer s.stdout.Close()
		s.withTimeout().startUnread().wantRed()
		s.wantNothingLeft()
	},
	"closed pipe": func(s *scene) {
		s.must(s.pipeOutput().Close())
		s.start("seq 200000; exit 1").wantRed()
	},
	"stopped supervisors and a timeout": func(s *scene) {
		s.withTimeout().start("hang").signalHelpers("gpushard-supervisor", syscall.SIGSTOP).wantRed()
		s.wantNothingLeft()
	},
	"stopped helpers and a timeout": func(s *scene) {
		if s.name == "exec" {
			s.Skip("the gpushard that the script starts keeps the timeout, and would be stopped too")
		}
		s.withTimeout().start("hang")
		for _, pid := range proc.Descendants(s.process.Process.Pid) { // the tool too, which is not above the test
			_ = syscall.Kill(pid, syscall.SIGSTOP)
		}
		s.wantRed()
		s.wantNothingLeft()
	},
	"stopped helpers and a signal": func(s *scene) {
		s.start("hang").signalHelpers("", syscall.SIGSTOP).signal(syscall.SIGTERM).wantRed()
		s.wantNothingLeft()
	},
	"killed helpers": func(s *scene) {
		s.start(`setsid sh -c 'echo $$ >escaped; exec sleep 600' & until [ -s escaped ]; do sleep 0.05; done; hang`)
		s.signalHelpers("", syscall.SIGKILL).wantRed()
		s.want(!alive(s.pid("escaped")), "a process in another session outlived the run")
		s.wantNothingLeft()
	},

	// Tests with one lock are kept apart, whichever front ends run them.

	"named lock": func(s *scene) {
		s.write("locks.toml", "[[test]]\nmatch = '*'\nlocks = ['port-29500']\n")
		s.env = s.env.With("GPUSHARD_SETTINGS", s.path("locks.toml"))
		harness.Hold(s, harness.Command(s, s.dir, s.env.Without("GPUSHARD_REPORT_DIR"), "gpushard", "run", "--", "sh", "-c",
			"echo; until [ -e release ] || [ ! -e locks.toml ]; do sleep 0.1; done"))
		defer s.write("release", "")
		var now status.Status
		s.startUntil("test -e release", s.command, func() bool {
			now = s.status()
			return slices.ContainsFunc(now.Waiters, func(c status.Caller) bool { return c.Locks != nil })
		})
		s.want(!s.isOver() && len(now.Waiters) == 1, "the test did not wait for the lock")
		s.write("release", "")
		s.want(s.wait() == 0, "the test failed")
	},
}

func (s *scene) leaveGreenReport() {
	s.tool("run", "--report-dir=out/report", "--", "true").Want(s, 0)
}

// wantGPUKeptUntil checks that an unkillable test's GPU is both quarantined and leased for as long as the test lives.
func (s *scene) wantGPUKeptUntil(thaw func()) {
	s.Helper()
	now := s.status()
	s.want(len(now.Quarantine) == 1 && strings.Contains(now.Quarantine[0].Evidence, "SIGKILL did not end"), "the quarantine is %+v", now.Quarantine)
	s.want(len(now.Holders) == 1 && slices.Equal(now.Holders[0].GPUs, []string{now.Quarantine[0].GPU}), "the holders are %+v", now.Holders)
	thaw()
	s.wantNothingLeft()
}
