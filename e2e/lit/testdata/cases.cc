// Each case appends its name and FIX to the file LOG, and fails if BREAK names it. One can need two GPUs, or crash and then skip.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>

static std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

static void Record() {
  const auto* info = testing::UnitTest::GetInstance()->current_test_info();
  const std::string name = std::string(info->test_suite_name()) + "." + info->name();
  std::ofstream(Variable("LOG"), std::ios::app) << name + "=" + Variable("FIX") + "\n";
  EXPECT_NE(Variable("GPUSHARD_LEASED_GPUS"), "");
  EXPECT_NE(Variable("BREAK"), name);
  if (Variable("BREAK") == "on two" && name == "Plain.C") {
    if (Variable("GPUSHARD_LEASED_GPUS").find(',') == std::string::npos) GTEST_SKIP() << "needs 2 GPUs";
    FAIL();
  }
  if (Variable("BREAK") == "then skip" && name == "Plain.C") {
    if (std::ifstream(Variable("LOG") + ".crashed")) GTEST_SKIP();
    std::ofstream(Variable("LOG") + ".crashed") << name;
    std::cerr << "GPU Hang\n";
    std::abort();
  }
}

TEST(Plain, A) { Record(); }
TEST(Scan, A) { Record(); }
TEST(Plain, B) { Record(); }
TEST(Scan, B) { Record(); }
TEST(Plain, C) { Record(); }
