package lit_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"gpushard/e2e/harness"
)

const googletestConfig = `
config.test_format = lit.formats.GoogleTest("bin", "Tests")
config.environment.update(LOG=top + "/log", BREAK=lit_config.params.get("break", ""))
`

func TestGoogletest(t *testing.T) {
	if _, err := os.Stat("/usr/include/gtest/gtest.h"); err != nil {
		harness.Missing(t, "libgtest-dev")
	}
	program := filepath.Join(harness.Dir(t), "CaseTests")
	build := sync.OnceValue(func() harness.Result {
		return harness.Run(t, "", harness.Env(t), harness.Tool(t, "g++"), "testdata/cases.cc", "-o", program, "-lgtest_main", "-lgtest", "-pthread")
	})
	forEachLit(t, func(t *testing.T, version int) {
		build().Want(t, 0)
		s := newSuite(t, version, map[string]string{"lit.cfg": googletestConfig})
		s.write("tests/bin/CaseTests", "#!/bin/sh\nexec "+program+" \"$@\"\n")
		wantEachCaseOnce := func(fix string) {
			t.Helper()
			s.wantEqual([]string{"Plain.A=", "Plain.B=", "Plain.C=", "Scan.A=" + fix, "Scan.B=" + fix}, slices.Sorted(slices.Values(s.take("log"))))
		}

		// Machines with different numbers of cores must still agree on the shards.
		for shard, cpus := range []string{"0", "0-999"} {
			harness.Run(t, s.dir, s.env, "taskset", "-c", cpus, "litshim", "--num-shards=2", fmt.Sprint("--run-shard=", shard+1), "tests").Want(t, 0)
		}
		wantEachCaseOnce("")

		s.write("gpushard.toml", `[[workaround]]
name = "scan"
match = "bin/CaseTests/*"
cases = "Scan.*"
env = { FIX = "yes" }
reason = "a bug"
expires = 2999-01-01
`)
		s.wantEqual(0, strings.Count(s.run().Want(t, 0, "Passed: 5").Stderr, "warning"))
		wantEachCaseOnce("yes")
		for _, broken := range []string{"Scan.B", "Plain.B"} {
			got := s.run("-Dbreak="+broken).Want(t, 1, "Passed: 4", "Failed: 1")
			if version >= 15 {
				got.Want(t, 1, "case "+broken+": testdata/cases.cc:19 Expected: ")
			}
			if _, failed, _ := strings.Cut(got.Stdout, "Failed Tests (1):"); !strings.Contains(strings.ReplaceAll(failed, "/", "."), broken) {
				t.Errorf("lit does not blame %s:\n%s", broken, got.Stdout)
			}
			wantEachCaseOnce("yes")
		}
		if version >= 15 {
			shards := s.read("report/shard-0.xml") + s.read("report/shard-1.xml")
			s.wantEqual(5, strings.Count(shards, "<testcase "))
			s.wantEqual(1, strings.Count(shards, "<failure "))
		}
		s.run("-Dbreak=on two").Want(t, 1, "a case skipped (needs 2 GPUs)", "Failed Tests (1)")
		s.run("--gpu-no-learn", "-Dbreak=then skip").Want(t, 1, "since its retry skipped")
		// The program gains a case, which moves the failed one to another slice.
		s.write("tests/bin/CaseTests", "#!/bin/sh\nGTEST_FILTER=-Plain.A exec "+program+" \"$@\"\n")
		s.write("gpushard.toml", "")
		s.run("-Dbreak=Plain.B").Want(t, 1, "Failed: 1")
		s.write("tests/bin/CaseTests", "#!/bin/sh\nexec "+program+" \"$@\"\n")
		s.run("--gpu-rerun-failed", "-Dbreak=Plain.B").Want(t, 1, "Failed Tests (1)")
		left, _ := filepath.Glob(s.path("tests/bin/*.json"))
		s.wantEqual([]string(nil), left)
	})
}
