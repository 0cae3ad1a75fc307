"""Gives a project's own tests a GPU whose results are computed, and checks their launches."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from maskwright.driver.assemble import assemble
from maskwright.driver.linter import Linter
from maskwright.driver.severities import with_severities
from maskwright.driver.state import CheckState
from maskwright.launches.collector import Collector, report_refusal
from maskwright.model.cache import Cache
from maskwright.model.job import Job, Settings
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import Report
from maskwright.model.results import Attempt, Run
from maskwright.rules.rule import all_rules
from maskwright.runtime.capture.session import Session, lending_gpu
from maskwright.runtime.capture.time_limit import Interrupted, time_limit
from maskwright.runtime.compat.kernels.fingerprint import compiler_versions
from maskwright.runtime.tensors.host_reads import Host
from maskwright.workspace.disk_cache import DiskCache
from maskwright.workspace.files import Workspace
from maskwright.workspace.outline import Outline
from maskwright.workspace.text import SourceText


class Runner:
    """`reports` and `gap` are about the latest stretch of `checking`."""

    def __init__(self, job: Job, cache: Cache, session: Session, host: Host) -> None:
        self._job, self._cache, self._session, self._host = job, cache, session, host
        self.target = job.settings.target
        self.reports: list[Report] = []  # one for each file whose kernels it launched
        self._workspace, self._is_too_slow = Workspace(), False

    @property
    def gap(self) -> Reason | None:
        """Why it shows nothing about results."""
        if self._is_too_slow or self._host.lacked == Why.TOO_COSTLY():
            return Why.TEST_TOO_LARGE(self._job.settings.timeout_s)
        return self._host.lacked and Why.TEST_LACKS_VALUES(self._host.lacked)

    @contextmanager
    def checking(self, path: str, name: str) -> Iterator[None]:
        """Around a test, or its fixtures."""
        self.reports, self._host.lacked, self._is_too_slow = [], None, False
        attempt = Attempt("test", name)
        collector = Collector(self._state(path), attempt, hold=True, other_files=True)
        limit = time_limit(self._job.settings.timeout_s, processor=True)
        try:
            with self._session.listening(collector), limit:
                yield
        except Interrupted:
            self._is_too_slow = True
            raise TimeoutError from None
        finally:
            paths = dict.fromkeys(kernel.place.path for kernel in attempt.kernels)
            self.reports = [self._report(each, attempt) for each in paths]

    def _report(self, path: str, attempt: Attempt) -> Report:
        state = self._state(path)
        for checked in attempt.checked:
            if checked.launch.kernel.place.path == path:
                state.keep(checked)
        for kernel, failure in attempt.refused:
            if kernel.place.path == path:
                report_refusal(state, "test", kernel, failure)
        state.follow(Run(attempt.journal, attempt.checked))
        linter = Linter(state, self._session)
        linter.advise()
        return with_severities(assemble(state, linter), state.job.settings)

    def _state(self, path: str) -> CheckState:
        outline = self._workspace.outline(path) or Outline(SourceText(path, ""))
        return CheckState(replace(self._job, path=path), self._cache, self._workspace, outline)


@contextmanager
def running_tests(root: str, settings: Settings) -> Iterator[Runner]:
    """Raises Unusable."""
    raised = {code for code, severity in settings.severity if severity != "hint"}
    hints = {rule.code for rule in all_rules() if rule.severity == "hint"}
    failing = {rule.code for rule in all_rules() if rule.severity != "hint"}
    settings = replace(settings, ignore=(*settings.ignore, *sorted(hints - raised - failing)))
    job, cache = Job(root, root, settings, False, prompt=False), DiskCache(compiler_versions())
    with (
        lending_gpu(job, cache) as session,
        session.computing(0, settings.timeout_s, is_exact=True) as stand_in,
    ):
        yield Runner(job, cache, session, stand_in.host)
