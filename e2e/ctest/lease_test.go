package ctest_test

import (
	"fmt"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

func TestTestsRunAtOnceOnGPUsOfTheirOwn(t *testing.T) {
	forEachCtest(t, func(t *testing.T, version string) {
		p := newProject(t, version, `sh(a "touch a; await b; note $ROCR_VISIBLE_DEVICES" ENVIRONMENT ROCR_VISIBLE_DEVICES=7)
sh(b "touch b; await a; note $ROCR_VISIBLE_DEVICES")`)
		p.run().Want(t, 0)
		p.same("GPUs", []string{"0", "1"}, sorted(p.notes()))
	})
}

func TestWaitingIsNotCountedAgainstTimeouts(t *testing.T) {
	forEachCtest(t, func(t *testing.T, version string) {
		p := newProject(t, version, `sh(own true TIMEOUT 3)`+"\n"+`sh(default true)`)
		harness.Hold(t, harness.Command(t, p.dir, p.env.Without("GPUSHARD_REPORT_DIR"), "gpushard", "run", "--count=all", "--",
			"sh", "-c", "echo; until [ -e release ] || [ ! -e build ]; do sleep 0.05; done"))
		defer p.write("release", "")
		p.write("build/DartConfiguration.tcl", "TimeOut: 3\n")
		run := p.start("--heartbeat=100ms", "--timeout", "3")
		p.awaitLog(`(\(([5-9]|\d\d)s waiting for a GPU.*){2}`)
		p.write("release", "")
		p.finish(run).Want(t, 0, "100% tests passed")
	})
}

func TestTheTimeoutIsCtests(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `sh(default "echo so far; sleep 600")`+"\n"+`sh(unlimited "await late" TIMEOUT 0)
sh(later "touch late" DEPENDS default)`)
	p.write("build/DartConfiguration.tcl", "TimeOut: 2\n")
	p.run("--timeout=1h", "--", "--output-on-failure").Want(t, 8, "***Timeout", "timed out after 2s\nso far")
	p.wantStatuses(map[string]result.Status{"default": result.TimedOut, "unlimited": result.Passed, "later": result.Passed})
}

func TestATimeoutSendsTheSignalThatTheTestNames(t *testing.T) {
	p := newProject(t, "4", `sh(dumps "trap 'echo state dumped' USR1; sleep 600 & wait" TIMEOUT 3 TIMEOUT_SIGNAL_NAME SIGUSR1 TIMEOUT_SIGNAL_GRACE_PERIOD 60)
sh(deaf "trap '' QUIT; sleep 600" TIMEOUT 3 TIMEOUT_SIGNAL_NAME SIGQUIT TIMEOUT_SIGNAL_GRACE_PERIOD 0.1)`)
	if ran := p.run("--output-on-failure").Want(t, 8, "\nstate dumped"); strings.Contains(ran.Stdout, "goroutine") {
		t.Errorf("the relay printed its own stack:\n%s", ran.Stdout)
	}
	p.wantStatuses(map[string]result.Status{"dumps": result.TimedOut, "deaf": result.TimedOut})
}

func TestTheWriterOfASpecFileSeesThePool(t *testing.T) {
	p := newProject(t, "4", `sh(describe "python3 describe.py" FIXTURES_SETUP spec)
set_tests_properties(describe PROPERTIES GENERATED_RESOURCE_SPEC_FILE "$ENV{SPEC}")
sh(pair "true" FIXTURES_REQUIRED spec RESOURCE_GROUPS 2,gpus:100)`)
	p.write("build/describe.py", `import json, os
gpus = [{"id": str(int(n)), "slots": 100} for n in os.environ["CUDA_VISIBLE_DEVICES"].split(",")]
json.dump({"version": {"major": 1, "minor": 0}, "local": [{"gpus": gpus}]}, open(os.environ["SPEC"], "w"))
`)
	p.env = p.env.With("GPUSHARD_SIMULATE", "2xsm_90").With("SPEC", p.path("spec.json"))
	p.run("--output-on-failure").Want(t, 0)
	p.wantStatuses(map[string]result.Status{"describe": result.Passed, "pair": result.Passed})
}

