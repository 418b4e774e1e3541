"""Forks workers from the running tool. gpushard supervises each, and ends all that it starts."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import traceback
from typing import Callable

from .channel import Channel, HungUpError, Message

_supervisors: list[int] = []


def fork_worker(tool: Channel, request: Message, serve: Callable[[Channel], None]) -> None:
    """Answers a fork message with a new process, which calls serve and then exits."""
    connection, control, program = request.descriptors
    sys.stdout.flush()
    sys.stderr.flush()
    _supervisors[:] = filter(_is_running, _supervisors)
    supervisor = os.fork()
    if supervisor:
        _supervisors.append(supervisor)
        for descriptor in request.descriptors:
            os.close(descriptor)
        return
    try:
        tool.connection.close()
        os.setsid()  # a signal to the tool's process group must not look like a failure of a test
        worker = os.fork()
        if worker:
            os.set_inheritable(control, True)
            os.execve(program, ["gpushard-supervisor", str(worker), str(control)], os.environ)
        os.close(control)
        os.close(program)
        with contextlib.suppress(HungUpError):
            serve(Channel(socket.socket(fileno=connection)))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _is_running(child: int) -> bool:
    try:
        return os.waitpid(child, os.WNOHANG)[0] == 0
    except ChildProcessError:
        return False
