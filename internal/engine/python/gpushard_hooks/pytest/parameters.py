"""Tells whether two processes' items of one ID have the same parameters.

An ID such as mesh0 gives only a place in a list, and a suite may build that list from the GPUs it sees.
"""

from __future__ import annotations

import re
import zlib
from itertools import islice
from types import ModuleType
from typing import Any, Sequence

import pytest

_DEPTH, _WIDTH = 4, 32
# Addresses and fractions, which are often random, would make every process differ.
_UNSTABLE = re.compile(r"0x[0-9a-f]+|-?\d*\.\d+(?:e[-+]?\d+)?|\s+")


def digests(items: Sequence[pytest.Item]) -> list[int]:
    """Returns a number for each item. Call it before any has run, since a test may change its parameters."""
    known: dict[tuple[int, int], int] = {}

    def digest(value: Any, depth: int) -> int:
        if type(value) in (bool, int, str):
            return _checksum(value if type(value) is str else hex(value))
        if (id(value), depth) not in known:
            parts = [digest(part, depth - 1) for part in islice(_parts(value), _WIDTH)] if depth else []
            known[id(value), depth] = _checksum(f"{type(value).__name__}{parts}")
        return known[id(value), depth]

    def of_item(item: pytest.Item) -> int:
        if hasattr(item, "callspec"):
            return digest(item.callspec.params, _DEPTH)
        from_absl = getattr(getattr(item, "function", None), "__x_params_repr__", "")
        return _checksum(_UNSTABLE.sub("", str(from_absl)))

    return [of_item(item) for item in items]


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _parts(value: Any) -> Any:
    """Returns what an object holds without calling its code, which might reach a GPU."""
    kind = type(value)
    if issubclass(kind, dict):
        return dict.values(value)
    for sequence in (list, tuple):
        if issubclass(kind, sequence):
            return sequence.__iter__(value)
    if callable(value) or issubclass(kind, ModuleType):
        return ()
    try:
        return object.__getattribute__(value, "__dict__").values()
    except AttributeError:
        return ()