func TestCtestKeepsTestsApart(t *testing.T) {
	const alone = `"mkdir busy || exit 1; sleep 0.1; rmdir busy"`
	p := newProject(t, harness.DebianCtest, fmt.Sprintf(`sh(lock-1 %[1]s RESOURCE_LOCK port)
sh(lock-2 %[1]s RESOURCE_LOCK port)
sh(serial %[1]s RUN_SERIAL ON)
sh(free-1 %[1]s)
sh(free-2 %[1]s)
sh(second "test -e first" DEPENDS first)
sh(first "sleep 0.1; touch first")`, alone))
	p.run("-E", "free").Want(t, 0)
	p.run("-j1", "-R", "free").Want(t, 0)
	p.env = p.env.With("CTEST_PARALLEL_LEVEL", "1")
	p.run("-R", "free").Want(t, 0)
}

func TestAFixturesServerOutlivesItsSetUpAndHoldsNoGPU(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `sh(start "(await asked; touch answered) >/dev/null 2>&1 &" FIXTURES_SETUP server)
sh(client "touch asked; await answered" FIXTURES_REQUIRED server ENVIRONMENT GPUSHARD_TEST_COUNT=2 TIMEOUT 60)`)
	p.run("--wait=1m").Want(t, 0)
}

func TestTheLongestStartsFirst(t *testing.T) {
	forEachCtest(t, func(t *testing.T, version string) {
		p := newProject(t, version, `sh(a true)`+"\n"+`sh(b true)`+"\n"+`sh(long "sleep 2")`+"\n"+`sh(costly true COST 1)`)
		first := func(r harness.Result) string {
			_, after, _ := strings.Cut(r.Want(t, 0).Stdout, "Start ")
			return strings.Fields(after)[1]
		}
		p.same("the first test", []string{"a", "costly", "long", "a"}, []string{
			first(p.run("-E", "costly")), first(p.run("--history=other.json", "-R", "^a|costly")), first(p.run("-E", "costly")), first(p.run("-j1", "-E", "costly")),
		})
	})
}

func TestRulesAndResourceGroupsGiveNeeds(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `sh(by-name true)
sh(by-label true LABELS multi)
sh(two-groups true RESOURCE_GROUPS "2,gpus:100")
sh(most true RESOURCE_GROUPS "gpus:60")
sh(third true RESOURCE_GROUPS "gpus:30")
sh(one-slot true RESOURCE_GROUPS "gfx942:1")
sh(no-gpu-group true RESOURCE_GROUPS "2,ports:1")`)
	p.write("gpushard.toml", "[[test]]\nmatch = 'by-n*'\ncount = 0\n[[test]]\ntags = ['multi']\ncount = 2\n")
	p.write("build/spec.json", `{"version": {"major": 1, "minor": 0}, "local": [{"gfx942": [{"id": "0"}]}]}`)
	p.env = p.env.With("GPUSHARD_JOBS_PER_GPU", "4").With("GPUSHARD_SETTINGS", p.path("gpushard.toml"))
	listed := func(args ...string) (lines []string) {
		for line := range strings.Lines(p.run(append([]string{"--dry-run"}, args...)...).Want(t, 0).Stdout) {
			lines = append(lines, strings.Join(strings.Fields(line), " "))
		}
		return lines[1:]
	}
	p.same("the list", []string{
		"by-name no GPU rule at gpushard.toml:1",
		"by-label 2 whole GPUs rule at gpushard.toml:4",
		"two-groups 2 whole GPUs RESOURCE_GROUPS",
		"most a whole GPU RESOURCE_GROUPS",
		"third 1/3 of a GPU RESOURCE_GROUPS",
		"one-slot 1/4 of a GPU RESOURCE_GROUPS",
		"no-gpu-group 1/4 of a GPU default",
	}, listed())
	p.same("the list", []string{"one-slot a whole GPU RESOURCE_GROUPS"}, listed("-R", "one-slot", "--resource-spec-file", "spec.json"))
}

