"""Runs a few small tests again in a forked process, and then their comparisons for real."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pytest

from maskwright.launches.testing.pytest_plugin import QuietPlugin, run_pytest
from maskwright.model.budget import Budget
from maskwright.model.journal import Journal
from maskwright.model.launch import KernelId
from maskwright.runtime.capture.session import Listener, Session


class Comparer(QuietPlugin):
    def __init__(
        self,
        tests: Mapping[str, str],
        session: Session,
        budget_s: float,
        send: Callable[[object], None],
    ) -> None:
        """`tests` gives the file of each test's id."""
        self._tests, self._session, self._send = tests, session, send
        self._budget = Budget(budget_s)

    def run(self) -> None:
        run_pytest(list(dict.fromkeys(self._tests.values())), self, compares=True)

    def pytest_runtestloop(self, session: Any) -> bool:
        for file in dict.fromkeys(self._tests.values()):
            with suppress(pytest.UsageError):
                items = {item.nodeid: item for item in session.perform_collect([file])}
                for test in (test for test in self._tests if test in items and self._budget.left):
                    self._compare(items[test])
        return True

    def _compare(self, item: Any) -> None:
        listener = _Journalling()
        with self._session.listening(listener):
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        for comparison in listener.journal.comparisons:
            for mismatch in comparison.mismatches(self._budget.left):
                self._send(mismatch._replace(test=item.nodeid))


class _Journalling(Listener):
    """Has a kernel lowered only once its results are needed."""

    def __init__(self) -> None:
        self.journal: Journal = Journal()

    def wants(self, kernel: KernelId, is_further_config: bool) -> bool:
        return False
