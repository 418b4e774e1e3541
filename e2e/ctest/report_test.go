package ctest_test

import (
	"os"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

func TestFailuresAreGroupedByGoogletestsMessage(t *testing.T) {
	p := newProject(t, harness.DebianCtest, `foreach(name Nan1 Nan2 Two Three)
  add_test(${name} ../cases --gtest_filter=A.${name})
endforeach()
set_tests_properties(Nan2 Three PROPERTIES FAIL_REGULAR_EXPRESSION FAILED)
`)
	if _, err := os.Stat("/usr/include/gtest/gtest.h"); err != nil {
		harness.Missing(t, "libgtest-dev")
	}
	p.write("cases.cc", `#include <gtest/gtest.h>
TEST(A, Nan1) { FAIL() << "got NaN"; }
TEST(A, Nan2) { FAIL() << "got NaN"; }
TEST(A, Two) { EXPECT_EQ(1, 2); }
TEST(A, Three) { EXPECT_EQ(1, 3); }
`)
	harness.Run(t, p.dir, p.env, harness.Tool(t, "g++"), "cases.cc", "-o", "cases", "-lgtest_main", "-lgtest", "-pthread").Want(t, 0)
	got := p.run().Want(t, 8, "2 tests failed with one message: Failed got NaN")
	p.same("groups", 1, strings.Count(got.Stderr, "with one message"))
}
