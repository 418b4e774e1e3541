"""Describes collected items to gpushard: what they need, and which belong together."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, Sequence

import pytest

# Items with these markers depend on those before them in their module.
_ORDER_MARKERS = {"dependency", "incremental", "order"}


def describe(items: Sequence[pytest.Item], dist: str) -> list[dict[str, Any]]:
    """Returns a record for each item, without the fields that are empty."""
    fixtures = [_shared_fixtures(item) for item in items]
    uses = Counter(name for shared in fixtures for name, scope in shared.items() if scope == "session")
    everywhere = {name for name, count in uses.items() if count == len(items)}
    ordered = {_module(item) for item in items if any(m.name in _ORDER_MARKERS for m in item.iter_markers())}
    reasons = [skip_reason(item) for item in items]
    set_up = {
        fixture for item, reason in zip(items, reasons) if reason is None for fixture in _fixtures(item)
    }
    records = []
    for item, shared, reason in zip(items, fixtures, reasons):
        marks = list(item.iter_markers())
        family, costly = _family(item, shared, everywhere)
        record = {
            "name": item.nodeid,
            "markers": sorted({mark.name for mark in marks}),
            "needs": [need for mark in reversed(marks) for need in _needs(mark)],
            "together": _module(item) if _module(item) in ordered else _together(item, dist),
            "family": family,
            "fixtures": costly,
            "skipped": reason is not None and (reason or "marked as skipped"),
            # pytest sets up the fixtures of an item that unittest skips, and their errors count.
            "sets_up": reason is not None and _marked_skip(item) is None and not set_up >= _fixtures(item),
            "xfail": expects_failure(item),
        }
        records.append({key: value for key, value in record.items() if value})
    return records


def _needs(mark: pytest.Mark) -> list[dict[str, str]]:
    """Spells a marker as gpushard's settings."""
    settings: dict[str, Any] = {}
    numbered = re.fullmatch(r"gpu_([1-9]\d*)", mark.name)
    if mark.name == "gpushard":
        settings = {"an argument with no name": mark.args} if mark.args else dict(mark.kwargs)
    elif mark.name == "multiaccelerator":
        settings = {"count": "all"}
    elif numbered:
        settings = {"count": numbered.group(1)}
    elif mark.name == "distributed" and _is_positive(mark.kwargs.get("num_gpus")):
        settings = {"count": int(mark.kwargs["num_gpus"])}
    elif mark.name in ("serial", "solo") and all(mark.args[:1]):
        settings = {"exclusive": True}
    elif mark.name == "profiled_vram_gib" and mark.args and _is_positive(mark.args[0]):
        settings = {"memory": max(int(mark.args[0] * 2**30), 2**20)}
    return [
        {"marker": mark.name, "key": key, "value": str(value).lower() if key != "memory" else str(value)}
        for key, value in settings.items()
        if value is not None
    ]


def _is_positive(value: object) -> bool:
    return isinstance(value, (int, float)) and value > 0


def _module(item: pytest.Item) -> str:
    return item.nodeid.partition("::")[0]


def _together(item: pytest.Item, dist: str) -> str:
    marks = item.iter_markers("xdist_group")
    groups = {str(mark.args[0] if mark.args else mark.kwargs.get("name", "default")) for mark in marks}
    if dist == "loadfile":
        return _module(item)
    if dist == "loadscope":
        return item.parent.nodeid if item.parent else ""
    return "@" + "_".join(sorted(groups)) if groups else ""


def _fixtures(item: pytest.Item) -> set[Any]:
    """Returns the definition of each fixture that the item uses. No public name gives them."""
    definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    return {defs[-1] for defs in definitions.values() if defs}


def _shared_fixtures(item: pytest.Item) -> dict[str, str]:
    """Returns the scope of each fixture that outlives the item."""
    return {fixture.argname: fixture.scope for fixture in _fixtures(item) if fixture.scope != "function"}


def _family(item: pytest.Item, shared: dict[str, str], everywhere: set[str]) -> tuple[str, list[str]]:
    """Names the items that can reuse this one's fixtures, and lists those fixtures."""
    indices = getattr(getattr(item, "callspec", None), "indices", {})
    names = sorted(name for name in shared if name not in everywhere or name in indices)
    if not names:
        return "", []
    scopes = {shared[name] for name in names}
    if scopes & {"module", "package"}:
        place = _module(item)
    elif "class" in scopes and item.parent:
        place = item.parent.nodeid
    else:
        place = " ".join(names)
    return " ".join([place, *(f"{name}[{indices[name]}]" for name in names if name in indices)]), names


def _applies(mark: pytest.Mark) -> bool:
    """A condition written as a string counts as false, which leaves it to the worker."""
    conditions = (mark.kwargs["condition"],) if "condition" in mark.kwargs else mark.args
    try:
        return not conditions or any(not isinstance(c, str) and bool(c) for c in conditions)
    except Exception:  # pytest reports it when the item is set up
        return False


def _unittest_flag(item: pytest.Item, name: str) -> Any:
    owners = (getattr(item, "cls", None), getattr(item, "function", None))
    return next(filter(None, (getattr(owner, name, None) for owner in owners)), None)


def _marked_skip(item: pytest.Item) -> str | None:
    for mark in item.iter_markers():
        if mark.name == "skip" or (mark.name == "skipif" and _applies(mark)):
            return str(mark.kwargs.get("reason", mark.args[0] if mark.name == "skip" and mark.args else ""))
    return None


def skip_reason(item: pytest.Item) -> str | None:
    """Returns why this collection marks the item as skipped, or None if it does not."""
    reason, cls = _marked_skip(item), getattr(item, "cls", None)
    if reason is None and hasattr(cls, "skipTest") and _unittest_flag(item, "__unittest_skip__"):
        return str(_unittest_flag(item, "__unittest_skip_why__") or "")
    return reason


def expects_failure(item: pytest.Item) -> bool:
    marked = any(_applies(mark) for mark in item.iter_markers("xfail"))
    return marked or bool(_unittest_flag(item, "__unittest_expecting_failure__"))
