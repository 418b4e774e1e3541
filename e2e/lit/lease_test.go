package lit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/result"
)

func TestEachTestIsPinnedAndProbesSeeThePool(t *testing.T) {
	forEachLit(t, func(t *testing.T, version int) {
		const show = `sh -c 'echo $ROCR_VISIBLE_DEVICES $GPUSHARD_LEASED_GPUS $GPUSHARD_LEASED_ARCH $HSA_XNACK x$PYTHONPATH'`
		s := newSuite(t, version, map[string]string{
			"a": show + " > %top/a.out\nRUN: %await b.out",
			"b": show + " > %top/b.out\nRUN: %await a.out",
			"lit.cfg": fmt.Sprintf(`
import subprocess
for env in (None, config.environment):
    subprocess.run(%q + " >> " + top + "/probes", shell=True, env=env, check=True)
config.environment["ROCR_VISIBLE_DEVICES"] = "0"`, show),
		})
		s.env = s.env.With("HSA_XNACK", "on").With("GPUSHARD_SIMULATE", "4xgfx942")
		for _, shell := range []string{"internal", "external"} {
			s.run("--gpus", "1,3", "-Dshell="+shell).Want(t, 0, "2 workers")
			got := []string{strings.Join(s.take("a.out"), " "), strings.Join(s.take("b.out"), " ")}
			slices.Sort(got)
			s.wantEqual([]string{"1 1 gfx942 on x", "3 3 gfx942 on x"}, got)
			s.wantEqual(strings.Fields(strings.Repeat("1,3 1,3 gfx942 on x ", 2)), s.take("probes"))
		}
	})
}

// alone fails if another test that names the same thing is running.
func alone(thing string) string {
	return fmt.Sprintf("mkdir %%top/in-%[1]s && sleep 0.05 && rmdir %%top/in-%[1]s", thing)
}

func copies(n int, prefix, command string, into map[string]string) map[string]string {
	for i := range n {
		into[fmt.Sprint(prefix, i)] = command
	}
	return into
}

func TestRunsShareOnePool(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, copies(12, "t", alone("$GPUSHARD_LEASED_GPUS"), map[string]string{}))
	other := s.start("--gpu-report-dir=other", "tests")
	s.run().Want(t, 0)
	other.wait().Want(t, 0)
}

func TestParallelismGroupsAndTheUsersCapHold(t *testing.T) {
	forEachLit(t, func(t *testing.T, version int) {
		// The group's first test ends only if the test behind the whole group gets the other GPU.
		s := newSuite(t, version, copies(4, "g", "%await z.ran && "+alone("group"), map[string]string{
			"lit.cfg": `lit_config.parallelism_groups["one"] = 1
config.parallelism_group = "one"`,
		}))
		s.write("tests/z/z.t", "RUN: touch %top/z.ran\n")
		s.write("tests/z/lit.local.cfg", "config.parallelism_group = None\n")
		s.run("--order=lexical").Want(t, 0)

		s = newSuite(t, version, copies(4, "t", alone("run"), map[string]string{}))
		s.env = s.env.With("LIT_OPTS", "-j1")
		s.run().Want(t, 0, "1 workers")
	})
}

func TestWorkersFollowTheSlotsUnlessCapped(t *testing.T) {
	t.Parallel()
	tests := map[string]string{}
	for i := range 6 {
		tests[fmt.Sprint("t", i)] = fmt.Sprintf("touch %%top/%d; for i in 0 1 2 3 4 5; do %%await $i; done", i)
	}
	s := newSuite(t, 19, tests)
	s.run("--gpu-jobs", "3").Want(t, 0, "6 workers")
	s.run("-j64").Want(t, 0, "2 workers")
}

func TestRulesGiveSeveralGPUsAWholeOneOrNone(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 22, map[string]string{
		"pair":  `test "$GPUSHARD_LEASED_GPUS" = 0,1 && touch %top/held && %await cpu.ran`,
		"cpu":   `%await held && test -z "${ROCR_VISIBLE_DEVICES-unset}" && touch %top/cpu.ran`,
		"whole": "true", "share": "true",
	})
	s.write("gpushard.toml", `
[[test]]
match = "s :: pair.t"
count = 2
[[test]]
match = "cpu.*"
count = 0
[[test]]
match = "*whole*"
exclusive = true
`)
	s.run("--gpu-jobs=2").Want(t, 0)
	got := map[string]string{}
	for name, test := range s.tests() {
		got[name] = fmt.Sprint(len(test.Last().GPUs), " at ", test.Last().Share)
	}
	s.wantEqual(map[string]string{"pair": "2 at 1", "cpu": "0 at 0", "whole": "1 at 1", "share": "1 at 0.5"}, got)
}

