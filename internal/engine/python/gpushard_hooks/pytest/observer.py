"""Gathers what a worker's hooks see of one item."""

from __future__ import annotations

import copy
import time
import warnings
from typing import Any, Callable, Iterator

import pytest

from gpushard_hooks.channel import Channel
from gpushard_hooks.pytest import events


def _is_subtest(report: pytest.TestReport) -> bool:
    return type(report) is not pytest.TestReport


class Observer:
    """Turns an item's reports into events for the controller and a verdict for gpushard."""

    def __init__(self, channel: Channel, config: pytest.Config) -> None:
        self._channel, self._config = channel, config
        self.begin([])

    def begin(self, fixtures_to_time: list[str]) -> None:
        self._to_time, self._fixture_seconds = fixtures_to_time, 0.0
        self._events: list[events.Event] = []
        # The failures that pytest counted and a hook then rewrote, as they were, by their reports' IDs.
        self._rewritten: dict[int, pytest.TestReport] = {}

    def pytest_runtest_logstart(self) -> None:
        self._events.append(("start", None))

    def pytest_runtest_logfinish(self) -> None:
        self._events.append(("finish", None))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Iterator[None]:
        session: Any = self._config.pluginmanager.get_plugin("session")
        failure, counted = report.failed and copy.copy(report), session.testsfailed
        yield
        if failure and not report.failed and session.testsfailed > counted:
            self._rewritten[id(report)] = failure  # the controller must count it too, and has the same hook
        self._events.append(("report", report))
        if not _is_subtest(report) and report.when != "teardown" and (report.failed or report.sections):
            # A crash in a later phase would lose it.
            text = events.failure_text(report) if report.failed else events.sections_text(report)
            self._channel.send("so-far", None, [text.encode(errors="replace")])

    def pytest_warning_recorded(
        self, warning_message: warnings.WarningMessage, when: str, nodeid: str
    ) -> None:
        if when == "runtest":
            self._events.append(events.warning_event(warning_message, nodeid))

    @pytest.fixture(scope="session")
    def record_testsuite_property(self) -> Callable[[str, object], None]:
        """Records a property of the suite in the file of --junitxml."""
        return lambda name, value: self._events.append(("suite-property", (name, str(value))))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        began = time.monotonic()
        yield
        if fixturedef.argname in self._to_time:
            self._fixture_seconds += time.monotonic() - began

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_setup(self) -> None:
        if self._to_time:
            self._channel.send("set-up", {"seconds": self._fixture_seconds})
            self._to_time = []

    def conclude(self) -> tuple[dict[str, Any], bytes, str]:
        """Returns the verdict, the packed events, and the text of the failures and the output."""
        self._drop_withdrawn_failures()
        self._events = [(kind, self._rewritten.get(id(data), data)) for kind, data in self._events]
        reports = [data for kind, data in self._events if kind == "report"]
        failures, skips = [r for r in reports if r.failed], [r for r in reports if r.skipped]
        verdict: dict[str, Any] = {
            "status": "passed",
            "skips": [events.summary(r) for r in skips if not hasattr(r, "wasxfail")],
            "xfails": [events.summary(r) for r in skips if hasattr(r, "wasxfail")],
        }
        if failures:
            verdict.update(status="failed", message=events.summary(failures[0]))
        elif not any(r.passed and r.when == "call" for r in reports):
            verdict.update(status="skipped", message=events.summary(skips[0]) if skips else "")
        elif any(r.outcome == "rerun" for r in reports):
            verdict.update(status="flaky", message="passed when pytest ran it again")
        # Each report repeats the output of the phases before it.
        text = "".join(f"{r.longreprtext}\n" for r in failures) + "".join(
            map(events.sections_text, reports[-1:])
        )
        packed = [(kind, self._serialize(data) if kind == "report" else data) for kind, data in self._events]
        return verdict, events.pack(packed), text

    def _drop_withdrawn_failures(self) -> None:
        """A rerun plugin withdraws the failed subtests of an earlier try from the terminal's counts."""
        reporter = self._config.pluginmanager.get_plugin("terminalreporter")
        if reporter:
            counted = {id(report) for reports in reporter.stats.values() for report in reports}
            self._events = [
                (kind, data)
                for kind, data in self._events
                if kind != "report" or not (_is_subtest(data) and data.failed) or id(data) in counted
            ]
            reporter.stats.clear()

    def _serialize(self, report: pytest.TestReport) -> Any:
        return self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
