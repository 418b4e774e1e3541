"""A pytest that collects with the user's arguments, and then runs the items that gpushard names."""

from __future__ import annotations

import base64
import contextlib
import gc
import os
import sys
from collections import defaultdict
from typing import Any, Iterator, Sequence

import pytest

from gpushard_hooks.channel import Channel, HungUpError, inherited
from gpushard_hooks.pytest import events, listing, parameters
from gpushard_hooks.pytest.faults import Faults, check_context
from gpushard_hooks.pytest.masks import MaskGuard
from gpushard_hooks.pytest.observer import Observer
from gpushard_hooks.pytest.worker_setup import Setup


def main() -> None:
    channel = inherited()
    message = channel.receive()
    launch = events.unpack(base64.b64decode(message.body["launch"]))
    sys.path[:], sys.argv[:] = launch["path"], launch["argv"]
    setup, faults = Setup(launch, message.body["number"], message.body["serial"]), Faults(channel)
    worker = Worker(channel, faults, message.body["whole_pool"])
    code = pytest.main(launch["args"], plugins=[*launch["plugins"], setup, faults, worker])
    with contextlib.suppress(HungUpError):
        channel.send("bye", {"expected_code": worker.expected_code}, [events.pack(worker.output)])
    gc.freeze()
    sys.exit(code)


def _match(
    wanted: Sequence[str], digests: Sequence[int], items: Sequence[pytest.Item], whole_pool: bool
) -> list[pytest.Item | None]:
    """Finds this process's item for each of the controller's node IDs."""
    by_id, by_function, places = defaultdict(list), defaultdict(list), defaultdict(list)
    # With fewer GPUs in view, the same ID may stand for other parameters.
    own, digests = (
        ([0] * len(items), [0] * len(wanted)) if whole_pool else (parameters.digests(items), digests)
    )
    for item, digest in zip(reversed(items), reversed(own)):
        by_id[item.nodeid, digest].append(item)
    matched = [by_id[key].pop() if by_id[key] else None for key in zip(wanted, digests)]
    if whole_pool:
        # With the same GPUs in view, IDs can differ only by holding something like a time or an address.
        for item in items:
            by_function[item.nodeid.partition("[")[0]].append(item)
        for index, nodeid in enumerate(wanted):
            places[nodeid.partition("[")[0]].append(index)
        for function, indices in places.items():
            if len(indices) == len(by_function[function]) and any(matched[i] is None for i in indices):
                for index, item in zip(indices, by_function[function]):
                    matched[index] = item
    return matched


def _is_marked_otherwise(item: pytest.Item, request: dict[str, Any]) -> bool:
    """Reports whether the controller, with the whole pool in view, expects another ending."""
    would_run = request["skipped"] and listing.skip_reason(item) is None
    return bool(would_run or listing.expects_failure(item) != request["xfail"])


class Worker:
    """Takes the place of pytest's loop over the items."""

    def __init__(self, channel: Channel, faults: Faults, whole_pool: bool) -> None:
        self._channel, self._faults, self._whole_pool = channel, faults, whole_pool
        self._masks = MaskGuard()
        self._items: list[pytest.Item | None] = []
        self._captures: list[int] = []
        self._collection_errors: list[str] = []
        # The last item, and the one that its teardown was told would follow.
        self._last: tuple[pytest.Item, pytest.Item | None] | None = None
        # What pytest exits with, unless a plugin or conftest has a failure of its own.
        self.expected_code = 0
        self.output: dict[str, Any] = {}

    @pytest.hookimpl(trylast=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> None:
        """Keeps the files that pytest captures output in, so that gpushard can read them after a crash."""
        if getattr(early_config.known_args_namespace, "capture", None) == "fd":
            self._captures = [os.dup(1), os.dup(2)]

    def pytest_configure(self, config: pytest.Config) -> None:
        self._observer = Observer(self._channel, config)
        config.pluginmanager.register(self._observer, "gpushard-observer")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._collection_errors.append(report.longreprtext)

    def pytest_internalerror(self, excrepr: object) -> bool:
        os.write(2, f"{excrepr}\n".encode(errors="replace"))
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        _flush()
        gc.freeze()  # the modules stay, and a framework's take long to scan
        self._channel.send("ready", {"pid": os.getpid(), "captures": self._captures})
        with contextlib.suppress(HungUpError):
            while (message := self._channel.receive()).kind != "quit":
                if "ids" in message.body:
                    ids, digests = events.unpack(base64.b64decode(message.body["ids"]))
                    self._items = _match(ids, digests, session.items, self._whole_pool)
                self._run(session, message.body)
            self._finish_teardown(None)
        self.expected_code = 1 if session.testsfailed else 0 if session.testscollected else 5
        return True

    def _run(self, session: pytest.Session, request: dict[str, Any]) -> None:
        item = self._items[request["item"]]
        if item is None or (not self._whole_pool and _is_marked_otherwise(item, request)):
            errors = "\n".join(self._collection_errors).encode(errors="replace")
            self._channel.send("done", {"missing": True}, [b"", errors])
            return
        following = self._items[request["next"]] if request["next"] >= 0 else None
        if following is None and request["next"] >= 0:
            following = next((other for other in session.items if other is not item), None)
        self._faults.limit(request["timeout"])
        self._masks.restore()
        os.environ.pop("GPUSHARD_HELD_LOCKS", None)
        if request["locks"]:  # or a gpushard that the item starts would wait for them
            os.environ["GPUSHARD_HELD_LOCKS"] = request["locks"]
        self._finish_teardown(item)
        self._observer.begin(request.get("fixtures") or [])
        self._last, ending, pid = (item, following), None, os.getpid()
        try:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        except pytest.exit.Exception as asked:
            ending = {"reason": asked.msg, "code": asked.returncode}
        except KeyboardInterrupt:
            ending = {"reason": "KeyboardInterrupt", "code": None}
        verdict, seen, text = self._observer.conclude()
        if os.getpid() != pid:  # a child that the item forked has come back, and must not answer for it
            os._exit(int(verdict["status"] == "failed"))
        try:
            verdict["context_is_sound"] = check_context()
        except Exception as error:
            verdict["poison"] = f"{type(error).__name__}: {error}"
        self._faults.limit(0)
        _flush()
        verdict.update(should_stop=str(session.shouldstop or ""), should_fail=str(session.shouldfail or ""))
        verdict["exit"] = ending
        self._channel.send("done", verdict, [seen, text.encode(errors="replace")])

    def _finish_teardown(self, item: pytest.Item | None) -> None:
        """Tears down the fixtures that the last item kept for one that went to another worker."""
        if self._last is None:
            return
        (last, expected), self._last = self._last, None
        if expected is None or (item is not None and item.parent is expected.parent):
            return
        plugins = last.config.pluginmanager
        # The other plugins have seen this item's teardown, and do not expect a second.
        kept = (plugins.get_plugin("runner"), plugins.get_plugin("capturemanager"))
        others = [plugin for plugin in plugins.get_plugins() if not any(plugin is k for k in kept)]
        teardown = plugins.subset_hook_caller("pytest_runtest_teardown", others)
        call = pytest.CallInfo.from_call(lambda: teardown(item=last, nextitem=item), "teardown")
        if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            self._channel.send("teardown-failed", {"text": str(last.repr_failure(call.excinfo))})

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Iterator[None]:
        yield
        self.output = getattr(session.config, "workeroutput", {})


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):  # a test may have closed it
            stream.flush()
