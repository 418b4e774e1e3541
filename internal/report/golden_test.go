package report_test

import (
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/golden"

	"gpushard/internal/report"
	"gpushard/internal/result"
)

func withCases(test result.Test, cases string) result.Test {
	test.Attempts[len(test.Attempts)-1].FrameworkXML = []byte(`<testsuite name="Dot">` + cases + `</testsuite>`)
	return test
}

func exitedOne(name, output string) result.Test {
	test := ran(name, result.Failed, 0, 1, 0)
	test.Attempts[0].ExitCode, test.Attempts[0].Message, test.Attempts[0].Output = 1, "exited with code 1", output
	return test
}

// casesRun has all that a report says about cases, and secrets wherever they could be stored.
func casesRun() result.Run {
	dot := withCases(exitedOne("//gpu:dot_test", "logging in with opensesame\n"),
		`<testcase name="F32"/><testcase name="F16"><failure message="dot.cc:30&#10;got NaN for opensesame"/></testcase>`)
	dot.Log = "/out/testlogs/gpu/dot_test/test.log"
	const needsEight = `<testcase name="Ring"><skipped message="needs 8 devices"/></testcase>`
	ring := withCases(ran("//gpu:ring_test", result.Passed, 1, 2, 0, 1), needsEight)
	ring.Attempts[0].Shortfalls = []result.Shortfall{{Case: "Dot.Ring", Reason: "needs 8 devices", Of: result.Devices}}
	pair := ran("//gpu:pair_test", result.Skipped, 0, 1, 1)
	pair.Attempts[0].TooNarrow = true
	pair.Status, pair.Attempts = result.Passed, append(pair.Attempts, ran("", result.Passed, 2, 3, 0, 1).Attempts...)
	return result.Run{
		Tool: "bazel", Host: "node", Pool: gpus(0, 1), JobsPerGPU: 2, Start: at(0), End: at(3),
		Invocation: result.Invocation{
			Command: []string{"gpushard", "bazel", "test", "--config=rocm", "--test_env=DB_PASSWORD=opensesame", "//gpu/..."},
			Configs: []string{"rocm"}, Commit: "0123abcd", SettingsFile: "/src/gpushard.toml",
			Rerun: []string{"gpushard", "bazel", "test", "--test_env=DB_PASSWORD=opensesame", "--test_filter=Dot.*", "//gpu:dot_test"},
		},
		Tests: []result.Test{dot, ring, withCases(pair, `<testcase name="Pair"/>`), withCases(ran("//gpu:quiet_test", result.Passed, 0, 1, 0), `<testca`)},
	}
}

// commonFailureRun has many failures with one cause, and one with another that comes last.
func commonFailureRun() result.Run {
	run := result.Run{Tool: "lit", Pool: gpus(0), Start: at(0), End: at(1)}
	for i := range 40 {
		run.Tests = append(run.Tests, exitedOne(fmt.Sprintf("s :: %02d.mlir", i), fmt.Sprintf(
			"Exit Code: 1\n# RUN: at line 1\n# | %02d.mlir:%d:1: error: no kernel for gfx942\n# error: command failed with exit status: 1\n--\n", i, i)))
	}
	run.Tests = append(run.Tests, exitedOne("s :: silent-1", ""), exitedOne("s :: silent-2", ""), exitedOne("s :: wrong.mlir", "got 3, want 4\n"))
	return run
}

func TestGoldenTables(t *testing.T) {
	for name, run := range map[string]result.Run{"mixed": mixedRun(), "cases": casesRun(), "common-failure": commonFailureRun()} {
		var got strings.Builder
		report.Summarize(run).PrintTable(&got)
		golden.Assert(t, got.String(), "table-"+name+".txt")
	}
}

func TestGoldenFiles(t *testing.T) {
	for name, run := range map[string]result.Run{"mixed": mixedRun(), "cases": casesRun()} {
		dir := mustWrite(t, t.TempDir(), run)
		for file := range contents(t, dir) {
			if text := read(t, dir, file); strings.Contains(text, "opensesame") {
				t.Errorf("%s holds the secret", file)
			} else if file != report.PageFile {
				golden.Assert(t, text, name+"/"+file)
			}
		}
	}
}
