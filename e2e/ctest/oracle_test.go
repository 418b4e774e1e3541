package ctest_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/result"
)

var builtGoogletest = flag.String("googletest", "", "a build `FOLDER` of googletest with gtest_build_tests, to compare all its tests")

func TestEveryKindOfVerdictIsAsInPlainCtest(t *testing.T) {
	forEachCtest(t, func(t *testing.T, version string) {
		p := newProject(t, version, "")
		if err := os.CopyFS(p.path("build"), os.DirFS("testdata/verdicts")); err != nil {
			t.Fatal(err)
		}
		ours := p.wantAsPlain(".", "--test-dir", "build", "--output-on-failure").Want(t, 8, "broken")
		// Had gpushard judged an attempt otherwise than ctest, its retries would be wrong.
		if strings.Contains(ours.Stderr, "judged it a failure") || strings.Contains(ours.Stdout+ours.Stderr, "/gpushard-ctest") {
			t.Errorf("ctest overruled a verdict, or showed the private folder:\n%s%s", ours.Stdout, ours.Stderr)
		}
		p.wantAsPlain("build", "-L", "quick")
		p.wantAsPlain("build", "--rerun-failed").Want(t, 8, "out of 1")
		p.wantAsPlain("build", "-R", "runs-the-program").Want(t, 0, "out of 3")
		p.wantAsPlain("build", "-I", "1,5,2", "-E", "crashes")
		p.wantAsPlain("build", "-T", "Test", "-R", "^passes", "--overwrite", "Site=here")
	})
}

func TestACMakeProjectWithPresetsAndADashboard(t *testing.T) {
	forEachCtest(t, func(t *testing.T, version string) {
		p := newProject(t, version, "")
		p.write("CMakeLists.txt", `cmake_minimum_required(VERSION 3.20)
project(p NONE)
include(CTest)
add_test(NAME leased COMMAND sh -c [[echo $FROM_PRESET $GPUSHARD_WRAPPED >notes]])
add_test(NAME hangs COMMAND sleep 600)
add_test(NAME left-out COMMAND false)
add_test(NAME ignored COMMAND false)
file(WRITE ${CMAKE_BINARY_DIR}/CTestCustom.cmake "set(CTEST_CUSTOM_TESTS_IGNORE ignored)")
`)
		p.write("CMakePresets.json", `{"version": 2,
"configurePresets": [{"name": "c", "generator": "Ninja", "binaryDir": "${sourceDir}/build"}],
"testPresets": [
  {"name": "base", "hidden": true, "execution": {"timeout": 3}, "environment": {"FROM_PRESET": "set"}},
  {"name": "ci", "inherits": "base", "configurePreset": "c", "execution": {"jobs": 2}, "filter": {"exclude": {"name": "left-out"}}}]}`)
		harness.Run(t, p.dir, p.env, filepath.Join(filepath.Dir(p.ctest), "cmake"), "--preset", "c").Want(t, 0)
		p.wantAsPlain(".", "--preset", "ci").Want(t, 8, "timed out after 3s")
		p.same("notes", []string{"set 1"}, p.notes())

		p.run("-T", "Test", "-R", "leased").Want(t, 0)
		p.same("notes", []string{"1"}, p.notes())
		if files, _ := filepath.Glob(p.path("build/Testing/*/Test.xml")); len(files) != 1 {
			t.Errorf("the dashboard's files are %q", files)
		}
		harness.Run(t, p.dir, p.env, p.command("--preset", "no-such")...).Want(t, 1, "No such test preset")
		p.wantStatuses(map[string]result.Status{"(ctest)": result.Failed})
	})
}

func TestFilesOfCtestLandWhereTheyWould(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `sh(good true)`+"\n"+`sh(bad false)`)
	p.write("build/CTestCustom.cmake", `set(CTEST_CUSTOM_PRE_TEST "sh -c 'echo before >>${CMAKE_CURRENT_LIST_DIR}/notes'")`)
	for _, path := range []string{"junit.xml", "junit.xml", "new/junit.xml", "../junit.xml"} {
		_ = os.Remove(p.path("build/notes"))
		p.run("--output-junit", path, "-O", "ctest.log").Want(t, 8)
		if junit := harness.ReadFile(t, p.path("build/"+path)); !strings.Contains(junit, `failures="1"`) {
			t.Errorf("%s holds:\n%s", path, junit)
		}
		p.same("notes", []string{"before"}, p.notes())
	}
	p.same("the log's verdicts", 2, len(verdictLine.FindAllString(harness.ReadFile(t, p.path("build/ctest.log")), -1)))
	harness.Run(t, p.path("build"), p.env, p.ctest, "--rerun-failed").Want(t, 8, "1 tests failed out of 1")
	harness.Run(t, p.path("build"), p.env, p.report().Rerun...).Want(t, 8, "1 tests failed out of 1")
}

