"""Spreads a pytest's items over leased GPUs. docs/design.md has the design."""

import os
import sys
from typing import Any

PLUGIN = "gpushard_hooks.pytest.plugin"

# The folder of the socket that the plugin calls.
folder = ""


def activate(module: Any, hook_dir: str) -> None:
    """Makes any pytest that this process runs load the plugin."""
    global folder
    if sys.hexversion < 0x03080000 or not hasattr(module, "version_tuple"):  # new in pytest 7
        sys.stderr.write("gpushard: this pytest has no GPU leases; they need pytest 7 and Python 3.8\n")
        return
    folder = hook_dir
    os.environ["PYTEST_PLUGINS"] = ",".join([*other_plugins(), PLUGIN])


def other_plugins() -> "list[str]":
    """Returns what the user has put in PYTEST_PLUGINS."""
    return [name for name in os.environ.get("PYTEST_PLUGINS", "").split(",") if name not in ("", PLUGIN)]
