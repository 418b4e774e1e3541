"""Finds and kills processes through /proc, so that psutil is not needed."""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import time
from typing import Collection, NamedTuple

PR_SET_CHILD_SUBREAPER = 36


class Process(NamedTuple):
    pid: int
    parent: int


def adopt_orphans(enabled: bool = True) -> None:
    """Makes this process the parent of its orphaned descendants, which keeps them findable."""
    with contextlib.suppress(ImportError):  # without ctypes, litshim ends orphans when lit ends
        import ctypes

        zero = ctypes.c_ulong(0)
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(enabled), zero, zero, zero)


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def descendants(root: int, spared: Collection[int] = ()) -> list[Process]:
    """Returns the processes below root, parents first, except those at or below a spared one."""
    children: dict[int, list[Process]] = {}
    for name in os.listdir("/proc"):
        if name.isdigit() and int(name) not in spared:
            try:
                with open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                    parent = int(file.read(1024).rpartition(b")")[2].split(None, 2)[1])
            except (OSError, IndexError):
                continue
            children.setdefault(parent, []).append(Process(int(name), parent))
    found = children.pop(root, [])
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return found


def kill(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def kill_below(root: int) -> None:
    """Kills root's descendants, and leaves the reaping to whoever waits for them."""
    for process in descendants(root):
        kill(process.pid)


def reap(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, os.WNOHANG)


def sweep(spared: Collection[int] = (), patience: float = 4.0) -> None:
    """Kills this process's descendants and waits for them. One stuck in a driver never dies."""
    deadline = time.monotonic() + patience
    pause = 0.001
    while has_children() and time.monotonic() < deadline:
        found = descendants(os.getpid(), spared)
        if not found:
            return
        for process in found:
            kill(process.pid)
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
        for process in found:
            reap(process.pid)


def writes_to(pid: int, pipes: Collection[str]) -> bool:
    """Reports whether a process holds the write end of a pipe, named as /proc names them."""
    with contextlib.suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            link = f"/proc/{pid}/fd/{descriptor}"
            with contextlib.suppress(OSError):
                if os.readlink(link) in pipes and os.lstat(link).st_mode & stat.S_IWUSR:
                    return True
    return False
