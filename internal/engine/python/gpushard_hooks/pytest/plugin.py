"""The plugin in the pytest that the user started. It calls gpushard and decides how to run.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from typing import Mapping

import pytest

import gpushard_hooks.pytest as package
from gpushard_hooks.channel import Channel, apply_changes
from gpushard_hooks.pytest import undivided
from gpushard_hooks.pytest.controller import Controller, hear
from gpushard_hooks.pytest.xdist import take_options

_LISTING_OPTIONS = "collectonly help version markers showfixtures show_fixtures_per_test cacheshow".split()  # noqa: SIM905

# An undivided run's lease lasts while its channel is open: until the process exits or runs pytest again.
_held: list[Channel] = []


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """Runs before any conftest, which may start a GPU runtime and so fix the GPUs that it sees."""
    while _held:
        _held.pop().connection.close()
    channel = _call()
    _hide_plugin(early_config)
    options = early_config.known_args_namespace
    listing = any(getattr(options, name, None) for name in _LISTING_OPTIONS)
    why_undivided = "" if listing else undivided.launcher() or undivided.reason(early_config)
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    hello = {
        "python": [sys.executable, *flags],
        "path": sys.path,
        "dir": os.getcwd(),
        "args": [str(arg) for arg in early_config.invocation_params.args],
        "listing": listing,
        "is_rank": bool(undivided.launcher()),
        "undivided": why_undivided,
    }
    channel.send("hello", hello, [b"\0".join(b"=".join(entry) for entry in os.environb.items())])
    setup = hear(channel).body
    _change_environment(early_config, setup)
    if why_undivided:
        _held.append(channel)
    else:
        early_config.add_cleanup(channel.connection.close)
    spread = take_options(early_config, args)
    if not listing:
        early_config.pluginmanager.register(_Environment(channel), "gpushard-environment")
    if setup["divided"]:
        early_config.pluginmanager.register(Controller(channel, spread), "gpushard-controller")
    elif not listing:
        early_config.pluginmanager.register(undivided.Recorder(channel), "gpushard-recorder")


class _Environment:
    """Tells gpushard the variables that conftests and modules have set, so that it can hide secret ones."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def pytest_collection_modifyitems(self) -> None:
        self._channel.send("environment", [f"{name}={value}" for name, value in os.environ.items()])


def pytest_configure(config: pytest.Config) -> None:
    declare_marker(config)


def declare_marker(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpushard(count=1, memory=None, exclusive=False): the GPUs it needs")


def _call() -> Channel:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(os.path.join(package.folder, "pytest.socket"))
    except OSError as error:
        connection.close()
        raise pytest.UsageError(f"cannot reach the gpushard that started this pytest: {error}") from error
    return Channel(connection)


def _hide_plugin(config: pytest.Config) -> None:
    """Leaves a pytest that a test starts to run inside that test's lease."""
    others = ",".join(package.other_plugins())
    changes = {"set": {"PYTEST_PLUGINS": others}} if others else {"unset": ["PYTEST_PLUGINS"]}
    _change_environment(config, changes)


def _change_environment(config: pytest.Config, changes: Mapping[str, object]) -> None:
    """The changes last for one run, since a script may call pytest.main again."""
    undo = apply_changes(os.environ, changes)

    def restore() -> None:
        apply_changes(os.environ, undo)

    config.add_cleanup(restore)
