// Cases that log their name and the flags that they ran with.
#include <gtest/gtest.h>

#include <fstream>

static void Log(std::string name) {
  const char* flags = getenv("FLAGS");
  std::ofstream(getenv("MEET") + std::string("/googletest.log"), std::ios::app) << name + "=" + (flags ? flags : "") + "\n";
}

TEST(Context, kept_a) { Log("a"); }
TEST(Context, kept_b) { Log("b"); }
TEST(Context, dropped) { Log("dropped"); }
TEST(Plain, kept_c) { Log("c"); }
TEST(Plain, kept_d) { Log("d"); }
TEST(Plain, dropped) { Log("dropped"); }
