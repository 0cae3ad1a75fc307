"""Launches from tests. Tests only record their calls; what is analysed is always a replay."""

import importlib.util
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from maskwright.launches.recorded import is_current, replay_entry
from maskwright.launches.replay import Replayer
from maskwright.launches.testing.kept_calls import TestCache, distinct_entries
from maskwright.launches.testing.ranking import Candidate, candidates, is_named_after
from maskwright.model.cache import digest
from maskwright.model.reasons import Reason, Why
from maskwright.recording import format
from maskwright.recording.entries import Entry
from maskwright.runtime import stopwatch
from maskwright.workspace.digests import host_digest, state_of
from maskwright.workspace.origins import is_installed
from maskwright.workspace.wrappers import returns_a_value

_RUNNING_SHARE = 0.7  # of the budget; the rest is for replaying
_CONFIGURATION = (
    "conftest.py",
    "pytest.ini",
    "pytest.toml",
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
)


class Tests:
    """The tests of one check."""

    def __init__(self, replayer: Replayer) -> None:
        self.outcome: Reason | None = None  # why tests left kernels without a launch
        self._replayer = replayer
        self._check = replayer.check
        self._path = self._check.job.path
        self._cache = TestCache(
            self._check.job.root, self._check.workspace, self._check.cache.since
        )
        self._replayed: list[Entry] = []
        self._broken: list[Entry] = []
        self._wanted: set[str] = set()

    def replay_kept(self, own_only: bool) -> None:
        """One call for each kernel that is still unchecked, so that verdicts come soon."""
        unchecked = {each.name for each in self._check.unchecked() if not returns_a_value(each)}
        self._wanted = unchecked | {kernel for entry in self._replayed for kernel in entry.kernels}
        for entry in self._kept() if unchecked else ():
            missing = {kernel.name for kernel in self._check.unchecked()}
            if entry.kernels & missing and (self._is_own(entry) or not own_only):
                self._replay(entry)

    def finish(self) -> None:
        """Run the tests unless their calls are known, and replay the calls that are left."""
        budget_s = self._check.job.settings.test_budget_s
        deadline = stopwatch.now() + budget_s
        if self._wanted:
            self._replay_rest(deadline)
            if self._search(budget_s * _RUNNING_SHARE):
                with self._check.replacing():
                    self._check.forget(
                        {c for c in self._check.results.launches if c.source == "test"}
                    )
                    self._replayed, self._broken = [], []
                    self._replay_rest(deadline)

    def _replay_rest(self, deadline: float) -> None:
        for entry in self._kept():
            covered = {kernel for each in self._replayed for kernel in each.kernels}
            in_time = stopwatch.now() < deadline or not entry.kernels <= covered
            if entry.kernels & self._wanted and in_time:
                self._replay(entry)

    def _replay(self, entry: Entry) -> None:
        if entry not in self._replayed and entry not in self._broken:
            self._check.progress(Why.REPLAYING_TEST(entry.origin, len(self._replayed) + 1))
            problem = replay_entry(self._replayer, entry, "test")
            (self._broken if problem else self._replayed).append(entry)
            self.outcome = self.outcome or (problem and Why.TEST_REPLAY(entry.origin, problem))

    def _kept(self) -> list[Entry]:
        entries = self._cache.read(self._path).entries
        return distinct_entries([entry for entry in entries if self._still_holds(entry, entries)])

    def _still_holds(self, entry: Entry, others: tuple[Entry, ...]) -> bool:
        """Whether an entry's callers are unedited, and the wrapper too if it feeds others."""
        called = {e.call.function for e in others if e.call and e.origin == entry.origin}
        alone = len(called) == 1 and not self._is_own(entry)
        free = entry.call.path if entry.call and alone else None
        return all(s.path == free or is_current(self._replayer, s) for s in entry.stamps)

    def _is_own(self, entry: Entry) -> bool:
        return self._path.endswith(os.sep + entry.origin.partition("::")[0])

    def _search(self, budget_s: float) -> bool:
        """Whether tests were run."""
        found = candidates(
            self._check.workspace.index, self._path, self._check.job.root, self._wanted
        )
        kept = self._cache.read(self._path)
        current = [e for e in kept.entries if all(is_current(self._replayer, s) for s in e.stamps)]
        is_fresh = self._cache.is_fresh(self._path)
        current = current if is_fresh else []
        if not found:
            self.outcome = Why.NO_TEST()
        elif (
            is_fresh
            and len(current) == len(kept.entries)
            and kept.searched == self._search_digest(found)
        ):
            self.outcome = self.outcome or Why.QUOTED(kept.outcome)
        elif not importlib.util.find_spec("pytest"):
            self.outcome = Why.NO_PYTEST()
        elif not self._were_run_for_another_file(found, current):
            self._cache.write(replace(kept, entries=tuple(current), searched=""))
            self.outcome = self._run_tests(found, budget_s)
            kept = self._cache.read(self._path)
            self._cache.write(
                replace(kept, searched=self._search_digest(found), outcome=str(self.outcome))
            )
            return True
        return False

    def _were_run_for_another_file(self, found: list[Candidate], current: list[Entry]) -> bool:
        """Whether kept calls reach every kernel, and the file's own tests have run."""
        own = {each.path for each in found if is_named_after(each.path, self._path)}
        ran = {stamp.path for entry in current for stamp in entry.stamps}
        reached = {kernel for e in current if e not in self._broken for kernel in e.kernels}
        has_inner = any(each.distance == 0 for each in found)
        return self._wanted <= reached and not has_inner and (not own or bool(own & ran))

    def _search_digest(self, found: list[Candidate]) -> str:
        """A digest of all that could make another search end otherwise."""
        job = self._check.job
        # A package that was missing may be installed since; a broken helper may be mended.
        watched = set(filter(is_installed, sys.path))
        watched |= {each.path for each in found}
        if not self._cache.read(self._path).entries:
            watched |= set(self._check.workspace.index.files_under(job.root))
        parts = [host_digest(self._check.outline), job.settings.test_budget_s, sorted(self._wanted)]
        return digest(parts, state_of(watched - {self._path}))

    def _run_tests(self, found: list[Candidate], budget_s: float) -> Reason:
        """Returns why they may have left kernels without a launch."""
        session, memory_mb = self._replayer.session, self._check.job.settings.memory_mb

        loaded = configuration_of(found, self._check.job.root)

        def body(send: Callable[[object], None]) -> None:
            from maskwright.launches.testing.pytest_plugin import run_tests

            def send_with_files(result: object) -> None:
                if new := session.project_files() - loaded:
                    loaded.update(new)
                    send(new)
                send(result)

            with self._replayer.muted():
                run_tests(
                    self._path, found, self._wanted, budget_s, session.values, send_with_files
                )
            send(session.project_files())

        problems: list[Reason] = []
        lines: list[bytes] = []
        try:
            with session.fork(body) as task:
                for result in task.results(budget_s, memory_mb):
                    if isinstance(result, bytes):
                        lines.append(result)
                    elif isinstance(result, set):
                        loaded |= result
                    elif result.why is Why.RUNNING_TEST:
                        self._store(lines, loaded)  # a newer save may end this check at any time
                        self._check.progress(result)
                    else:
                        problems.append(result)
        except (TimeoutError, MemoryError, EOFError) as error:
            ends = {TimeoutError: Why.TESTS_BUDGET(), MemoryError: Why.TESTS_MEMORY(memory_mb)}
            problems.append(ends.get(type(error), Why.TESTS_CRASHED()))
        self._store(lines, loaded)
        if self._cache.read(self._path).entries:  # then skipped tests were for other set-ups
            problems = [problem for problem in problems if problem.why is not Why.TEST_SKIPPED]
        return problems[0] if problems else Why.TESTS_IDLE()

    def _store(self, lines: list[bytes], loaded: set[str]) -> None:
        """Cache the calls, other files' too, which spares those a run of their own."""
        by_file = format.entries_by_file(lines)
        by_file.setdefault(self._path, [])  # which notes what was loaded
        for path, entries in by_file.items():
            if path == self._path or path.startswith(self._check.job.root):
                self._cache.add(path, entries, loaded)
        lines.clear()


def configuration_of(found: list[Candidate], root: str) -> set[str]:
    """The files that pytest would read for these tests, whether they exist yet or not."""
    folders = {f for each in found for f in Path(each.path).parents if f.is_relative_to(root)}
    return {str(folder / name) for folder in folders for name in _CONFIGURATION}
