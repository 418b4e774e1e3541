"""What xdist's options and hooks mean here. xdist itself starts nothing."""

from __future__ import annotations

import argparse
import sys
import uuid
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import pytest


@dataclass
class Spread:
    """How the user asked for the items to be spread."""

    cap: int = 0
    dist: str = "no"
    # With xdist and -n, workers look like xdist's, so that the suite's own measures against clashes apply.
    nodes: list[Any] = field(default_factory=list)


def take_options(config: pytest.Config, args: list[str]) -> Spread:
    """Without xdist, removes -n and --dist from args, since pytest would refuse them."""
    if hasattr(config.known_args_namespace, "numprocesses"):
        return Spread()
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-n", "--numprocesses", default="auto")
    parser.add_argument("--dist", default="no")
    options, args[:] = parser.parse_known_args(args)
    if options.numprocesses in ("auto", "logical"):
        return Spread(dist=options.dist)
    if not options.numprocesses.isdigit():
        raise pytest.UsageError(f"-n takes a number or auto, not {options.numprocesses!r}")
    return Spread(max(int(options.numprocesses), 1), options.dist)


def stand_down(config: pytest.Config, spread: Spread) -> None:
    """Reads the options as xdist has settled them, and keeps it from starting its own workers."""
    options = config.option
    if not hasattr(options, "numprocesses") or not hasattr(options, "tx"):
        return
    count, run_id = len(options.tx), getattr(options, "testrunuid", None) or uuid.uuid4().hex
    spread.cap, spread.dist = 1 if options.numprocesses == 0 else count, options.dist
    spread.nodes = [_node(config, f"gw{number}", count, run_id) for number in range(count)]
    options.dist, options.tx = "no", []


def _node(config: pytest.Config, name: str, count: int, run_id: str) -> Any:
    """Returns the parts of xdist's WorkerController that plugins use in its hooks."""
    host = SimpleNamespace(platform=sys.platform, version_info=sys.version_info)
    return SimpleNamespace(
        config=config,
        gateway=SimpleNamespace(id=name, _rinfo=lambda: host),
        nodemanager=SimpleNamespace(roots=[]),
        workerinput={"workerid": name, "workercount": count, "testrunuid": run_id, "mainargv": sys.argv},
    )