func TestALauncherLandsOnTheLease(t *testing.T) {
	for name, c := range map[string]struct{ pool, environment, want string }{
		"RAPIDS": {"4xsm_90", "A=b", "2,3 id:2,slots:50 id:3,slots:50"},
		"Kokkos": {"4xsm_90", "CTEST_KOKKOS_DEVICE_TYPE=gpus", "2,3 id:0,slots:50 id:1,slots:50"},
		"HIP":    {"4xgfx942", "A=b", "2,3 id:0,slots:50 id:1,slots:50"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, harness.DebianCtest, `sh(a "note $GPUSHARD_LEASED_GPUS $CTEST_RESOURCE_GROUP_0_GPUS $CTEST_RESOURCE_GROUP_1_GPUS"
				RESOURCE_GROUPS "2,gpus:50" ENVIRONMENT `+c.environment+")")
			p.write("build/spec.json", `{"version": {"major": 1, "minor": 0}, "local": [{"gpus": [{"id": "0", "slots": 100}]}]}`)
			for _, spec := range [][]string{nil, {"--resource-spec-file", "spec.json"}} {
				p.run(append([]string{"--simulate", c.pool, "--gpus=2,3"}, spec...)...).Want(t, 0)
				p.same("notes", []string{c.want}, p.notes())
			}
		})
	}
}

func TestASkipForWantOfGPUsGetsThePool(t *testing.T) {
	forEachCtest(t, func(t *testing.T, version string) {
		p := newProject(t, version, `sh(by-code "test $GPUSHARD_LEASED_GPUS = 0,1 && exit 1; echo needs at least 2 GPUs; exit 77" SKIP_RETURN_CODE 77)
sh(by-pattern "test $GPUSHARD_LEASED_GPUS = 0,1 || echo SKIPPED: requires 2 devices" SKIP_REGULAR_EXPRESSION SKIPPED)`)
		ours := p.run("-V").Want(t, 8)
		p.same("verdicts", []string{"[#1 by-code Failed]", "[#2 by-pattern Passed]"}, verdicts(ours.Stdout)[:2])
		p.wantStatuses(map[string]result.Status{"by-code": result.Failed, "by-pattern": result.Passed})
	})
}

func TestASkipWithNoReasonIsTriedWithThePool(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `sh(silent "test $GPUSHARD_LEASED_GPUS = 0,1 && exit 1; exit 77" SKIP_RETURN_CODE 77)
sh(vague "test $GPUSHARD_LEASED_GPUS = 0,1 || echo Waiving test." SKIP_REGULAR_EXPRESSION Waiving)
sh(always "exit 77" SKIP_RETURN_CODE 77)
sh(cpu "exit 77" SKIP_RETURN_CODE 77 ENVIRONMENT GPUSHARD_TEST_COUNT=0)`)
	// The second run gives the pool at once only to the tests that ran with it.
	for _, widened := range [][]string{{"always", "silent", "vague"}, {"always"}} {
		p.run().Want(t, 8)
		p.wantStatuses(map[string]result.Status{"silent": result.Failed, "vague": result.Passed, "always": result.Skipped, "cpu": result.Skipped})
		summary := report.Summarize(p.report())
		p.same("widened", widened, sorted(summary.Widened))
		if len(summary.PoolTooSmall) > 0 {
			t.Errorf("the pool is called too small for %v", summary.PoolTooSmall)
		}
	}
}

func TestRetriesFollowCtestsVerdict(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `sh(flaky "test -e once || echo ERROR; touch once" FAIL_REGULAR_EXPRESSION ERROR)
sh(expected "note ran; exit 1" WILL_FAIL ON)`)
	p.run("--retries=1").Want(t, 0, "100% tests passed")
	p.wantStatuses(map[string]result.Status{"flaky": result.Flaky, "expected": result.Passed})
	p.same("notes", []string{"ran"}, p.notes())
}

