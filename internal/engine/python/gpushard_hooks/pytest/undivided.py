"""Runs that stay in one process, under one lease."""

from __future__ import annotations

import os
import sys
from typing import Any

import pytest

from gpushard_hooks.channel import Channel
from gpushard_hooks.pytest.events import failure_text, summary

_OPTIONS = {
    "usepdb": "--pdb",
    "trace": "--trace",
    "stepwise": "--stepwise",
    "stepwise_skip": "--stepwise-skip",
    "stepwise_reset": "--stepwise-reset",
    "setuponly": "--setup-only",
    "setupplan": "--setup-plan",
    "looponfail": "--looponfail",
    "tx": "--tx",
}
# Every rank of a launcher must run the same items in the same order.
_LAUNCHERS = {
    "OMPI_COMM_WORLD_SIZE": "mpirun",
    "MPI_LOCALRANKID": "mpirun",
    "TORCHELASTIC_RUN_ID": "torchrun",
}


def launcher() -> str:
    """Returns what started this process as one of several ranks, or an empty string."""
    found = [launcher for name, launcher in _LAUNCHERS.items() if name in os.environ]
    if os.environ.keys() & {"PMI_SIZE", "PMIX_RANK"} and os.environ.get("SLURM_STEP_NUM_TASKS") != "1":
        found.append("an MPI launcher")
    return found[0] if found else ""


def reason(config: pytest.Config) -> str:
    """Returns what else keeps this run in one process, or an empty string."""
    options = config.known_args_namespace
    reasons = [flag for name, flag in _OPTIONS.items() if getattr(options, name, None)]
    if getattr(options, "dist", "") == "each":
        reasons.append("--dist each")
    if any(not isinstance(plugin, str) for plugin in config.invocation_params.plugins or ()):
        reasons.append("a plugin object given to pytest.main")
    if measuring_coverage() and not getattr(options, "cov_source", None):
        reasons.append("coverage run")
    return reasons[0] if reasons else ""


def measuring_coverage() -> Any:
    """Returns the running coverage.Coverage, or None."""
    measurer = getattr(sys.modules.get("coverage"), "Coverage", None)
    return measurer and measurer.current()


class Recorder:
    """Tells gpushard the verdicts, for its report."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._cases: list[dict[str, Any]] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed or report.skipped or (report.passed and report.when == "call"):
            case = {"name": report.nodeid, "status": report.outcome, "seconds": report.duration}
            text = failure_text(report) if report.failed else ""
            self._cases.append({**case, "message": summary(report), "text": text})

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Any:
        yield
        self._channel.send("finished", {"code": int(session.exitstatus), "cases": self._cases})
