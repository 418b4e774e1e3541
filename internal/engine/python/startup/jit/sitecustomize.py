"""Points a JIT compiler at the cache folder for its own content, at the moment it is imported.

Only then is it known which copy is in use: a script may install another, activate a virtual
environment or change sys.path after gpushard has looked.
"""

import os
import sys

# Python 2 must be able to load this file, so its types are in comments.
MYPY = False
if MYPY:
    from typing import Any

HOOK_DIR = os.path.dirname(os.path.abspath(__file__))
JIT_FILE = os.path.join(HOOK_DIR, "gpushard_hooks", "jit.py")
# HOOK_DIR is ROOT/runs/ID/python.
ROOT = HOOK_DIR.rsplit(os.sep, 3)[0] + os.sep

# For each package, the caches that its import brings into use.
CACHES = {
    "jax": ["jax", "miopen"],
    "tensorflow": ["miopen"],
    "torch": ["inductor", "miopen"],
    "triton": ["triton"],
}


def load(spec):
    # type: (Any) -> Any
    import importlib.util

    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class ImportWatcher:
    """Finds nothing itself, and acts before the package reads its variables."""

    def __init__(self):
        # type: () -> None
        self.busy = False

    def find_spec(self, name, path, target=None):
        # type: (str, Any, Any) -> None
        if name not in CACHES or self.busy:
            return
        self.busy = True  # choosing the folders looks for these packages too
        try:
            import importlib.util

            spec = importlib.util.spec_from_file_location("gpushard_jit", JIT_FILE)
            load(spec).choose_folders(CACHES[name])
        except (ImportError, OSError, SyntaxError):  # the run is over, or this Python is too old
            for variable, value in list(os.environ.items()):
                if variable.endswith(("_CACHE_DIR", "_DB_PATH")) and value.startswith(ROOT):
                    del os.environ[variable]
        finally:
            self.busy = False


def run_hidden_sitecustomize():
    # type: () -> None
    """Runs the sitecustomize that this one hides, if there is one."""
    import importlib.machinery

    folders = [os.path.abspath(folder) for folder in sys.path]
    later = [folder for folder in folders[folders.index(HOOK_DIR) :] if folder != HOOK_DIR]
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != HOOK_DIR]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec is not None and spec.loader is not None:
        load(spec)


if sys.version_info >= (3,):
    sys.meta_path.insert(0, ImportWatcher())
    run_hidden_sitecustomize()
