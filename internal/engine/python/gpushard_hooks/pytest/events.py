"""Carries what a worker's hooks saw to the controller's hooks."""

from __future__ import annotations

import io
import pickle
import sys
import warnings
from typing import Any, Tuple

import pytest

Event = Tuple[str, Any]
_BASES: tuple[Any, ...] = (tuple, list, dict, int, float)


class _StandIn:
    """Prints as the object that it replaces did."""

    def __init__(self, text: str, representation: str) -> None:
        self._text, self._representation = text, representation

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return self._representation


class _PlainPickler(pickle.Pickler):
    """Reduces everything to built-in types, so that a recorded tensor does not reach a GPU again."""

    def reducer_override(self, value: Any) -> Any:
        if any(value is kind for kind in (_StandIn, str, *_BASES)):
            return NotImplemented
        for kind in _BASES:
            if isinstance(value, kind):
                return kind, (kind(value),)
        if isinstance(value, str):
            return str, ("".join(value),)
        return _StandIn, (str(value), repr(value))


def pack(value: object) -> bytes:
    packed = io.BytesIO()
    _PlainPickler(packed).dump(value)
    return packed.getvalue()


def unpack(blob: bytes) -> Any:
    return pickle.loads(blob)


def warning_event(warning: warnings.WarningMessage, nodeid: str) -> Event:
    category = warning.category
    where = (warning.filename, warning.lineno, nodeid)
    return "warning", (str(warning.message), category.__module__, category.__name__, *where)


def replay(item: pytest.Item, events: list[Event]) -> None:
    config, hook = item.config, item.ihook
    for kind, data in events:
        if kind == "start":
            hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        elif kind == "finish":
            hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        elif kind == "report":
            report = config.hook.pytest_report_from_serializable(config=config, data=data)
            report.nodeid = item.nodeid
            hook.pytest_runtest_logreport(report=report)
        elif kind == "warning":
            _replay_warning(hook, *data)
        elif kind == "suite-property":
            for plugin in config.pluginmanager.get_plugins():
                if hasattr(type(plugin), "add_global_property") and data not in plugin.global_properties:
                    plugin.add_global_property(*data)


def _replay_warning(hook: Any, text: str, module: str, name: str, path: str, line: int, nodeid: str) -> None:
    category = getattr(sys.modules.get(module), name, None) or type(name, (Warning,), {})
    message = warnings.WarningMessage(text, category, path, line)
    arguments = {"warning_message": message, "when": "runtest", "nodeid": nodeid, "location": None}
    hook.pytest_warning_recorded.call_historic(kwargs=arguments)


def report_phase(item: pytest.Item, when: Any, outcome: Any, longrepr: Any = None, **extra: Any) -> None:
    """Logs a report for a phase that no worker could report on."""
    keywords: Any = dict.fromkeys(item.keywords, 1)
    report = pytest.TestReport(item.nodeid, item.location, keywords, outcome, longrepr, when, **extra)
    item.ihook.pytest_runtest_logreport(report=report)


def summary(report: pytest.TestReport) -> str:
    """Says in one line why a report is not a pass."""
    longrepr: Any = report.longrepr
    if hasattr(report, "wasxfail"):
        text = f"expected failure: {report.wasxfail}".rstrip(": ")
    elif isinstance(longrepr, tuple):
        text = longrepr[2].replace("Skipped: ", "", 1)
    else:
        text = getattr(getattr(longrepr, "reprcrash", None), "message", None) or str(longrepr or "")
    return text.strip().partition("\n")[0][:500]


def sections_text(report: pytest.TestReport) -> str:
    return "".join(f"----- {title} -----\n{text.rstrip()}\n" for title, text in report.sections)


def failure_text(report: pytest.TestReport) -> str:
    return f"{report.longreprtext}\n{sections_text(report)}"
