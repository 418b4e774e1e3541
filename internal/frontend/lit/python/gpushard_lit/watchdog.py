"""Watches over a worker's test from a second thread, since lit blocks the first."""

from __future__ import annotations

import contextlib
import functools
import os
import select
import socket
import subprocess
import threading
import time
import weakref
from typing import Any, Iterator

from . import processes

TICK_MILLISECONDS = 200
# How long a background process may keep the output of a command that has exited. lit reads that
# output to its end, and would wait for ever.
OUTPUT_GRACE_SECONDS = 3.0
# How long a stopped test has to return what it printed.
STOP_GRACE_SECONDS = 0.5
# How long a lease lasts while a test's killed stragglers give back their GPU memory.
STRAGGLER_PATIENCE_SECONDS = 30.0


class Command:
    """A process that lit started. The reference is weak, so that lit can drop its pipes."""

    def __init__(self, popen: subprocess.Popen[Any]) -> None:
        self.popen = weakref.ref(popen)
        self.exited: float | None = None

    def stuck_pipes(self) -> set[str]:
        """Returns the output pipes that something else has kept open since the command exited."""
        popen = self.popen()
        if popen is None or popen.poll() is None:
            return set()
        self.exited = self.exited or time.monotonic()
        if time.monotonic() - self.exited < OUTPUT_GRACE_SECONDS:
            return set()
        pipes = set()
        for stream in filter(None, (popen.stdout, popen.stderr)):
            with contextlib.suppress(OSError, ValueError):  # lit has closed it
                poller = select.poll()
                poller.register(stream, select.POLLHUP)
                if not poller.poll(0):
                    pipes.add(os.readlink(f"/proc/self/fd/{stream.fileno()}"))
        return pipes


class Watchdog:
    """Ends the worker's test when litshim hangs up, which it does to stop the test and by dying."""

    def __init__(self, connection: socket.socket) -> None:
        self.killed_output_holder = False
        self._connection = connection
        self._commands: list[Command] = []
        self._lease: list[int] = []
        self._watch_commands()
        threading.Thread(target=self._run, daemon=True).start()

    @contextlib.contextmanager
    def test(self, lease: list[int]) -> Iterator[None]:
        """Passes the lease's descriptors to a test's commands, and leaves none of them running."""
        self.killed_output_holder, self._lease = False, lease
        try:
            yield
        finally:
            self._commands, self._lease = [], []
            processes.sweep(patience=STRAGGLER_PATIENCE_SECONDS)
            for descriptor in lease:
                os.close(descriptor)

    def _watch_commands(self) -> None:
        start = subprocess.Popen.__init__

        @functools.wraps(start)
        def start_watched(popen: subprocess.Popen[Any], *args: Any, **options: Any) -> None:
            if options.get("close_fds", True):
                options["pass_fds"] = (*options.get("pass_fds", ()), *self._lease)
            start(popen, *args, **options)
            self._commands.append(Command(popen))

        subprocess.Popen.__init__ = start_watched  # type: ignore[method-assign,assignment]

    def _run(self) -> None:
        poller = select.poll()
        poller.register(self._connection, select.POLLRDHUP)
        while not poller.poll(TICK_MILLISECONDS):
            self._free_output()
            self._reap_orphans()
        # The main thread exits the worker as soon as the test returns.
        deadline = time.monotonic() + STOP_GRACE_SECONDS
        while time.monotonic() < deadline:
            if processes.has_children():
                processes.kill_below(os.getpid())
            time.sleep(0.05)
        processes.sweep()
        os._exit(1)

    def _free_output(self) -> None:
        pipes = {pipe for command in list(self._commands) for pipe in command.stuck_pipes()}
        if pipes:
            for process in processes.descendants(os.getpid()):
                if processes.writes_to(process.pid, pipes):
                    self.killed_output_holder = True
                    processes.kill(process.pid)

    def _reap_orphans(self) -> None:
        """Does init's job, for a test that waits for its own background process to vanish."""
        for _ in range(10):
            orphan = dead_child()
            if orphan is None:
                return
            # A child that someone is waiting for is gone after this pause.
            time.sleep(0.02)
            popens = filter(None, [command.popen() for command in list(self._commands)])
            if dead_child() == orphan and all(popen.pid != orphan for popen in popens):
                processes.reap(orphan)


def dead_child() -> int | None:
    try:
        child = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return None
    return child.si_pid if child else None
