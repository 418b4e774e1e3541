package ctest_test

import (
	"os"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

// buildCases makes the googletest program "cases".
func (p *project) buildCases() {
	t := p.T
	if _, err := os.Stat("/usr/include/gtest/gtest.h"); err != nil {
		harness.Missing(t, "libgtest-dev")
	}
	p.write("cases.cc", `#include <gtest/gtest.h>
TEST(A, Nan1) { FAIL() << "got NaN"; }
TEST(A, Nan2) { FAIL() << "got NaN"; }
TEST(A, Skips) { GTEST_SKIP(); }
TEST(A, Two) { EXPECT_EQ(1, 2); }
TEST(A, Three) { EXPECT_EQ(1, 3); }
`)
	harness.Run(t, p.dir, p.env, harness.Tool(t, "g++"), "cases.cc", "-o", "cases", "-lgtest_main", "-lgtest", "-pthread").Want(t, 0)
}

func TestFailuresAreGroupedByGoogletestsMessage(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `foreach(name Nan1 Nan2 Two Three)
  add_test(${name} ../cases --gtest_filter=A.${name})
endforeach()
set_tests_properties(Nan2 Three PROPERTIES FAIL_REGULAR_EXPRESSION FAILED)
`)
	p.buildCases()
	got := p.run().Want(t, 8, "2 tests failed with one message: Failed got NaN")
	p.same("groups", 1, strings.Count(got.Stderr, "with one message"))
}

// gtest_discover_tests makes a test of each case, so one of a workaround's two groups is always empty.
func TestAWorkaroundsEmptyGroupChangesNoVerdict(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `foreach(name Nan1 Nan2 Two Skips)
  add_test(${name} ../cases --gtest_filter=A.${name})
endforeach()
add_test(None ../cases --gtest_filter=B.*)
set_tests_properties(Nan1 PROPERTIES WILL_FAIL ON)
set_tests_properties(Nan2 None PROPERTIES PASS_REGULAR_EXPRESSION "got NaN")
set_tests_properties(Skips PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
`)
	p.buildCases()
	p.write("gpushard.toml", "[[workaround]]\nname = 'w'\nmatch = '*'\ncases = 'A.Skips'\nenv = { FIX = '1' }\nreason = 'a bug'\nexpires = 2999-01-01\n")
	p.env = p.env.With("GPUSHARD_SETTINGS", p.path("gpushard.toml"))
	p.wantAsPlain("build").Want(t, 8, "2 tests failed out of 5")
}

func TestAWorkaroundsGroupsReachAFileInTheTestsFolder(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `add_test(flag ../cases --gtest_filter=A.Two:A.Skips --gtest_output=xml:flag.xml)
add_test(env env GTEST_OUTPUT=xml:env.xml ../cases --gtest_filter=A.Two:A.Skips)
`)
	p.buildCases()
	p.write("gpushard.toml", "[[workaround]]\nname = 'w'\nmatch = '*'\ncases = 'A.Two'\nenv = { FIX = '1' }\nreason = 'a bug'\nexpires = 2999-01-01\n")
	p.env = p.env.With("GPUSHARD_SETTINGS", p.path("gpushard.toml"))
	p.run().Want(t, 8)
	for _, file := range []string{"build/flag.xml", "build/env.xml"} {
		p.same("the cases in "+file, 2, strings.Count(harness.ReadFile(t, p.path(file)), "<testcase "))
	}
}

func TestACaseThatCrashesAndThenSkipsFailsItsProgram(t *testing.T) {
	p := newProject(t, harness.DebianCtest, "add_test(all sh ../program)\n")
	p.buildCases()
	p.write("program", `test -e again || { touch again; printf '[ RUN      ] A.Skips\nGPU Hang\n'; exit 1; }
echo '[       OK ] A.Other (0 ms)'; exec ../cases --gtest_filter=A.Skips
`)
	p.run().Want(t, 8, "since its retry skipped")
}
