"""Makes a worker's pytest leave the terminal, the cache and the report files to the controller's."""

from __future__ import annotations

import os
from typing import Any, Iterator

import pytest

from gpushard_hooks.pytest.plugin import declare_marker
from gpushard_hooks.pytest.xdist import take_options

# The controller has chosen the items, counts the failures and writes these files.
_CONTROLLERS_OPTIONS = {
    **dict.fromkeys(["lf", "failedfirst", "newfirst", "cacheclear", "clean_alluredir", "json_report"], False),
    **dict.fromkeys(["xmlpath", "htmlpath", "report_log", "pastebin", "debug", "numprocesses"]),
    **{"maxfail": 0, "dist": "no", "distload": False, "log_file_mode": "a"},
}


class MutedReporter:
    """Stands in for the terminal reporter, which plugins expect to find, and displays no results."""

    def __init__(self, reporter: Any) -> None:
        self.__dict__["_reporter"] = reporter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reporter, name)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        config = self._reporter.config
        category = config.hook.pytest_report_teststatus(report=report, config=config)[0]
        self._reporter.stats.setdefault(category, []).append(report)


class Setup:
    """Adjusts the options that the worker has parsed from the user's own arguments."""

    def __init__(self, launch: dict[str, Any], number: int, serial: int) -> None:
        self._launch, self._serial = launch, serial
        self._input = launch["inputs"][number] if launch["inputs"] else None
        if self._input:
            os.environ["PYTEST_XDIST_WORKER"] = self._input["workerid"]
            os.environ["PYTEST_XDIST_WORKER_COUNT"] = str(self._input["workercount"])
            os.environ["PYTEST_XDIST_TESTRUNUID"] = self._input["testrunuid"]
        if launch["coverage"]:
            # pytest-cov in the controller combines every file whose name starts like its own.
            os.environ["COVERAGE_FILE"] = f"{launch['coverage']}.gpushard-{os.getpid()}-{serial}"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any, args: list[str]) -> Iterator[None]:
        take_options(early_config, args)
        if self._launch["coverage"]:
            early_config.known_args_namespace.cov_report = {"": None}
            early_config.known_args_namespace.cov_fail_under = 0
        if self._input:
            early_config.workerinput, early_config.workeroutput = self._input, {}
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        options = vars(config.option)
        options.update({name: value for name, value in _CONTROLLERS_OPTIONS.items() if name in options})
        if self._launch["basetemp"]:
            options["basetemp"] = os.path.join(self._launch["basetemp"], f"worker-{self._serial}")
        if self._launch["seed"] is not None:
            options["randomly_seed"] = self._launch["seed"]
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        declare_marker(config)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Iterator[None]:
        yield
        plugins = session.config.pluginmanager
        for name in ("lfplugin", "nfplugin"):
            if plugins.has_plugin(name):
                plugins.unregister(name=name)
        if plugins.has_plugin("terminalreporter"):
            reporter = plugins.unregister(name="terminalreporter")
            plugins.register(MutedReporter(reporter), "terminalreporter")
