"""Hands lit's main function to litshim, and leaves every other Python program as it was.

Each Python that the build starts runs this file, so it keeps to syntax that Python 2 accepts and
imports nothing that start-up has not already loaded.
"""

import os
import sys

MYPY = False
if MYPY:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

HOOK_DIR = os.path.dirname(os.path.abspath(__file__))


class LitFinder:
    """Finds lit.main as Python would, and wraps its main function."""

    def find_spec(self, name, path, target=None):
        # type: (str, Any, ModuleType | None) -> ModuleSpec | None
        if name != "lit.main":
            return None
        for finder in sys.meta_path:
            if type(finder).__name__ != "LitFinder" and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    spec.loader = LitLoader(spec.loader)  # type: ignore[assignment]
                    return spec
        return None


class LitLoader:
    """A module loader that wraps main once the module has run."""

    def __init__(self, loader):
        # type: (Any) -> None
        self.loader = loader

    def __getattr__(self, name):
        # type: (str) -> Any
        return getattr(self.loader, name)

    def exec_module(self, module):
        # type: (Any) -> None
        self.loader.exec_module(module)
        sys.path.insert(0, HOOK_DIR)
        try:
            from gpushard_hooks.lit import takeover
        finally:
            sys.path.remove(HOOK_DIR)
        takeover.wrap_main(module, HOOK_DIR)


def run_hidden_sitecustomize():
    # type: () -> None
    """Imports the sitecustomize that this one hides, if there is one."""
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HOOK_DIR]
if sys.version_info >= (3,):
    sys.meta_path.insert(0, LitFinder())
if __name__ == "sitecustomize":
    run_hidden_sitecustomize()
