"""Finds hangs and poisoned GPU contexts in a worker."""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
from typing import Any

import pytest

from gpushard_hooks.channel import Channel

# How long pytest-timeout's signal handler has to run. It never does while the driver hangs.
_HANDLER_SECONDS = 3
# How long after a limit gpushard has to take the native stacks and send its signal.
_SIGNAL_SECONDS = 2


def check_context() -> bool:
    """Waits for the kernels that were started and raises their fault, or reports that it cannot."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    # A test may have put a mock in PyTorch's place.
    if not hasattr(cuda, "is_initialized") or cuda is None or cuda.is_initialized() is not True:
        return False
    cuda.synchronize()
    return True


class Faults:
    """Makes a fault fail the item that caused it, with the Python stacks where it is fatal."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._stderr = os.dup(2)  # pytest's capturing will replace it
        self._limit = 0.0
        self._backing_up = False  # the limit is the one behind pytest-timeout's
        faulthandler.enable(self._stderr)
        faulthandler.register(signal.SIGUSR2, self._stderr, chain=True)  # how gpushard ends a hang

    def limit(self, seconds: float) -> None:
        """Ends a process that takes no signal, from a thread that needs no GIL. 0 cancels it."""
        if seconds:
            faulthandler.dump_traceback_later(seconds + _SIGNAL_SECONDS, file=self._stderr, exit=True)
        elif self._limit:
            faulthandler.cancel_dump_traceback_later()
        self._limit = seconds

    @pytest.hookimpl(optionalhook=True)
    def pytest_timeout_set_timer(self, settings: Any) -> None:
        seconds = settings.timeout + _HANDLER_SECONDS
        if not self._limit or seconds < self._limit:
            self._channel.send("limit", {"seconds": settings.timeout})
            self._backing_up = True
            self.limit(seconds)

    @pytest.hookimpl(optionalhook=True)
    def pytest_timeout_cancel_timer(self) -> None:
        if self._backing_up:
            self._backing_up = False
            self._channel.send("limit", {"seconds": 0})
            self.limit(0)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_call(self) -> None:
        """Kernels run after the call that starts them returns, so their fault would land on a later item."""
        check_context()
