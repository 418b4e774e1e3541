"""A worker: a fork of lit that runs one attempt at a time, when litshim has a lease for it."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import socket
import sys
import traceback
from typing import Any, Iterator, Sequence

import lit.Test
import lit.worker

from . import googletest, processes
from .channel import Channel, HungUpError, apply_changes
from .watchdog import Watchdog

OUTPUT_HOLDER_NOTE = (
    "\nlitshim: killed a background process that kept a finished command's output open\n"
)

is_this_process = False


def serve(connection: socket.socket, tests: Sequence[Any], lit_config: Any) -> None:
    """Runs attempts until litshim hangs up."""
    global is_this_process
    is_this_process = True
    # A signal to lit's process group must not look like a failure of the test.
    os.setpgid(0, 0)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    lit.worker.initialize(lit_config, {})
    processes.adopt_orphans()
    channel, watchdog = Channel(connection), Watchdog(connection)
    with contextlib.suppress(HungUpError):
        channel.send("ready")
        while True:
            _, request, _, lease = channel.receive()
            test = tests[request["test"]]
            if googletest.is_filtered_out(test, request.get("set", {}).get(googletest.FILTER)):
                for descriptor in lease:
                    os.close(descriptor)
                channel.send("ran", {"code": "SKIPPED", "other_group": True}, [b""] * 3)
                continue
            googletest.take_results(test)
            with watchdog.test(lease), placed(request):
                test = run(test, lit_config, request)
            result = test.result
            output, result.output = str(result.output or ""), ""
            if watchdog.killed_output_holder:
                output += OUTPUT_HOLDER_NOTE
            sys.stdout.flush()
            channel.send(
                "ran",
                {"code": result.code.name, "failure": bool(result.code.isFailure)},
                [
                    output.encode(errors="replace"),
                    pickle.dumps((result, test.requires)),
                    googletest.take_results(test),
                ],
            )


def run(original: Any, lit_config: Any, request: Any) -> Any:
    """Returns a copy of the test that has a result."""
    # As under lit's own pool, what a format does to a test or its config reaches no other test.
    test = pickle.loads(pickle.dumps(original, pickle.HIGHEST_PROTOCOL))
    apply_changes(test.config.environment, request)
    try:
        result = lit.worker._execute(test, lit_config)
    except (Exception, SystemExit):  # --debug lets a format's errors through
        result = lit.Test.Result(lit.Test.UNRESOLVED, traceback.format_exc(), 0.0)
    test.setResult(result)
    return test


@contextlib.contextmanager
def placed(request: Any) -> Iterator[None]:
    """Gives the worker itself the attempt's GPUs and CPUs, for formats that ignore the config."""
    before = {name: os.environ.get(name) for name in request.get("set", ())}
    before.update((name, os.environ.get(name)) for name in request.get("unset", ()))
    apply_changes(os.environ, request)
    usable = os.sched_getaffinity(0) if request.get("cpus") else set()
    nearby = usable.intersection(request.get("cpus", ()))
    if nearby:
        os.sched_setaffinity(0, nearby)
    try:
        yield
    finally:
        if nearby:
            os.sched_setaffinity(0, usable)
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
