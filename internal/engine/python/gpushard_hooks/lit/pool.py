"""Stands in for lit's pool of workers, which hangs when one is killed and cannot stop at once."""

from __future__ import annotations

import gc
import io
import os
import pickle
import sys
import time
from typing import Any

import lit.run
import lit.Test

from ..channel import Channel, Message
from ..fork import fork_worker
from . import googletest, worker


class Pool:
    """Forks workers and displays results for one lit.run.Run, as litshim asks."""

    def __init__(self, channel: Channel, run: Any) -> None:
        self._channel = channel
        self._run = run

    def execute(self) -> None:
        """Gives each test a result, and raises what lit's own pool would raise."""
        run = self._run
        if hasattr(run, "_increase_process_limit"):
            run._increase_process_limit()
        gc.freeze()  # or each worker's collector would copy every page that holds a test
        try:
            reason = self._serve()
        finally:
            skipped = lit.Test.Result(lit.Test.SKIPPED)
            for test in run.tests:
                if test.result is None:
                    googletest.take_results(test)
                    test.result = skipped
        if reason == "max-failures":
            raise lit.run.MaxFailuresError
        if reason == "max-time":
            raise lit.run.TimeoutError
        if reason:
            raise KeyboardInterrupt

    def _serve(self) -> str:
        sys.stdout.flush()
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.write_through:
            # Under PYTHONUNBUFFERED, litshim's messages would land between a line and its newline.
            sys.stdout.reconfigure(write_through=False, line_buffering=True)
        self._channel.send("start")
        while True:
            message = self._channel.receive()
            if message.kind == "end":
                return str(message.body["reason"])
            if message.kind == "fork":
                fork_worker(self._channel, message, self._work)
            else:
                self._show(message)
            if "ack" in message.body:
                sys.stdout.flush()
                self._channel.send("ack", {"ack": message.body["ack"]})

    def _work(self, channel: Channel) -> None:
        worker.serve(channel, self._run.tests, self._run.lit_config)

    def _show(self, message: Message) -> None:
        verdict, (output, state, *case_results) = message.body, message.blobs
        test = self._run.tests[verdict["test"]]
        if state:
            result, test.requires = pickle.loads(state)
            if isinstance(result, Exception):
                raise result
        else:
            result = lit.Test.Result(lit.Test.UNRESOLVED)
            result.start, result.pid = time.time() - verdict["seconds"], os.getpid()
        if "code" in verdict:
            result.code = getattr(lit.Test, verdict["code"])
        if "seconds" in verdict:
            result.elapsed = verdict["seconds"]
        test.result = result
        googletest.take_results(test)  # what a killed worker left
        googletest.put_results(test, case_results)
        # The label is for the log, and stays out of lit's own report files.
        text = output.decode(errors="replace")
        result.output = verdict.get("label", "") + text
        self._run.progress_callback(test)
        result.output = text
