"""A worker: a fork of lit that runs one attempt at a time, when litshim has a lease for it."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import sys
import traceback
from typing import Any, Iterator, Sequence

import lit.Test
import lit.worker

from ..channel import Channel, apply_changes
from . import googletest
from .watch import Watch

# Set in workers, and None in lit's main process.
watch: Watch | None = None


def serve(channel: Channel, tests: Sequence[Any], lit_config: Any) -> None:
    """Runs attempts until litshim hangs up."""
    global watch
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    lit.worker.initialize(lit_config, {})
    watch = Watch(channel, lit_config.maxIndividualTestTime)
    while True:
        _, request, _, lease = channel.receive()
        test = tests[request["test"]]
        googletest.take_results(test)
        with watch.test(lease), placed(request):
            verdict, output, state = run(test, lit_config, request)
        sys.stdout.flush()
        channel.send("ran", verdict, [output.encode(errors="replace"), state, googletest.take_results(test)])


def run(original: Any, lit_config: Any, request: Any) -> tuple[dict[str, Any], str, bytes]:
    """Returns an attempt's verdict, its output, and the pickled state for lit's main process."""
    if googletest.is_filtered_out(original, request.get("set", {}).get(googletest.FILTER)):
        return {"code": "SKIPPED", "other_group": True}, "", b""
    try:
        # As under lit's own pool, what a format does to a test or its config reaches no other test.
        test = pickle.loads(pickle.dumps(original, pickle.HIGHEST_PROTOCOL))
        apply_changes(test.config.environment, request)
        with googletest.noting_skips(test) as unshown:
            test.setResult(lit.worker._execute(test, lit_config))
        result = test.result
        output, result.output = str(result.output or ""), ""
        verdict = {
            "code": result.code.name,
            "failure": bool(result.code.isFailure),
            "unshown": "\n".join(unshown),
        }
        return verdict, output, pickle.dumps((result, test.requires))
    except (Exception, SystemExit):
        # A config that cannot be pickled, or a format's error under --debug. Either ends lit.
        output = traceback.format_exc()
        state = pickle.dumps((RuntimeError(f"{original.getFullName()}:\n{output}"), None))
        return {"code": "UNRESOLVED", "failure": True}, output, state


@contextlib.contextmanager
def placed(request: Any) -> Iterator[None]:
    """Gives the worker itself the attempt's GPUs and CPUs, for formats that ignore the config."""
    undo = apply_changes(os.environ, request)
    usable = os.sched_getaffinity(0) if request.get("cpus") else set()
    nearby = usable.intersection(request.get("cpus", ()))
    if nearby:
        os.sched_setaffinity(0, nearby)
    try:
        yield
    finally:
        if nearby:
            os.sched_setaffinity(0, usable)
        apply_changes(os.environ, undo)
