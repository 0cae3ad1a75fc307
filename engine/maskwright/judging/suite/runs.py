"""Runs tests in a forked process, at sizes whose comparisons can really be computed."""

import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pytest
import torch

from maskwright.judging.outcomes import Outcome, Runner
from maskwright.judging.suite import other_sizes
from maskwright.judging.suite.other_sizes import Axes, Change
from maskwright.launches.search.trials import Trials
from maskwright.launches.testing.choosing import CaseGroup, size_of
from maskwright.launches.testing.pytest_plugin import QuietPlugin, case_groups, run_pytest
from maskwright.launches.testing.ranking import Candidate
from maskwright.model.call import Call, Value
from maskwright.model.journal import Compared, Entry, Journal
from maskwright.model.launch import KernelId
from maskwright.model.mismatch import Mismatch
from maskwright.recording.describe import Describer
from maskwright.recording.watch import Watcher
from maskwright.runtime.capture.time_limit import Interrupted, time_limit

_MOST_CASES = 6  # of one test function
_PATIENCE = 2  # cases in a row that compare nothing
_MOST_IDLE = 6  # such cases at the start of a file
_USUAL_RANK = 4
_LARGE_CASE = 1 << 16  # the product of its parameters, from which it is shortened unseen
_QUICK_ELEMENTS, _MOST_ELEMENTS = 1 << 19, 1 << 22  # in the tensors of one launch


class Tested(NamedTuple):
    """One run of a test whose comparisons were computed."""

    test: str  # its function's id
    kernels: frozenset[KernelId]  # behind one side of a comparison
    is_ragged: bool  # else its sizes are of the test's own kind
    mismatch: Mismatch | None
    calls: tuple[Call, ...]  # of wrappers, where it fails


class _Comparisons(Journal):
    def add(self, entry: Entry) -> None:
        if isinstance(entry, Compared):
            super().add(entry)


@dataclass
class _Run(Outcome):
    journal: Journal = field(default_factory=_Comparisons)
    error: BaseException | None = None

    @property
    def elements(self) -> int:
        return max((sum(view.numel for view in each.views) for each in self.launches), default=0)

    @property
    def is_slow(self) -> bool:
        if self.error:
            return isinstance(self.error, Interrupted | MemoryError)
        return self.elements > _QUICK_ELEMENTS

    def axes(self, numbers: set[int]) -> Axes:
        """By the first launch with the highest usual rank. Later ones have workspaces."""
        ranks = [max((len(v.shape) for v in each.views), default=0) for each in self.launches]
        at = max(range(len(ranks)), key=lambda n: min(ranks[n], _USUAL_RANK), default=None)
        return Axes() if at is None else Axes.of(self.launches[at].views, numbers)

    @property
    def stopped_at(self) -> list[int]:
        """The lines that led to its error."""
        trace = self.error.__traceback__ if self.error else None
        return [line for _, line in traceback.walk_tb(trace)]


