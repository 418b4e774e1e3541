"""Runs a lit script whose #! line has a flag, such as -I, that makes Python ignore PYTHONPATH."""

import os
import runpy
import sys

if __name__ == "__main__":
    hook = runpy.run_path(os.path.join(os.path.dirname(__file__), "sitecustomize.py"))
    del sys.argv[0]
    if not sys.flags.isolated:
        sys.path.insert(0, os.path.dirname(os.path.realpath(sys.argv[0])))
    runpy.run_path(sys.argv[0], run_name="__main__")
