"""The user's pytest collects and displays as usual, while gpushard has workers run the items."""

from __future__ import annotations

import contextlib
import glob
import os
import sys
from typing import Any

import pytest

from gpushard_hooks.channel import Channel, HungUpError, Message
from gpushard_hooks.pytest import events, listing, parameters
from gpushard_hooks.pytest.undivided import measuring_coverage
from gpushard_hooks.pytest.xdist import Spread, stand_down

_EXIT_OWN_FAILURE = 125
# More than this many items are enough for any number of workers.
_ENOUGH_ITEMS = 1024
# In pytest's cache: the last run's paths, and then how many ordinary items they had.
_CACHE_KEY = "gpushard/ordinary-items"


def hear(channel: Channel) -> Message:
    """Returns gpushard's next message. If it refuses to go on, it has said why."""
    try:
        message = channel.receive()
    except HungUpError:
        raise SystemExit(_EXIT_OWN_FAILURE) from None
    if message.kind == "refused":
        raise SystemExit(message.body["code"])
    return message


class Controller:
    """Takes the place of pytest's loop over the items."""

    def __init__(self, channel: Channel, spread: Spread) -> None:
        self._channel, self._spread = channel, spread
        self._path = list(sys.path)
        self._items: list[pytest.Item] = []
        self._plan: dict[str, Any] = {"members": [], "run": False}
        self._errors: list[dict[str, str]] = []
        self._ordinary = self._expected = 0
        self._may_deselect = False

    def _hear(self) -> Message:
        try:
            return hear(self._channel)
        except SystemExit as ending:
            pytest.exit("gpushard could not go on", returncode=int(ending.code or 1))

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        stand_down(config, self._spread)
        self._may_deselect = any(
            config.getoption(name, None) for name in ("keyword", "markexpr", "deselect", "lf")
        )

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        for node in self._spread.nodes:
            config.hook.pytest_configure_node(node=node)
        coverage = measuring_coverage()
        # Only a fixture hands the factory out by name, and no item runs here.
        temporary = next((x for x in vars(config).values() if isinstance(x, pytest.TempPathFactory)), None)
        launch = {
            "args": [str(arg) for arg in config.invocation_params.args],
            "plugins": list(config.invocation_params.plugins or ()),
            "argv": sys.argv,
            "path": self._path,
            "basetemp": temporary and str(temporary.getbasetemp()),
            "coverage": coverage and os.path.abspath(coverage.get_option("run:data_file")),
            "seed": config.getoption("randomly_seed", None),
            "inputs": [node.workerinput for node in self._spread.nodes],
        }
        self._channel.send("launch", {"cap": self._spread.cap}, [events.pack(launch)])
        cache = getattr(config, "cache", None)
        last = cache.get(_CACHE_KEY, None) if cache and not self._may_deselect else None
        if isinstance(last, list) and last[:-1] == config.args and isinstance(last[-1], int):
            self._expect(last[-1])

    def _expect(self, items: int) -> None:
        """Lets workers start, and collect, while this process still does."""
        if items > self._expected:
            self._expected = items
            self._channel.send("collected", {"count": items})

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if self._ordinary < _ENOUGH_ITEMS and not self._may_deselect and not self._errors:
            (record,) = listing.describe([item], self._spread.dist)
            if not record.keys() & {"needs", "together", "skipped"}:
                self._ordinary += 1
                self._expect(self._ordinary)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append({"name": report.nodeid or ".", "text": report.longreprtext})

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config, self._items = session.config, list(session.items)
        plan = {
            "items": listing.describe(self._items, self._spread.dist),
            "errors": self._errors,
            "max_failures": config.getoption("maxfail") or 0,
            "whole_suite": not self._may_deselect and _names_whole_suite(config),
            "gated": bool(measuring_coverage() and getattr(config.known_args_namespace, "cov_fail_under", 0)),
            "keep_order": any(config.getoption(name, None) for name in ("failedfirst", "newfirst")),
        }
        self._channel.send("plan", plan)
        self._plan = self._hear().body
        members = set(self._plan["members"])
        if len(members) < len(self._items):
            config.hook.pytest_deselected(items=[x for i, x in enumerate(self._items) if i not in members])
            session.items[:] = [x for i, x in enumerate(self._items) if i in members]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if session.testsfailed and not session.config.option.continue_on_collection_errors:
            return None  # pytest's own loop refuses to start
        if not self._plan["run"]:
            return True
        reporter = session.config.pluginmanager.get_plugin("terminalreporter")
        if reporter and self._plan["workers"] > 1:
            reporter.showfspath = False  # the files' results are interleaved
        digests = parameters.digests(self._items) if self._plan["narrows"] else []
        self._channel.send("start", None, [events.pack(([item.nodeid for item in self._items], digests))])
        if hasattr(session.config, "cache") and not self._may_deselect:
            session.config.cache.set(
                _CACHE_KEY, [*session.config.args, min(self._ordinary, len(self._items))]
            )
        for index in self._plan["skipped"]:
            self._skip(self._items[index])
        self._display_results(session)
        if session.shouldfail:
            raise session.Failed(session.shouldfail)
        if session.shouldstop:
            raise session.Interrupted(session.shouldstop)
        return True

    def _skip(self, item: pytest.Item) -> None:
        """Has pytest skip an item here, which sets up no fixture and needs no GPU."""
        item.add_marker(pytest.mark.skip(reason=listing.skip_reason(item) or ""))
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)

    def _display_results(self, session: pytest.Session) -> None:
        """Returns once every worker has gone, so that what they wrote, such as coverage data, is whole."""
        stopping, leaving = False, None
        while True:
            message = self._hear()
            body = message.body
            if message.kind == "end":
                break
            if message.kind == "worker-done" and self._spread.nodes:
                node = self._spread.nodes[body["number"]]
                node.workeroutput = events.unpack(message.blobs[0])
                session.config.hook.pytest_testnodedown(node=node, error=None)
            elif message.kind == "late-error":
                events.report_phase(self._items[body["item"]], "teardown", "failed", body["text"])
            elif message.kind == "result":
                self._display(self._items[body["item"]], body, *message.blobs)
                leaving = leaving or body["exit"]
                session.shouldstop = session.shouldstop or body["should_stop"] or False
                session.shouldfail = session.shouldfail or body["should_fail"] or False
            if not stopping and (session.shouldfail or session.shouldstop or leaving):
                stopping = True
                self._channel.send("stop")
        if leaving:
            pytest.exit(leaving["reason"], returncode=leaving["code"])
        if body["unfinished"] and not stopping:
            raise session.Interrupted(body["unfinished"])

    def _display(self, item: pytest.Item, body: dict[str, Any], seen: bytes, out: bytes, err: bytes) -> None:
        if seen:
            _write(sys.stdout, out)
            _write(sys.stderr, err)
            events.replay(item, events.unpack(seen))
            return
        events.replay(item, [("start", None)])
        if body["status"] == "skipped":
            events.report_phase(item, "setup", "skipped", (str(item.path), 1, body["message"]))
        else:
            text = f"{body['message']}\n\n{out.decode(errors='replace')}".rstrip()
            events.report_phase(item, "setup", "passed")
            events.report_phase(item, "call", "failed", text, duration=body["seconds"])
        events.report_phase(item, "teardown", "passed")
        events.replay(item, [("finish", None)])

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self._items:
            session.exitstatus = pytest.ExitCode.OK  # other shards have them all
        with contextlib.suppress(HungUpError):
            self._channel.send("stop", {"code": int(session.exitstatus)})


def _names_whole_suite(config: pytest.Config) -> bool:
    """Reports whether the arguments hold all of testpaths, or if it is unset, are top folders."""
    root = os.path.realpath(config.rootpath)
    named = [os.path.realpath(os.path.join(config.invocation_params.dir, arg)) for arg in config.args]
    patterns = [os.path.join(glob.escape(root), pattern) for pattern in config.getini("testpaths")]
    usual = [os.path.realpath(path) for pattern in patterns for path in glob.glob(pattern, recursive=True)]
    if usual:
        return all(any(os.path.commonpath((path, top)) == top for top in named) for path in usual)
    return all(os.path.isdir(path) and root in (path, os.path.dirname(path)) for path in named)


def _write(stream: Any, data: bytes) -> None:
    """Passes on what a test printed with capturing off."""
    if data:
        stream.flush()
        stream.buffer.write(data)
        stream.buffer.flush()
