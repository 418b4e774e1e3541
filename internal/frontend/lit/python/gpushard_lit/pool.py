"""Stands in for lit's pool of workers, which hangs when one is killed and cannot stop at once."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import pickle
import signal
import socket
import sys
import time
import traceback
from typing import Any, Callable

import lit.run
import lit.Test

from . import googletest, processes, worker
from .channel import Channel, Message


class Pool:
    """Forks workers and displays results for one lit.run.Run, as litshim asks."""

    def __init__(self, channel: Channel, run: Any) -> None:
        self._channel = channel
        self._run = run
        self._workers: dict[int, int] = {}
        # Servers that a suite's config started are the suite's business.
        self._helpers: set[int] = set()
        if processes.has_children():
            self._helpers = {process.pid for process in processes.descendants(os.getpid())}

    def execute(self) -> None:
        """Gives each test a result, and raises what lit's own pool would raise."""
        run = self._run
        if hasattr(run, "_increase_process_limit"):
            run._increase_process_limit()
        processes.adopt_orphans()
        gc.freeze()  # or each worker's collector would copy every page that holds a test
        try:
            reason = self._serve()
        finally:
            processes.sweep(self._helpers)
            processes.adopt_orphans(False)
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
        handlers: dict[str, Callable[[Message], int | None]] = {
            "fork": self._fork,
            "bury": self._bury,
            "result": self._show,
        }
        while True:
            message = self._channel.receive()
            if message.kind == "end":
                return str(message.body["reason"])
            answer = handlers[message.kind](message)
            if "ack" in message.body:
                sys.stdout.flush()
                self._channel.send("ack", {"ack": message.body["ack"], "answer": answer})

    def _fork(self, message: Message) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        with socket.socket(fileno=message.descriptors[0]) as connection:
            pid = os.fork()
            if pid == 0:
                try:
                    self._channel.connection.close()
                    worker.serve(connection, self._run.tests, self._run.lit_config)
                except BaseException:
                    traceback.print_exc()
                finally:
                    os._exit(0)
        self._workers[message.body["worker"]] = pid

    def _bury(self, message: Message) -> int:
        """Ends a worker and all that its test started. Returns the signal it died of, or 0."""
        pid = self._workers.pop(message.body["worker"])
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        processes.kill(pid)
        _, status = os.waitpid(pid, 0)
        processes.sweep(self._helpers.union(self._workers.values()))
        return os.WTERMSIG(status) if os.WIFSIGNALED(status) else 0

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
