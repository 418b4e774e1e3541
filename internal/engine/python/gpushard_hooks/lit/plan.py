"""Describes lit's options and selected tests to litshim, which decides when and where each runs."""

from __future__ import annotations

import copy
import os
import sys
from typing import Any, Sequence

import lit.formats
import lit.Test
import lit.TestRunner

from . import googletest


class DefaultWorkers(int):
    """Marks lit's default for -j, which is no cap, apart from the same number given by the user."""


def describe(tests: Sequence[Any], discovered: int, lit_config: Any, opts: Any) -> dict[str, Any]:
    """Returns the body of the plan message."""
    environments: list[list[str]] = []
    environment_of: dict[int, int] = {}
    described = []
    for test in tests:
        config = test.config
        if id(config) not in environment_of:
            environment_of[id(config)] = len(environments)
            unread = googletest.FILTER if googletest.is_single_case(test) else None
            environments.append([f"{k}={v}" for k, v in config.environment.items() if k != unread])
        entry = {"name": test.getFullName(), "environment": environment_of[id(config)]}
        if googletest.is_googletest(test):
            entry.update(googletest=True, first_shard=googletest.first_shard(test))
        group = config.parallelism_group
        if callable(group):
            group = group(test)
        if lit_config.parallelism_groups.get(group) is not None:
            entry["group"] = repr(group)
            entry["group_limit"] = int(lit_config.parallelism_groups[group])
        if test.previous_elapsed and test.previous_elapsed < float("inf"):
            entry["seconds"] = test.previous_elapsed
        described.append(entry)
    return {
        "tests": described,
        "environments": environments,
        "workers": 0 if isinstance(opts.workers, DefaultWorkers) else opts.workers,
        # The default is a member of an enum, and --order gives a string.
        "keep_order": getattr(opts.order, "name", None) != "SMART",
        "max_failures": opts.max_failures or 0,
        "max_seconds": opts.timeout or 0,
        "dry_run": bool(opts.noExecute),
        "whole_suite": len(tests) == discovered and names_whole_suites(opts.test_paths, tests),
        "terminal": sys.stdout.isatty(),
        **verbosity(opts),
    }


def names_whole_suites(inputs: Sequence[str], tests: Sequence[Any]) -> bool:
    """Reports whether each input is the top of a suite, or a folder above one."""
    suites = {test.suite for test in tests}
    tops = {
        os.path.realpath(top) + os.sep for suite in suites for top in (suite.source_root, suite.exec_root)
    }
    return all(any(top.startswith(os.path.realpath(path) + os.sep) for top in tops) for path in inputs)


def unsupported(tests: Sequence[Any], question: Any) -> list[int]:
    """Returns the indices, among those asked about, of tests that lit will not really run."""
    found = []
    for index in question["tests"]:
        if is_unsupported(tests[index]):
            found.append(index)
        elif question["all_or_none"]:
            return []
    return found


def is_unsupported(test: Any) -> bool:
    """Knows only lit's shell format, since another may run a test whatever its REQUIRES says."""
    if getattr(type(test.config.test_format), "execute", None) is not lit.formats.ShTest.execute:
        return False
    if test.config.unsupported:
        return True
    scratch = copy.copy(test)  # parsing adds to the test's lists
    vars(scratch).update((k, list(v)) for k, v in vars(test).items() if isinstance(v, list))
    try:
        parsed = lit.TestRunner.parseIntegratedTestScript(scratch)
    except Exception:  # lit reports it when the test runs
        return False
    return getattr(parsed, "code", None) is lit.Test.UNSUPPORTED


def verbosity(opts: Any) -> dict[str, bool]:
    if hasattr(opts, "test_output"):  # lit 22
        shows = opts.test_output != "off"
        return {"shows_failures": shows, "quiet": not shows and opts.terse_summary}
    quiet = getattr(opts, "quiet", False)
    shows = getattr(opts, "showOutput", False) or getattr(opts, "showAllOutput", False)
    return {"shows_failures": shows and not quiet, "quiet": quiet and not shows}