func TestATestWithoutItsLeaseNeverPasses(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `sh(a "exit 1" WILL_FAIL ON ENVIRONMENT GPUSHARD_TEST_COUNT=3)
sh(b true PASS_REGULAR_EXPRESSION ".*" ENVIRONMENT GPUSHARD_TEST_COUNT=3)`)
	p.run().Want(t, 8, "2 tests failed out of 2")
	p.wantStatuses(map[string]result.Status{"a": result.Infrastructure, "b": result.Infrastructure})
}

func TestWorkaroundsSelectByLabelAndCanBeTried(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `sh(affected "test $SAFE_MODE" LABELS old-driver)`+"\n"+`sh(other "note ran $SAFE_MODE")`)
	p.write("gpushard.toml", "[[workaround]]\nname = 'safe'\ntags = ['old-driver']\nenv = { SAFE_MODE = '1' }\nreason = 'it fails'\nexpires = 2999-01-01\n")
	p.env = p.env.With("GPUSHARD_SETTINGS", p.path("gpushard.toml"))
	p.run().Want(t, 0, "applying workaround safe")
	p.same("notes", []string{"ran"}, p.notes())
	harness.Run(t, p.path("build"), p.env, append([]string{"gpushard", "workarounds", "verify", "safe", "--"}, p.command()...)...).
		Want(t, 0, "still needed", "other (Skipped)")
}

func TestNumbersOfAShardNeverChooseARerun(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `sh(a true)`+"\n"+`sh(b false)`)
	p.run("--num-shards=2", "--run-shard=2").Want(t, 8, "1 - b (Failed)")
	harness.Run(t, p.path("build"), p.env, p.ctest, "--rerun-failed").Want(t, 8, "b (Failed)")
}

func TestTheCommandToRerunRunsATestWhoseNameLooksLikeASecret(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `sh(Sort/key=int false)`+"\n"+`sh(other true)`)
	p.run().Want(t, 8)
	harness.Run(t, p.path("build"), p.env, p.report().Rerun...).Want(t, 8, "1 tests failed out of 1")
}

func TestTestsThatTakeSeveralProcessorsStillFillThePool(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `sh(a "touch a; await b" PROCESSORS 4 TIMEOUT 60)`+"\n"+`sh(b "touch b; await a" PROCESSORS 4 TIMEOUT 60)`)
	p.run("-j8").Want(t, 0)
}

func TestStopOnFailureLeavesTheRestUnrun(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `sh(a false)`+"\n"+`sh(b true)`)
	p.run("-j1", "--stop-on-failure").Want(t, 8)
	p.wantStatuses(map[string]result.Status{"a": result.Failed, "b": result.NotRun})
}

func TestShardsCoverTheSuiteAndEachHasItsFixtures(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `sh(up "note up" FIXTURES_SETUP f)
sh(down "note down" FIXTURES_CLEANUP f)
sh(a "note a" FIXTURES_REQUIRED f)
sh(b "note b" FIXTURES_REQUIRED f)
sh(c "note c" DEPENDS a)`)
	var all []string
	for _, shard := range []string{"1", "2", "3"} {
		p.write("build/notes", "")
		p.run("--num-shards=3", "--run-shard="+shard, "--report-dir=../shard"+shard).Want(t, 0)
		all = append(all, strings.Join(sorted(p.notes()), " "))
	}
	p.same("the shards", []string{"", "a c down up", "b down up"}, sorted(all))
	harness.Run(t, p.dir, p.env, "gpushard", "report", "--report-dir=merged", "--merge", "shard1", "shard2", "shard3").Want(t, 0)
	p.run("--num-shards=3", "--run-shard=1", "-I", "1,2").Want(t, 2, "select by name or label")
}
