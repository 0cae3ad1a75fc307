"""Launches from tests. Tests only record their calls; what is analysed is always a replay."""

import hashlib
import importlib.util
import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace

from maskwright.recording import journal
from maskwright.recording.entries import Entry
from maskwright.recording.stamps import host_digest, state_of
from maskwright.sources.recorded import is_current, replay_entry
from maskwright.sources.replay import Replayer
from maskwright.sources.testing import messages
from maskwright.sources.testing.cache import TestCache, novel
from maskwright.sources.testing.process import Cut, lines_from_fork
from maskwright.sources.testing.ranking import Candidate, candidates, is_named_after, python_files
from maskwright.sources.wrappers import returns_a_value

_RUNNING_SHARE = 0.7  # of the budget; the rest is for replaying


class Tests:
    """The tests of one check."""

    def __init__(self, replayer: Replayer) -> None:
        self.outcome = ""  # why tests left kernels without a launch
        self._replayer = replayer
        self._run = replayer.run
        self._path = self._run.job.path
        self._cache = TestCache(self._run.job.root, replayer.session)
        self._replayed: list[Entry] = []
        self._broken: list[Entry] = []
        self._wanted: set[str] = set()

    def replay_kept(self, own_only: bool) -> None:
        """One call for each kernel that is still unchecked, so that verdicts come soon."""
        unchecked = {each.name for each in self._run.unchecked() if not returns_a_value(each)}
        self._wanted = unchecked | {kernel for entry in self._replayed for kernel in entry.kernels}
        for entry in self._kept() if unchecked else ():
            missing = {kernel.name for kernel in self._run.unchecked()}
            if entry.kernels & missing and (self._is_own(entry) or not own_only):
                self._replay(entry)

    def finish(self) -> None:
        """Run the tests unless their calls are known, and replay the calls that are left."""
        budget_s = self._run.job.settings.test_budget_s
        deadline = time.monotonic() + budget_s
        if self._wanted:
            self._replay_rest(deadline)
            if self._search(budget_s * _RUNNING_SHARE):
                self._replay_rest(deadline)

    def _replay_rest(self, deadline: float) -> None:
        for entry in self._kept():
            covered = {kernel for each in self._replayed for kernel in each.kernels}
            in_time = time.monotonic() < deadline or not entry.kernels <= covered
            if entry.kernels & self._wanted and in_time:
                self._replay(entry)

    def _replay(self, entry: Entry) -> None:
        if entry not in self._replayed and entry not in self._broken:
            self._run.progress(f"replaying {entry.origin} ({len(self._replayed) + 1})")
            problem = replay_entry(self._replayer, entry, "test")
            (self._broken if problem else self._replayed).append(entry)
            self.outcome = self.outcome or (problem and f"in a replay of {entry.origin}, {problem}")

    def _kept(self) -> list[Entry]:
        entries = self._cache.read(self._path).entries
        return novel([entry for entry in entries if self._still_holds(entry, entries)])

    def _still_holds(self, entry: Entry, others: tuple[Entry, ...]) -> bool:
        """Edits to the called wrapper are what a replay is for; edits to its callers void it.

        Where a test makes several calls into this file, one may be fed by another.
        """
        called = {e.call.function for e in others if e.call and e.origin == entry.origin}
        alone = len(called) == 1 and not self._is_own(entry)
        free = entry.call.path if entry.call and alone else None
        return all(s.path == free or is_current(self._replayer, s) for s in entry.stamps)

    def _is_own(self, entry: Entry) -> bool:
        return self._path.endswith(os.sep + entry.origin.partition("::")[0])

    def _search(self, budget_s: float) -> bool:
        """Whether tests were run."""
        found = candidates(self._path, self._run.job.root, self._wanted)
        kept = self._cache.read(self._path)
        current = [e for e in kept.entries if all(is_current(self._replayer, s) for s in e.stamps)]
        if not found:
            self.outcome = "no test leads to it"
        elif len(current) == len(kept.entries) and kept.searched == self._basis(found):
            self.outcome = self.outcome or kept.outcome
        elif not importlib.util.find_spec("pytest"):
            self.outcome = "its tests need pytest, which is not installed"
        elif not self._were_run_for_another_file(found, current):
            self._cache.write(replace(kept, entries=tuple(current), searched=""))
            self.outcome = self._run_tests(found, budget_s)
            kept = self._cache.read(self._path)
            self._cache.write(replace(kept, searched=self._basis(found), outcome=self.outcome))
            return True
        return False

    def _were_run_for_another_file(self, found: list[Candidate], current: list[Entry]) -> bool:
        """Others' tests will do, unless this file has tests of its own that have not run."""
        own = {each.path for each in found if is_named_after(each.path, self._path)}
        ran = {stamp.path for entry in current for stamp in entry.stamps}
        reached = {kernel for e in current if e not in self._broken for kernel in e.kernels}
        has_inner = any(each.distance == 0 for each in found)
        return self._wanted <= reached and not has_inner and (not own or bool(own & ran))

    def _basis(self, found: list[Candidate]) -> str:
        """Covers what could make another search end otherwise."""
        job = self._run.job
        # A package that was missing may be installed since; a broken helper may be mended.
        watched = {entry for entry in sys.path if entry.endswith("-packages")}
        watched |= {each.path for each in found}
        if not self._cache.read(self._path).entries:
            watched |= set(python_files(job.root))
        parts = [host_digest(self._run.outline), job.settings.test_budget_s, sorted(self._wanted)]
        return hashlib.sha256(repr([*parts, state_of(watched - {self._path})]).encode()).hexdigest()

    def _run_tests(self, found: list[Candidate], budget_s: float) -> str:
        replayer, settings = self._replayer, self._run.job.settings

        def body(send: Callable[[bytes], None]) -> None:
            from maskwright.sources.testing.child import run_tests

            self._run.memo.on_put = None  # only the check itself may talk to the worker
            with replayer.muted():
                run_tests(self._path, found, self._wanted, budget_s, replayer.session.values, send)

        problems: list[str] = []
        lines: list[bytes] = []
        try:
            for line in lines_from_fork(replayer.session, body, budget_s, settings.memory_mb):
                if line.startswith(messages.PROBLEM):
                    problems.append(line[1:].decode(errors="replace"))
                elif line.startswith(messages.STARTED):
                    self._store(lines)  # a newer save may end this check at any time
                    self._run.progress(f"running {line[1:].decode(errors='replace')}")
                else:
                    lines.append(line)
        except Cut as cut:
            problems.append(f"the tests {cut}")
        self._store(lines)
        if self._cache.read(self._path).entries:  # then skipped tests were for other set-ups
            problems = [problem for problem in problems if messages.SKIPPED not in problem]
        return problems[0] if problems else "the tests that lead to it never launch it"

    def _store(self, lines: list[bytes]) -> None:
        """Other files' calls too, which spares them a run of their own."""
        for path, entries in journal.entries_by_file(lines).items():
            if path == self._path or path.startswith(self._run.job.root):
                self._cache.add(path, entries)
        lines.clear()