func TestAWrapperInsideATestSharesItsLease(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, copies(3, "t", `test "$(gpushard run --wait 60s -- printenv GPUSHARD_LEASED_GPUS)" = $GPUSHARD_LEASED_GPUS`, map[string]string{}))
	s.env = s.env.Without("GPUSHARD_SIMULATE")
	s.run("--gpu-simulate=2xgfx942", "--gpu-lease-dir=leases", "-v").Want(t, 0)
}

func TestNoLeaseInTimeIsUnresolved(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"a": "true"})
	holder := harness.Command(t, s.dir, s.env.Without("GPUSHARD_REPORT_DIR"), "gpushard", "run", "--count=all", "--", "sh", "-c", "touch held; ./await done")
	if err := holder.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { s.write("done", ""); _ = holder.Wait() }()
	s.awaitFiles("held")
	s.run("--gpu-wait=100ms").Want(t, 1, "UNRESOLVED: s :: a.t")
	s.wantStatuses(statuses{"a": result.Infrastructure})
}

func TestADeviceFaultIsRetriedOnAnotherGPU(t *testing.T) {
	forEachLit(t, func(t *testing.T, version int) {
		s := newSuite(t, version, map[string]string{
			"sick": `mkdir %top/tried || exit 0; echo "HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU" Hang; false`,
			"own":  "false",
		})
		s.run("-v").Want(t, 1, "FLAKYPASS: s :: sick.t", "FAIL: s :: own.t", "reason :GPU Hang")
		s.wantStatuses(statuses{"sick": result.Flaky, "own": result.Failed})
		sick, own := s.tests()["sick"].Attempts, s.tests()["own"].Attempts
		if len(own) != 1 || len(sick) != 2 || sick[0].GPUs[0] == sick[1].GPUs[0] {
			t.Errorf("attempts: %+v and %+v", sick, own)
		}
	})
}

func TestAWorkaroundReachesOnlyItsTests(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{
		"a": `test "$FLAGS" = "suite extra"`, "b": `test "$FLAGS" = suite`,
		"lit.cfg": `config.environment["FLAGS"] = "suite"`,
	})
	s.write("gpushard.toml", `[[workaround]]
name = "extra"
match = "s :: a.t"
env-append = { FLAGS = "extra" }
reason = "a bug"
expires = 2999-01-01
`)
	s.run("-j1", "-v").Want(t, 0, "extra")
	s.wantEqual([]result.Workaround{{Name: "extra", Reason: "a bug", Expires: "2999-01-01", Uses: 1}}, s.report().Workarounds)

	verify := harness.Run(t, s.dir, s.env, "gpushard", "workarounds", "verify", "--runs=1", "extra", "--", "litshim", "--gpu-report-dir", s.path("report"), "tests")
	verify.Want(t, 0, "still needed")
	s.wantStatuses(statuses{"a": result.Failed, "b": result.Skipped})
	s.wantEqual(0, strings.Count(verify.Stderr, "matched nothing"))
}

func TestAnUnsupportedTestIsNotHeldToItsNeeds(t *testing.T) {
	forEachLit(t, func(t *testing.T, version int) {
		s := newSuite(t, version, map[string]string{
			"lacking":  "false\nREQUIRES: four-gpus",
			"off/dir":  "false",
			"too-many": "true",
			"lit.cfg":  `config.environment["GPUSHARD_TEST_COUNT"] = "4"`,
		})
		s.write("tests/off/lit.local.cfg", "config.unsupported = True\n")
		s.run().Want(t, 1, "UNSUPPORTED: s :: lacking.t", "UNRESOLVED: s :: too-many.t")
		s.wantStatuses(statuses{"lacking": result.Skipped, "off/dir": result.Skipped, "too-many": result.Infrastructure})

		s.env = s.env.With("HIP_VISIBLE_DEVICES", "-1")
		s.run("--filter=lacking|dir").Want(t, 0, "Unsupported: 2")
		s.run().Want(t, result.ExitOwnFailure, "HIP_VISIBLE_DEVICES")
	})
}

func TestAWorkaroundSelectsByFeature(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{
		"affected": "test $SAFE_MODE\nREQUIRES: old-driver", "other": "test -z $SAFE_MODE", "lit.cfg": "config.available_features.add('old-driver')",
	})
	s.write("gpushard.toml", "[[workaround]]\nname = 'safe'\ntags = ['old-driver']\nenv = { SAFE_MODE = '1' }\nreason = 'it fails'\nexpires = 2999-01-01\n")
	s.run().Want(t, 0, "applied to 1 test")
}
