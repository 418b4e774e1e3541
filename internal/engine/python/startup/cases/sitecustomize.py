"""Installs the hook for absltest and unittest, then runs the sitecustomize that this one hides."""

import importlib.machinery
import importlib.util
import os
import sys


def _run_hidden() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    folders = [os.path.abspath(folder) for folder in sys.path]
    later = [folder for folder in folders[folders.index(here) :] if folder != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec is not None and spec.loader is not None:
        module = importlib.util.module_from_spec(spec)
        sys.modules["sitecustomize"] = module
        spec.loader.exec_module(module)


if "GPUSHARD_CASES" in os.environ:
    from gpushard_hooks import cases

    cases.hook_unittest()
_run_hidden()
