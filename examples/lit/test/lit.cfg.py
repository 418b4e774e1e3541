import os

import lit.formats

config.name = "example"
config.suffixes = [".test"]
config.test_format = lit.formats.ShTest(execute_external=True)
config.test_source_root = os.path.dirname(__file__)