func TestRepeatedTestsAreOneRecord(t *testing.T) {
	forEachCtest(t, func(t *testing.T, version string) {
		p := newProject(t, version, `sh(second-time "test -e once || ! touch once")
sh(first-time "test ! -e twice && touch twice")`)
		p.run("--repeat", "until-pass:3", "-R", "second").Want(t, 0)
		p.wantStatuses(map[string]result.Status{"second-time": result.Flaky})
		p.run("--repeat", "until-fail:3").Want(t, 8)
		p.wantStatuses(map[string]result.Status{"second-time": result.Passed, "first-time": result.Failed})
		tests := p.report().Tests
		p.same("attempts", []int{2, 3}, []int{len(tests[0].Attempts), len(tests[1].Attempts)})
	})
}

func TestRunsWithNothingToDivide(t *testing.T) {
	forEachCtest(t, func(t *testing.T, version string) {
		p := newProject(t, version, `sh(a "note $GPUSHARD_LEASED_GPUS")`)
		p.run("-N").Want(t, 0, "Total Tests: 1")
		if _, err := os.Stat(p.path("report")); err == nil {
			t.Error("a listing wrote a report")
		}
		p.run("-R", "nothing").Want(t, 0, "No tests were found")
		p.run("-R", "nothing", "--no-tests=error").Want(t, 8)
		p.wantStatuses(map[string]result.Status{"(ctest)": result.Failed})
		p.run("--test-dir", "nowhere").Want(t, 1, "nowhere")
		p.run("--ctest", "no-such-ctest").Want(t, 2, "--ctest")

		p.write("build/script.cmake", `set(CTEST_RUN_CURRENT_SCRIPT 0)
execute_process(COMMAND sh -c "echo $GPUSHARD_LEASED_GPUS >notes")`)
		p.run("-S", "script.cmake").Want(t, 0, "ctest runs as one test")
		p.same("notes", []string{"0,1"}, p.notes())

		p.write("build/CTestTestfile.cmake", "add_test(a true)\nmessage(FATAL_ERROR damaged)\n")
		plain := harness.Run(t, p.path("build"), p.env, p.ctest)
		p.run().Want(t, plain.Code, "damaged")
	})
}

func TestDiscoveredTestsHaveLeases(t *testing.T) {
	p := newProject(t, "4", `discover_tests(COMMAND sh cases.sh DISCOVERY_ARGS list DISCOVERY_MATCH "^(.+)$" TEST_NAME "case.\\1" TEST_ARGS "\\1")`)
	p.write("build/cases.sh", `case $1 in list) echo good; echo bad;; *) echo $GPUSHARD_WRAPPED >>notes; test $1 = good;; esac`)
	p.wantAsPlain("build")
	p.same("notes", []string{"1", "1"}, p.notes())
}

// Building all of googletest's tests takes minutes, so without -googletest this builds a few small
// ones. The others then lack their programs, which both ways must report alike.
func TestGoogletestsOwnSuite(t *testing.T) {
	p := newProject(t, harness.DebianCtest, "")
	build, selected := *builtGoogletest, "."
	if build == "" {
		const source = "/usr/src/googletest"
		if _, err := os.Stat(source); err != nil {
			harness.Missing(t, source)
		}
		build, selected = p.path("build"), "skip|premature|death-test-test"
		harness.Run(t, p.dir, p.env, harness.Tool(t, "cmake"), "-GNinja", "-S", source, "-B", build, "-DBUILD_GMOCK=OFF", "-Dgtest_build_tests=ON").Want(t, 0)
		harness.Run(t, build, p.env, harness.Tool(t, "ninja"), fmt.Sprint("-j", runtime.NumCPU()),
			"gtest_skip_test", "gtest_skip_in_environment_setup_test", "gtest_premature_exit_test").Want(t, 0)
	}
	ours := p.wantAsPlain(".", "--test-dir", build, "-R", selected)
	if !regexp.MustCompile(`gtest_skip_check_output_test \.+ +Passed`).MatchString(ours.Stdout) {
		t.Errorf("a test that must pass did not:\n%s", ours.Stdout)
	}
	t.Log(totalsLine.FindAllString(ours.Stdout, -1))
}
