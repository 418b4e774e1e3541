"""Keeps a suite that pins itself to GPUs from undoing the worker's lease."""

from __future__ import annotations

import os
import sys
from typing import Any

_MASKS = (
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "CUDA_DEVICE_ORDER",
)
_HIDING = ("", "-1")


class MaskGuard:
    """Ignores changes to the masks by a conftest, or by anything before the first item.

    Restoring them afterwards would be too late, since a runtime reads them once, at its first call.
    Hiding every GPU is allowed. So is any change by a test, which lasts until the test ends.
    """

    def __init__(self) -> None:
        self._leased: dict[str, str | None] | None = None
        guard, base, putenv, unsetenv = self, type(os.environ), os.putenv, os.unsetenv

        def set_item(environ: Any, name: str, value: str) -> None:
            if guard._allows(name, value):
                base.__setitem__(environ, name, value)

        def delete_item(environ: Any, name: str) -> None:
            if guard._allows(name, None):
                base.__delitem__(environ, name)

        def clear(environ: Any) -> None:
            """The inherited one would wait for ever for the masks to go."""
            for name in list(environ):
                del environ[name]

        methods = {"__setitem__": set_item, "__delitem__": delete_item, "clear": clear}
        os.environ.__class__ = type(base.__name__, (base,), methods)
        os.putenv = lambda name, value: putenv(name, value) if self._allows(name, value) else None
        os.unsetenv = lambda name: unsetenv(name) if self._allows(name, None) else None

    def _allows(self, name: Any, value: Any) -> bool:
        if not isinstance(name, (str, bytes)) or os.fsdecode(name) not in _MASKS:
            return True
        if isinstance(value, (str, bytes)) and os.fsdecode(value) in _HIDING:
            return True
        frame: Any = sys._getframe()
        while frame and os.path.basename(frame.f_code.co_filename) != "conftest.py":
            frame = frame.f_back
        return self._leased is not None and frame is None

    def restore(self) -> None:
        """Puts the masks back as they were before the first item. Call it before each."""
        if self._leased is None:
            self._leased = {name: os.environ.get(name) for name in _MASKS}
        for name, value in self._leased.items():
            if value is None:
                os.environ.pop(name, None)
            elif os.environ.get(name) != value:
                os.environ[name] = value