class Comparer(QuietPlugin):
    def __init__(
        self, trials: Trials, candidates: list[Candidate], send: Callable[[object], None]
    ) -> None:
        self._trials, self._candidates, self._send = trials, candidates, send
        self._runner, self._session = Runner(trials.replayer, trials), trials.replayer.session
        self._current, self._sent = _Run(), 0
        self._watching: Callable[[], AbstractContextManager[None]] = nullcontext

    def run(self) -> None:
        run_pytest([each.path for each in self._candidates], self)

    def pytest_runtestloop(self, session: Any) -> bool:
        for file in dict.fromkeys(each.path for each in self._candidates):
            here = [each for each in self._candidates if each.path == file]
            if self._trials.is_spent:
                break
            with suppress(pytest.UsageError):
                self._take_turns(case_groups(session.perform_collect([file]), here))
        return True

    def _take_turns(self, groups: list[CaseGroup]) -> None:
        """Among a file's functions. It gives up on a file whose first functions compare nothing."""
        turns, idle, before = deque(map(self._cases, groups)), 0, self._sent
        while turns and not self._trials.is_spent and (idle < _MOST_IDLE or self._sent > before):
            idle += 1
            if next(steps := turns.popleft(), False):
                turns.append(steps)

    @pytest.hookimpl(wrapper=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        with time_limit(self._runner.seconds, processor=True), self._watching():
            return (yield)

    def stopped(self, test: str, error: BaseException) -> None:
        self._current.error = self._current.error or error

    def _cases(self, group: CaseGroup) -> Iterator[bool]:
        """Each case at a size that suits, and then ragged. It ends at the first that fails."""
        # float32 shows the smallest errors.
        group.cases.sort(key=lambda case: all(v is not torch.float32 for v in case[1].values()))
        while group.cases and group.runs < _MOST_CASES and group.misses < _PATIENCE:
            change, run = self._fitted(item := group.take(large=False))
            tested = self._judged(item, change, run)
            group.misses = 0 if tested else group.misses + 1
            if tested and tested.mismatch:
                return
            yield True
            numbers = {*other_sizes.integers(other_sizes.changed(_parameters(item), change))}
            for more in other_sizes.ragged(numbers, run.axes(numbers)) if tested else ():
                now = {
                    n: change.get(n, n) for n in (*change, *other_sizes.integers(_parameters(item)))
                }
                both = {old: more.get(n, n) for old, n in now.items() if more.get(n, n) != old}
                other = self._judged(item, both, self._run(item, both), is_ragged=True)
                if other and other.mismatch:
                    return
                yield True

    def _fitted(self, item: Any) -> tuple[Change, _Run]:
        """A run with the first sizes that are quick: its own, shorter ones, and fewer of those."""
        given = {*other_sizes.integers(_parameters(item))}
        numbers = given | {*other_sizes.integers(item.function.__code__)}
        is_large = size_of(_parameters(item)) > _LARGE_CASE
        change = other_sizes.shortened(numbers, Axes()) if is_large else {}
        run = self._run(item, change)
        for is_last in (False, True):
            axes = run.axes({change.get(n, n) for n in given})
            outer = frozenset(n for n in given if is_last and change.get(n, n) in axes.outer)
            last = frozenset(n for n in numbers if change.get(n, n) in axes.last)
            smaller = other_sizes.shortened(numbers, Axes(outer, last))
            if run.is_slow and smaller != change:
                change, run = smaller, self._run(item, smaller)
        return change, run

    def _judged(
        self, item: Any, change: Change, run: _Run, is_ragged: bool = False
    ) -> Tested | None:
        """Sends what its comparisons show. None if they show nothing."""
        if run.elements > _MOST_ELEMENTS or run.failure or (run.error and change):
            return None
        kernels, mismatch = set() if run.error else set(run.journal.exactly_compared), None
        with self._runner.counting():
            for comparison in run.journal.comparisons:
                found = comparison.mismatches(self._runner.seconds)
                if mismatch := next(iter(found or ()), None):
                    kernels = {*comparison.kernels}
                    break
                kernels |= comparison.kernels if found is not None else set()
        calls = self._failing_calls(item, change, run) if mismatch else ()
        if calls is None or not (mismatch or kernels):
            return None
        moved = ", ".join(f"{new} for {old}" for old, new in sorted(change.items()))
        named = f"{item.nodeid}, with {moved}" if moved else item.nodeid
        mismatch = mismatch and mismatch._replace(test=named)
        tested = Tested(
            item.nodeid.partition("[")[0], frozenset(kernels), is_ragged, mismatch, calls
        )
        self._sent += 1
        self._send(tested)
        return tested

    def _failing_calls(self, item: Any, change: Change, lenient: _Run) -> tuple[Call, ...] | None:
        """Those of wrappers. None unless the test itself objects, once it has the real values."""
        watcher = Watcher(self._describe)
        self._watching = watcher.watching
        run = self._run(item, change, is_exact=True)
        self._watching = nullcontext
        is_failure = isinstance(run.error, AssertionError | pytest.fail.Exception)
        calls = tuple(seen.call for each in watcher.first_calls.values() for seen in each)
        return calls if is_failure and run.stopped_at != lenient.stopped_at else None

    def _run(self, item: Any, change: Change, is_exact: bool = False) -> _Run:
        run = self._current = _Run()
        with (
            self._runner.counting(run),
            self._session.listening(run),
            self._session.computing(0, self._runner.seconds, is_exact) as state,
            _resized(item, change),
        ):
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
            run.failure = run.failure or state.host.doubt
        return run

    def _describe(self, function: str, values: dict[str, Any]) -> tuple[dict[str, Value], bool]:
        return Describer(self._session.values).arguments(values), True


def _parameters(item: Any) -> dict[str, Any]:
    return dict(item.callspec.params) if hasattr(item, "callspec") else {}


@contextmanager
def _resized(item: Any, change: Change) -> Iterator[None]:
    """A small constant in the body may be anything, so only long ones change there."""
    parameters, long = (
        _parameters(item),
        {n: new for n, new in change.items() if n > other_sizes.LONGEST},
    )
    live = item.callspec.params if parameters else {}
    function, code = item.function, item.function.__code__
    live.update(other_sizes.changed(parameters, change))
    function.__code__ = other_sizes.changed(code, long)
    try:
        yield
    finally:
        live.update(parameters)
        function.__code__ = code
