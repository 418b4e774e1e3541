"""What lit's googletest format needs in order to be retried, split and sharded safely."""

from __future__ import annotations

import contextlib
import fnmatch
import json
import os
from typing import Any, Iterator, Sequence

import lit.formats
import lit.util

FILTER = "GTEST_FILTER"


def is_googletest(test: Any) -> bool:
    return isinstance(test.config.test_format, lit.formats.GoogleTest)


def is_single_case(test: Any) -> bool:
    """lit 14 makes a test of each case. Later versions make one of each shard of a program."""
    return is_googletest(test) and not hasattr(test, "gtest_json_file")


def first_shard(test: Any) -> str | None:
    """Returns the name of the program's first shard, if the test is a shard."""
    if not getattr(test, "gtest_json_file", None) or not test.path_in_suite[-1].isdigit():
        return None
    program, _, count = test.getFullName().rsplit("/", 2)
    return f"{program}/0/{count}"


def is_filtered_out(test: Any, case_filter: str | None) -> bool:
    """Applies a filter to a single case, since lit's --gtest_filter flag overrides the variable."""
    if case_filter is None or not is_single_case(test):
        return False
    wanted, _, unwanted = case_filter.partition("-")

    def matches(patterns: str) -> bool:
        return any(fnmatch.fnmatchcase(test.path_in_suite[-1], p) for p in patterns.split(":"))

    return not matches(wanted or "*") or matches(unwanted)


@contextlib.contextmanager
def noting_skips(test: Any) -> Iterator[list[str]]:
    """Gathers the output of programs that skipped a case. lit drops it, and its JSON may not say why."""
    outputs: list[str] = []
    execute = lit.util.executeCommand

    def execute_and_note(*args: Any, **options: Any) -> Any:
        ran = execute(*args, **options)
        if ": Skipped" in ran[0]:
            outputs.append(ran[0])
        return ran

    if is_googletest(test):
        lit.util.executeCommand = execute_and_note
    try:
        yield outputs
    finally:
        lit.util.executeCommand = execute


def take_results(test: Any) -> bytes:
    """Removes and returns a shard's result file, so that the next attempt starts with none."""
    path = getattr(test, "gtest_json_file", None)
    if not path:
        return b""
    with contextlib.suppress(OSError):
        with open(path, "rb") as file:
            results = file.read()
        os.remove(path)
        return results
    return b""


def put_results(test: Any, groups: Sequence[bytes]) -> None:
    """Writes the result file that lit will read, with the cases of every group.

    Unless each group has whole results there is no file, and lit goes by the shard's own verdict.
    """
    path = getattr(test, "gtest_json_file", None)
    if not path or not groups:
        return
    try:
        documents = [json.loads(group.decode(errors="replace")) for group in groups]
        suites = [suite for document in documents for suite in document["testsuites"]]
    except (ValueError, KeyError, TypeError):
        return
    with open(path, "w", encoding="utf-8") as file:
        json.dump({**documents[0], "testsuites": suites}, file)
