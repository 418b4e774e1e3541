"""Replaces the few parts of lit that litshim needs to, for one call of lit's main function."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import socket
import sys
from typing import Any, Iterator, NoReturn

import lit

from ..channel import Channel, HungUpError, apply_changes
from . import directives, plan, pool, worker

EXIT_OWN_FAILURE = 125

# lit cuts a googletest program into as many shards as the machine has cores. Across machines that
# would give each --run-shard a different list of tests.
CORES_WHEN_SHARDED = 16


def wrap_main(module: Any, hook_dir: str) -> None:
    """Makes a call of lit.main.main run under litshim."""
    main = module.main

    @functools.wraps(main)
    def leased_main(*args: Any, **options: Any) -> Any:
        with hook_hidden(hook_dir), socket.socket(socket.AF_UNIX) as connection:
            try:
                status = connection.connect_ex(os.path.join(hook_dir, "lit.socket"))
                if status:
                    raise HungUpError(os.strerror(status))
                with Takeover(Channel(connection), module).installed():
                    return main(*args, **options)
            except HungUpError as error:
                print(f"litshim: lit has lost its connection to litshim: {error}", file=sys.stderr)
                sys.exit(EXIT_OWN_FAILURE)

    module.main = leased_main


@contextlib.contextmanager
def hook_hidden(hook_dir: str) -> Iterator[None]:
    """Leaves alone any lit that this lit's configs or tests start, but not one that comes after."""
    before = dict(os.environ)
    for name in ("GPUSHARD_LIT_HOOK", "GPUSHARD_LIT_TRIED", "GPUSHARD_LIT_PYTHON"):
        os.environ.pop(name, None)
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if entries == [hook_dir]:
        del os.environ["PYTHONPATH"]
    elif hook_dir in entries:
        os.environ["PYTHONPATH"] = os.pathsep.join(e for e in entries if e != hook_dir)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = vars(owner)[name]
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


