"""Tells litshim's watchdog what only the worker can know about the test that it is running."""

from __future__ import annotations

import contextlib
import functools
import os
import subprocess
import threading
from typing import Any, Iterator

from ..channel import Channel


class Watch:
    """There is one in each worker."""

    def __init__(self, channel: Channel, timeout: float) -> None:
        self._channel = channel
        self._timeout = timeout
        self._lease: list[int] = []
        self._testing = False
        self._lock = threading.Lock()
        self._pass_lease_to_commands()
        if timeout:
            self._follow_lits_timers()

    @contextlib.contextmanager
    def test(self, lease: list[int]) -> Iterator[None]:
        """Covers one attempt. --timeout then holds even for a format that never looks at it."""
        self._lease, self._testing = lease, True
        if self._timeout:
            self._tell("timer", self._timeout)
        try:
            yield
        finally:
            with self._lock:
                self._lease, self._testing = [], False
            for descriptor in lease:
                os.close(descriptor)

    def kill_test(self) -> None:
        """Has every process of the test killed, orphans included."""
        self._tell("kill")

    def _tell(self, kind: str, body: Any = None) -> None:
        with self._lock:  # a timer that fires late must not reach the next test
            if self._testing:
                self._channel.send(kind, body)

    def _pass_lease_to_commands(self) -> None:
        start = subprocess.Popen.__init__

        @functools.wraps(start)
        def start_with_lease(popen: subprocess.Popen[Any], *args: Any, **options: Any) -> None:
            if options.get("close_fds", True):
                options["pass_fds"] = (*options.get("pass_fds", ()), *self._lease)
            start(popen, *args, **options)

        subprocess.Popen.__init__ = start_with_lease  # type: ignore[method-assign,assignment]

    def _follow_lits_timers(self) -> None:
        """lit gives the whole timeout to each retry, and a format may give it to each command."""
        start = threading.Timer.start

        def start_both(timer: threading.Timer) -> None:
            if timer.interval >= self._timeout:
                self._tell("timer", timer.interval)
            start(timer)

        threading.Timer.start = start_both  # type: ignore[method-assign,assignment]
