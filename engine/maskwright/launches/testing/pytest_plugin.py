"""Runs pytest in a forked process, recording the calls that tests make and analysing nothing."""

import io
import os
import time
from collections.abc import Callable, Generator
from contextlib import redirect_stderr
from typing import Any

import pytest

from maskwright.launches.replay import brief
from maskwright.launches.testing.choosing import CaseGroup, Chooser
from maskwright.launches.testing.lenient import import_leniently
from maskwright.launches.testing.ranking import Candidate
from maskwright.model.reasons import Reason, Why
from maskwright.recording import format
from maskwright.recording.describe import Reader
from maskwright.recording.entries import Recording
from maskwright.recording.recorder import Recorder
from maskwright.runtime.capture.time_limit import Interrupted, time_limit
from maskwright.runtime.compat import launch_spy

_OPTIONS = (
    *("-p", "no:cacheprovider", "-p", "no:faulthandler", "-o", "log_cli=false", "-o", "log_file="),
    *("-o", "addopts=", "-o", "filterwarnings=", "-o", "required_plugins="),
    # Plugins are not loaded, so their options and marks are unknown.
    *("-o", "strict=false", "-o", "strict_config=false", "-o", "strict_markers=false"),
    *("--assert=plain", "--capture=no", "--tb=no", "--continue-on-collection-errors", "-qq"),
)
_SHARE_OF_ONE = 1 / 5  # of the budget, in processor time, which a busy machine does not use up
_SLOW_SHARE = 1 / 15
_LONGEST = 200  # characters of a message


def run_tests(
    path: str,
    candidates: list[Candidate],
    kernels: set[str],
    budget_s: float,
    read: Reader,
    send: Callable[[object], None],
) -> None:
    files = list(dict.fromkeys(candidate.path for candidate in candidates))
    plugin = _Plugin(path, candidates, Chooser(kernels), budget_s, read, send)
    import_leniently(set(files))
    if problem := run_pytest(files, plugin):
        send(problem)


def run_pytest(files: list[str], plugin: "QuietPlugin") -> Reason | None:
    """Returns why pytest could not start."""
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    os.environ.pop("PYTEST_ADDOPTS", None)
    with redirect_stderr(io.StringIO()) as printed:
        status = pytest.main([*_OPTIONS, files[0]], plugins=[plugin])
    if status not in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR):
        return None
    last = (printed.getvalue().strip().splitlines() or [status.name.lower()])[-1]
    return Why.PYTEST_USAGE(last.removeprefix("E ").strip()[:_LONGEST])


class QuietPlugin:
    """A subclass collects and runs the tests in `pytest_runtestloop`."""

    def pytest_addhooks(self, pluginmanager: Any) -> None:
        # A conftest.py may hold the hooks of an absent plugin.
        pluginmanager.check_pending = lambda: None

    def pytest_collection(self) -> bool:
        return True  # files are collected one at a time, as they are needed

    @pytest.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Any:
        """Stands in for pytest's own, which spends long on formatting tracebacks."""
        if call.excinfo is not None:
            self.stopped(item.nodeid.partition("[")[0], call.excinfo.value)
        outcome = "passed" if call.excinfo is None else "failed"
        return pytest.TestReport(item.nodeid, item.location, {}, outcome, "", call.when)

    def stopped(self, test: str, error: BaseException) -> None:
        pass


class _Plugin(QuietPlugin):
    def __init__(
        self,
        path: str,
        candidates: list[Candidate],
        chooser: Chooser,
        budget_s: float,
        read: Reader,
        send: Callable[[object], None],
    ) -> None:
        self._path = path
        self._candidates = candidates
        self._chooser = chooser
        self._budget_s = budget_s
        self._send = send
        self._recorder = Recorder(self._note, read, testing=True, cpu_is_gpu=False)

    def pytest_runtestloop(self, session: Any) -> bool:
        launch_spy.spy_on_launches(self._recorder.around)
        for file in dict.fromkeys(candidate.path for candidate in self._candidates):
            here = [candidate for candidate in self._candidates if candidate.path == file]
            if any(candidate.kernels & self._chooser.missing for candidate in here):
                self._run_file(session, file, here)
        return True

    def _run_file(self, session: Any, file: str, candidates: list[Candidate]) -> None:
        self._send(Why.RUNNING_TEST(os.path.basename(file)))
        try:
            items = list(session.perform_collect([file]))
        except pytest.UsageError:
            return  # `pytest_collectreport` has told why
        for at, (group, item) in enumerate(self._chooser.schedule(case_groups(items, candidates))):
            self._send(Why.RUNNING_TEST(item.nodeid))
            self._recorder.begin(item.nodeid)
            started = time.process_time()
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
            # The first also pays for imports and first uses.
            group.slow = at > 0 and time.process_time() - started > self._budget_s * _SLOW_SHARE

    @pytest.hookimpl(wrapper=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        limit = time_limit(self._budget_s * _SHARE_OF_ONE, processor=True)
        with limit, self._recorder.watcher.watching():
            return (yield)

    def stopped(self, test: str, error: BaseException) -> None:
        self._send(_what_happened(test, error))

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            cause = report.longrepr[-1] if report.skipped else str(report.longrepr)
            last = (cause.strip().splitlines() or [""])[-1].removeprefix("E").strip()
            self._send(Why.TEST_IMPORT(report.nodeid, last[:_LONGEST]))

    def _note(self, recording: Recording) -> None:
        if recording.path == self._path:
            self._chooser.saw(recording.entries[0].features)
        self._send(format.journal_line(recording))


def _what_happened(test: str, error: BaseException) -> Reason:
    if isinstance(error, pytest.skip.Exception):
        return Why.TEST_SKIPPED(test, str(error).partition("\n")[0][:_LONGEST])
    if isinstance(error, Interrupted):
        return Why.TEST_SLOW(test)
    return Why.TEST_STOPPED(test, brief(error))


def case_groups(items: list[Any], candidates: list[Candidate]) -> list[CaseGroup]:
    groups: dict[str, CaseGroup] = {}
    for candidate in candidates:
        for item in items:
            function = item.nodeid.partition("[")[0]
            if function.split("::")[1:2] == [candidate.name] and not _is_left_out(item):
                group = groups.setdefault(function, CaseGroup(candidate, []))
                if group.candidate is candidate:
                    group.cases.append((item, item.callspec.params if "[" in item.name else {}))
    return list(groups.values())


def _is_left_out(item: Any) -> bool:
    """Whether a test is skipped, or expected to fail and so may misuse a wrapper."""
    return any(
        mark.name in ("skip", "xfail") or (mark.name == "skipif" and True in mark.args[:1])
        for mark in item.iter_markers()
    )
