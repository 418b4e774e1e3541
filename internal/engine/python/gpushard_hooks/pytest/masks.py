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
    """Gives a mask the lease's value when a conftest, or anything before the first item, changes it.

    Restoring it afterwards would be too late, since a runtime reads it once, at its first call.
    Hiding every GPU is allowed. So is any change by a test, which lasts until the test ends.
    """

    def __init__(self) -> None:
        self._leased = {name: os.environ.get(name) for name in _MASKS}
        # What each item starts with, once the first has. A suite may have hidden its GPUs by then.
        self._usual: dict[str, str | None] | None = None
        guard, base, putenv, unsetenv = self, type(os.environ), os.putenv, os.unsetenv

        def change(environ: Any, name: str, value: str | None) -> None:
            if (value := guard._permitted(name, value)) is not None:
                base.__setitem__(environ, name, value)
            elif name in environ:
                base.__delitem__(environ, name)

        def set_item(environ: Any, name: str, value: str) -> None:
            if name in _MASKS and isinstance(value, str):
                change(environ, name, value)
            else:
                base.__setitem__(environ, name, value)

        def delete_item(environ: Any, name: str) -> None:
            if name in _MASKS:
                change(environ, name, None)
            else:
                base.__delitem__(environ, name)

        def clear(environ: Any) -> None:
            """The inherited one would wait for ever for the masks to go."""
            for name in list(environ):
                del environ[name]

        def put(name: Any, value: Any) -> None:
            if os.fsdecode(name) in _MASKS:
                value = self._permitted(os.fsdecode(name), value and os.fsdecode(value))
            if value is None:
                unsetenv(name)
            else:
                putenv(name, value)

        methods = {"__setitem__": set_item, "__delitem__": delete_item, "clear": clear}
        os.environ.__class__ = type(base.__name__, (base,), methods)
        os.putenv, os.unsetenv = put, lambda name: put(name, None)

    def _permitted(self, name: str, value: str | None) -> str | None:
        """Returns what a mask becomes when it is set to value. None stands for unset."""
        frame: Any = sys._getframe()
        while frame and os.path.basename(frame.f_code.co_filename) != "conftest.py":
            frame = frame.f_back
        if value in _HIDING or (self._usual is not None and frame is None):
            return value
        # To ignore the change would leave the GPUs hidden from a suite that hid them only for a while.
        if self._usual is not None and value is not None:
            self._usual[name] = self._leased[name]
        return self._leased[name]

    def restore(self) -> None:
        """Undoes the last item's changes to the masks. Call it before each."""
        if self._usual is None:
            self._usual = {name: os.environ.get(name) for name in _MASKS}
        for name, value in self._usual.items():
            if value is None:
                os.environ.pop(name, None)
            elif os.environ.get(name) != value:
                os.environ[name] = value
