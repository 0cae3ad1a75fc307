"""Holds a file's wrappers against the comparisons in the project's tests."""

import ast
import importlib.util
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from maskwright.judging import cases
from maskwright.launches.families.family import Family
from maskwright.launches.replay import Replayer
from maskwright.launches.search.entry_points import own_wrappers
from maskwright.launches.search.trials import STEPS_IN_SECOND, Trials
from maskwright.launches.testing import configuration_of
from maskwright.launches.testing.ranking import candidates
from maskwright.model.cache import digest
from maskwright.model.launch import Place
from maskwright.model.mismatch import Mismatch, Oracle
from maskwright.model.reasons import Why
from maskwright.model.report import WrapperSummary
from maskwright.runtime.fork import Task
from maskwright.workspace.digests import definition
from maskwright.workspace.wrappers import Wrapper

if TYPE_CHECKING:
    from maskwright.judging.suite.runs import Tested

_SHARE_OF_BUDGET = 0.2
_MOST_FILES = 3
_HANG = 4  # times the seconds that the work is meant to take


class _Kept(NamedTuple):
    """Runs that all passed."""

    runs: list["Tested"]
    digests: dict[str, str]  # of the files that they loaded
    code: str  # of the file that was being checked, without its comments


class Suite:
    """The tests run in a process of their own, while the check goes on."""

    def __init__(self, replayer: Replayer) -> None:
        self._replayer, self._check = replayer, replayer.check
        job, kernels = self._check.job, {each.name for each in self._check.kernels()}
        self._seconds = job.settings.test_budget_s * _SHARE_OF_BUDGET
        is_wanted = job.advice and self._seconds and "wrong-result" not in job.settings.ignore
        is_possible = kernels and job.path in replayer.namespaces
        found = (
            candidates(self._check.workspace.index, job.path, job.root, kernels)
            if is_wanted and is_possible and importlib.util.find_spec("pytest")
            else []
        )
        files = list(dict.fromkeys(each.path for each in found))[:_MOST_FILES]
        self._candidates = [each for each in found if each.path in files]
        self.paths = configuration_of(self._candidates, job.root)  # that the results rest on
        self._runs: list[Tested] = []
        # The files of one operator have the same tests, and share their runs.
        tests = [(each.path, each.name) for each in self._candidates]
        self._key = f"suite:{digest(job.root, job.settings, tests)}"
        self._code = digest(job.path, ast.dump(self._check.outline.tree))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Its results are there afterwards."""
        check = self._check
        if not self._candidates or self._is_kept():
            yield
            return
        with self._replayer.session.fork(self._work) as task:
            yield
            check.progress(Why.COMPARING_TESTS())
            self._receive(task)

    def mismatches(self) -> Iterator[Mismatch]:
        """One at ragged sizes is a warning only where the file's code means to handle them."""
        trials, path = Trials(self._replayer, self._seconds * STEPS_IN_SECOND), self._check.job.path
        for run in self._runs:
            if mismatch := run.mismatch:
                is_own = mismatch.culprit and mismatch.culprit.place.path == path
                calls = [Family(each, is_real=True) for each in run.calls if each.path == path]
                is_meant = (cases.accepted(trials, each) for each in calls)
                is_hint = run.is_ragged and not (is_own and calls and all(is_meant))
                wrapper = next(iter(self._wrappers_in(run)), "").removesuffix(".apply")
                node = definition(self._check.outline.tree, wrapper)
                place = Place(path, node.lineno) if node else None
                yield mismatch._replace(wrapper=place, is_hint=is_hint)

    def credited(self, summary: WrapperSummary) -> WrapperSummary:
        """With the runs in which the wrapper's results were compared."""
        runs = [
            each
            for each in self._runs
            if summary.name in self._wrappers_in(each) or summary.kernel in self._kernels_in(each)
        ]
        passed = Counter(each.test for each in runs if not each.mismatch)
        calls = ((Oracle.TEST.value, passed.total()),) * bool(passed)
        is_disputed = any(each.mismatch and not each.is_ragged for each in runs)
        return replace(
            summary,
            calls=(*summary.calls, *calls),
            test=max(passed, key=passed.__getitem__, default=""),
            is_disputed=summary.is_disputed or is_disputed,
        )

    def _kernels_in(self, run: "Tested") -> set[str]:
        return {each.name for each in run.kernels if each.place.path == self._check.job.path}

    def _wrappers_in(self, run: "Tested") -> list[str]:
        kernels = self._kernels_in(run)
        return [each.function for each in self._wrappers if each.kernels & kernels]

    @cached_property
    def _wrappers(self) -> list[Wrapper]:
        return own_wrappers(self._check)

    def _work(self, send: Callable[[object], None]) -> None:
        from maskwright.judging.suite.runs import Comparer  # it needs pytest

        def send_with_files(result: object) -> None:
            send(self._replayer.session.project_files())
            send(result)

        trials = Trials(self._replayer, self._seconds * STEPS_IN_SECOND)
        with self._replayer.muted():
            Comparer(trials, self._candidates, send_with_files).run()
        send(self._replayer.session.project_files())

    def _receive(self, task: Task) -> None:
        check = self._check
        with suppress(TimeoutError, MemoryError, EOFError):
            for result in task.results(_HANG * self._seconds, check.job.settings.memory_mb):
                if isinstance(result, set):
                    self.paths |= result
                else:
                    self._runs.append(result)
            if not any(each.mismatch for each in self._runs):  # whose places an edit may move
                digests = check.workspace.digests(self.paths)
                check.cache.store(self._key, _Kept(self._runs, digests, self._code))

    def _is_kept(self) -> bool:
        """Takes the runs of an earlier check, if nothing that they loaded has changed."""
        check = self._check
        if not (kept := check.cache.load(self._key)):
            return False
        now = check.workspace.digests({*kept.digests, *self.paths})
        changed = {path for path, _ in now.items() ^ kept.digests.items()}
        if changed - ({check.job.path} if kept.code == self._code else set()):
            return False
        self._runs, self.paths = kept.runs, {*now}
        return True
