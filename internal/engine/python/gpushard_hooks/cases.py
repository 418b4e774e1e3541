"""Narrows a pytest, absltest or unittest run to one group of a workaround's cases.

Both hooks act on the cases that the user's own filter and the sharding have left,
so the groups together run each of those once.

PYTEST_DONT_REWRITE: this is imported before pytest, which would warn that it came too late.
"""

from __future__ import annotations

import json
import os
import re
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_RECEIPT = Path(json.loads(os.environ.get("GPUSHARD_CASES", "{}")).get("receipt", os.devnull))
_EXIT_NO_TESTS = 5


def _matches(patterns: list[str] | None, names: set[str]) -> bool:
    # Not fnmatch: brackets are part of a pytest case's name.
    expressions = (re.escape(p).replace(r"\*", ".*").replace(r"\?", ".") for p in patterns or [])
    return any(re.fullmatch(e, name, re.DOTALL) for e in expressions for name in names)


def _spellings(parts: list[str], parameters: str) -> set[str]:
    """Each run of neighbouring parts, such as Class, case and Class.case."""
    names = {".".join(parts[i:j]) for i in range(len(parts)) for j in range(i + 1, len(parts) + 1)}
    return names | {".".join(parts[i:]) + parameters for i in range(len(parts))}


def _choose(cases: list[set[str]]) -> list[bool]:
    # Taken out of the environment, so that a test run which a case starts is left whole.
    group = json.loads(os.environ.pop("GPUSHARD_CASES", "{}"))
    if not group:
        return [True] * len(cases)
    plugins = os.environ.pop("PYTEST_PLUGINS", "").split(",")
    others = [name for name in plugins if name not in ("", __name__)]
    if others:
        os.environ["PYTEST_PLUGINS"] = ",".join(others)
    chosen = [
        all(_matches(patterns, names) for patterns in group["include"] or [])
        and not _matches(group["exclude"], names)
        for names in cases
    ]
    if cases:
        with _RECEIPT.open("a") as receipt:
            receipt.write("some\n" if any(chosen) else "none\n")
    return chosen


def _receipts() -> list[str]:
    return _RECEIPT.read_text().split() if _RECEIPT.exists() else []


_EARLIER_RECEIPTS = len(_receipts())


def _all_in_other_groups() -> bool:
    """Such a run must succeed, or a script would stop before the runs that follow it.

    The file is asked because under xdist other processes do the choosing.
    """
    return set(_receipts()[_EARLIER_RECEIPTS:]) == {"none"}


def _pytest_spellings(node_id: str) -> set[str]:
    name, bracket, parameters = node_id.partition("[")
    return _spellings(name.split("::")[1:], bracket + parameters)


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    """Deselects the cases of other groups."""
    chosen = _choose([_pytest_spellings(item.nodeid) for item in items])
    config.hook.pytest_deselected(items=[item for item, keep in zip(items, chosen) if not keep])
    items[:] = [item for item, keep in zip(items, chosen) if keep]


# What pytest.hookimpl(trylast=True) would set. pytest itself may not be installed.
pytest_collection_modifyitems.__dict__["pytest_impl"] = {"trylast": True}


def pytest_sessionfinish(session: Any) -> None:
    """Says where the JUnit file is, and passes a run whose cases all belong to other groups."""
    xml_path = getattr(session.config.option, "xmlpath", None)
    if xml_path and str(_RECEIPT) != os.devnull:
        expanded = os.path.expanduser(os.path.expandvars(xml_path))
        with _RECEIPT.with_name("junit").open("ab") as listing:
            listing.write(os.fsencode(session.config.invocation_params.dir / expanded) + b"\0")
    if session.exitstatus == _EXIT_NO_TESTS and _all_in_other_groups():
        session.exitstatus = 0


def _leaves(test: Any) -> Iterator[Any]:
    if isinstance(test, unittest.TestSuite):
        for child in test:
            yield from _leaves(child)
    else:
        yield test


def _prune(suite: Any, kept: set[int]) -> None:
    """Keeps the suites themselves, whose classes may decide how their cases run."""
    children = [c for c in suite if isinstance(c, unittest.TestSuite) or id(c) in kept]
    suite._tests = children
    for child in children:
        if isinstance(child, unittest.TestSuite):
            _prune(child, kept)


def hook_unittest() -> None:
    """Makes unittest.main, and so absltest.main, run only the group's cases."""
    run_tests = unittest.TestProgram.runTests

    def run_group(program: Any) -> None:
        cases = list(_leaves(program.test))
        names = [
            _spellings([type(case).__name__, getattr(case, "_testMethodName", "")], "") for case in cases
        ]
        _prune(program.test, {id(case) for case, keep in zip(cases, _choose(names)) if keep})
        try:
            run_tests(program)
        except SystemExit as ending:
            if ending.code == _EXIT_NO_TESTS and _all_in_other_groups():
                raise SystemExit(0) from None
            raise
        if _all_in_other_groups():
            # absltest decides for itself, and accepts a run of no case only if one was skipped.
            program.result.skipped.append((program.test, "every case is in another group"))

    setattr(unittest.TestProgram, "runTests", run_group)  # noqa: B010
