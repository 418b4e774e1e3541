"""Hands lit and pytest to gpushard, and leaves every other Python program as it was.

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
# The module by which each tool is known, and the socket that is there if it is to be taken over.
SOCKETS = {"lit.main": "lit.socket", "pytest": "pytest.socket"}


class ToolFinder:
    """Finds a tool's module as Python would, and takes the tool over once that has loaded."""

    is_gpushards = True  # the hooks of nested runs must not ask each other

    def find_spec(self, name, path, target=None):
        # type: (str, Any, ModuleType | None) -> ModuleSpec | None
        if name not in SOCKETS or not os.path.exists(os.path.join(HOOK_DIR, SOCKETS[name])):
            return None
        for finder in sys.meta_path:
            if not hasattr(finder, "is_gpushards") and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    spec.loader = ToolLoader(spec.loader)  # type: ignore[assignment]
                    return spec
        return None


class ToolLoader:
    """A module loader that takes the tool over once the module has run."""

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
            if module.__name__ == "pytest":
                from gpushard_hooks.pytest import activate as take_over
            else:
                from gpushard_hooks.lit.takeover import wrap_main as take_over
        finally:
            sys.path.remove(HOOK_DIR)
        take_over(module, HOOK_DIR)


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
    sys.meta_path.insert(0, ToolFinder())
if __name__ == "sitecustomize":
    run_hidden_sitecustomize()
