"""Rules that give GPUs to Bazel's tests. They need no other repository, on Bazel 6 or later.

gpu_test: any test rule's target, with the GPUs that it needs.
gpushard_runner: a --run_under target that carries its gpushard.toml.
lit_test_suite: one cached test for each lit file.
"""

load("//rules/private:gpu_test.bzl", _gpu_test = "gpu_test")
load("//rules/private:lit.bzl", _lit_test_suite = "lit_test_suite")
load("//rules/private:runner.bzl", _gpushard_runner = "gpushard_runner")

gpu_test = _gpu_test
gpushard_runner = _gpushard_runner
lit_test_suite = _lit_test_suite