class Takeover:
    """One run of lit under litshim. Each method named as lit names a function stands in for it."""

    def __init__(self, channel: Channel, main_module: Any) -> None:
        self._channel = channel
        self._main = main_module
        self._passed: dict[str, str] = {}
        self._setup: dict[str, Any] = {}
        self._sharded = False
        self._discovered: list[Any] = []
        self._leased = False
        self._signal = 0
        self._warned: set[str] = set()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        environment = [f"{name}={value}" for name, value in os.environ.items()]
        setup = self._setup = self._ask(
            "hello", {"environment": environment, "args": sys.argv[1:], "dir": os.getcwd()}
        )
        apply_changes(os.environ, setup)
        self._passed = {name: os.environ[name] for name in setup["pass"] if name in os.environ}
        with contextlib.ExitStack() as stack:
            try:
                for owner, name in self._seams():
                    stack.enter_context(replaced(owner, name, self._stand_in(owner, name)))
            except (AttributeError, KeyError) as error:
                self._refuse(f"it lacks {error}")
            try:
                yield
            finally:
                self._finish()

    def _seams(self) -> list[tuple[Any, str]]:
        return [
            (lit.cl_arguments, "parse_args"),
            (lit.discovery, "find_tests_for_inputs"),
            (lit.TestingConfig.TestingConfig, "fromdefaults"),
            (lit.formats.GoogleTest, "getTestsInDirectory"),
            (lit.Test, "read_test_times"),
            (lit.TestTimes, "read_test_times"),
            (lit.util, "killProcessAndChildrenIsSupported"),
            (lit.util, "killProcessAndChildren"),
            (self._main, "filter_by_shard"),
            (self._main, "run_tests"),
            (lit.run.Run, "execute"),
            (lit.worker, "_execute"),
        ]

    def _stand_in(self, owner: Any, name: str) -> Any:
        original, method = getattr(owner, name), getattr(self, name)
        return lambda *args, **options: method(original, *args, **options)

    def _ask(self, kind: str, body: Any) -> Any:
        self._channel.send(kind, body)
        reply = self._channel.receive()
        if reply.kind == "refused":  # litshim says why
            sys.exit(reply.body["code"])
        return reply.body

    def _refuse(self, reason: str) -> NoReturn:
        self._channel.send("unleased", {"text": f"lit {lit.__version__}: {reason}"})
        sys.exit(EXIT_OWN_FAILURE)

    def _finish(self) -> None:
        # litshim takes the end of the connection to mean that lit has said everything.
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        if not self._leased and any(
            test.result is not None and test.result.code is not lit.Test.EXCLUDED for test in self._discovered
        ):
            self._refuse("it ran tests by a path that litshim does not know")
        if self._signal:  # lit itself exits 0 when it is interrupted before any failure
            sys.exit(128 + self._signal)

    def _on_signal(self, number: int, _frame: object) -> None:
        if not self._signal:
            self._signal = number
            with contextlib.suppress(HungUpError):
                self._channel.send("interrupt")

    def _keep_failed(self, tests: list[Any]) -> None:
        """Shortens lit's own list, which it goes on to use for its summary and its timings."""
        members = set(self._ask("rerun", [test.getFullName() for test in tests]))
        for index, test in enumerate(tests):
            if index not in members:
                test.setResult(lit.Test.Result(lit.Test.EXCLUDED))
        tests[:] = [test for index, test in enumerate(tests) if index in members]

    def parse_args(self, original: Any) -> Any:
        cores = plan.DefaultWorkers(lit.util.usable_core_count())
        with replaced(lit.util, "usable_core_count", lambda: cores):
            opts = original()
        self._sharded = bool(opts.shard)
        return opts

    def find_tests_for_inputs(self, original: Any, *args: Any, **options: Any) -> Any:
        self._discovered = original(*args, **options)
        self._channel.send("discovered")
        return self._discovered

    def fromdefaults(self, original: Any, lit_config: Any) -> Any:
        config = original(lit_config)
        config.environment.update(self._passed)
        return config

    def getTestsInDirectory(self, original: Any, *args: Any, **options: Any) -> Any:
        if not self._sharded:
            return original(*args, **options)
        with replaced(lit.util, "usable_core_count", lambda: CORES_WHEN_SHARDED):
            return list(original(*args, **options))

    def read_test_times(self, original: Any, suite: Any) -> Any:
        try:
            return original(suite)
        except (ValueError, OSError) as error:
            if suite.exec_root not in self._warned:
                self._warned.add(suite.exec_root)
                text = f"ignoring the damaged .lit_test_times.txt of {suite.exec_root}: {error}"
                self._channel.send("warning", {"text": text})
            return {}

    def killProcessAndChildrenIsSupported(self, _original: Any) -> tuple[bool, str]:
        return True, ""

    def killProcessAndChildren(self, original: Any, pid: int) -> None:
        if worker.watch:
            worker.watch.kill_test()
            return
        try:  # a config's own command has timed out
            original(pid)
        except ImportError:  # no psutil
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)

    def filter_by_shard(self, original: Any, tests: list[Any], number: int, of: int, lit_config: Any) -> Any:
        tests_by_name = sorted(tests, key=lambda test: (test.getFullName(), test.getSourcePath()))
        names = [test.getFullName() for test in tests_by_name]
        reply = self._ask("shard", {"names": names, "number": number, "of": of})
        members = {tests_by_name[index] for index in reply["members"]}
        if not reply["planned"]:
            original(tests_by_name, number, of, lit_config)  # for its note
        else:
            size = f"size {len(members)}/{len(tests)}"
            lit_config.note(f"Selecting shard {number}/{of} = {size} = balanced by the plan")
        return [test for test in tests if test in members]

    def run_tests(self, original: Any, tests: Any, lit_config: Any, opts: Any, *args: Any) -> Any:
        if self._setup["rerun"]:
            self._keep_failed(tests)
            if not tests:
                return None
        selection = plan.describe(tests, len(self._discovered), lit_config, opts)
        if self._setup["directives"]:
            for test, entry in zip(tests, selection["tests"]):
                if "googletest" not in entry:
                    entry.update(directives.describe(test))
        question = self._ask("plan", selection)
        reply = self._ask("unsupported", plan.unsupported(tests, question))
        opts.workers = reply["workers"]
        if reply["progress"]:
            opts.useProgressBar = False
        return original(tests, lit_config, opts, *args)

    def execute(self, _original: Any, run: Any) -> None:
        self._leased = True
        # These stay until lit exits, so that a second signal cannot cut its reports short.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._on_signal)
        try:
            pool.Pool(self._channel, run).execute()
        except KeyboardInterrupt:
            self._signal = self._signal or signal.SIGINT
            raise

    def _execute(self, original: Any, *args: Any) -> Any:
        if not worker.watch:
            return lit.Test.Result(lit.Test.UNRESOLVED, "litshim: the test has no lease", 0.0)
        return original(*args)
