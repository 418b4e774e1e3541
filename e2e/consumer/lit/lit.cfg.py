# ruff: noqa: F821
import lit.formats

config.name = "consumer"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest()
