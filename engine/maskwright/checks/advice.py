"""What the checks beyond bounds share: a few launches of each kernel, a clock and a memory."""

import logging
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from math import prod
from typing import TypeVar

from maskwright.ir.locations import code_digest
from maskwright.launch import KernelId
from maskwright.pipeline.checked import Checked
from maskwright.pipeline.run import Run
from maskwright.report.model import Finding, Note, Related, Span
from maskwright.report.wording import launch_phrase

OFF_BY_DEFAULT: frozenset[str] = frozenset()

T = TypeVar("T")
_TYPICAL_KERNELS = 3
_MOST_STRETCH = 4
_log = logging.getLogger(__name__)


class Advice:
    def __init__(self, run: Run) -> None:
        self.run = run
        # The running check's allowance. Work that is started in time may take as long again.
        self.turn_s = 0.0
        self._deadline = 0.0

    def wants(self, code: str) -> bool:
        settings = self.run.job.settings
        return code not in settings.ignore and (
            code not in OFF_BY_DEFAULT or code in settings.enable
        )

    # Launches.

    @cached_property
    def kernels(self) -> dict[KernelId, list[Checked]]:
        """The launches of each kernel, the most telling first: real before guessed, then large."""
        grouped: dict[KernelId, list[Checked]] = {}
        for checked in sorted(self.run.checked, key=self._rank):
            if any(access.lanes for access in checked.facts.accesses):
                grouped.setdefault(checked.launch.kernel, []).append(checked)
        return grouped

    def launches(self, each: int) -> list[Checked]:
        """A few of each kernel, compiled differently where possible. All firsts come first."""
        chosen: list[tuple[int, Checked]] = []
        for launches in self.kernels.values():
            unlike: dict[str, Checked] = {}
            for checked in launches:
                unlike.setdefault(code_digest(checked.launch.ir), checked)
            chosen += enumerate(list(dict.fromkeys([*unlike.values(), *launches]))[:each])
        return [checked for _, checked in sorted(chosen, key=lambda pair: pair[0])]

    def _rank(self, checked: Checked) -> tuple[bool, bool, bool, int, int]:
        launch = checked.launch
        return (
            launch.kernel.place.path != self.run.job.path,
            checked.source == "inferred",
            prod(launch.grid) == 1,
            -sum(access.active_lanes for access in checked.facts.accesses),
            -prod(launch.grid),
        )

    # Time. It is the processor's, so a busy machine gets the same advice as a quiet one.

    def seconds(self, share: float) -> float:
        """A share of `analysis_budget_s`, stretched for a file with many kernels."""
        stretch = min(max(len(self.kernels) / _TYPICAL_KERNELS, 1), _MOST_STRETCH)
        return share * self.run.job.settings.analysis_budget_s * stretch

    @contextmanager
    def turn(self, code: str, share: float) -> Iterator[None]:
        """The time in which one check runs."""
        self.turn_s = self.seconds(share)
        self._deadline = time.process_time() + self.turn_s
        self.run.activity = f"checking for {code}"
        with contained():
            yield

    def overtime(self) -> None:
        """A check that has found something gets its allowance anew, to describe it well."""
        self._deadline = time.process_time() + self.turn_s

    @property
    def seconds_left(self) -> float:
        return max(self._deadline - time.process_time(), 0)

    def remembered(self, key: str, compute: Callable[[], T]) -> T | None:
        """The result from an earlier check, else a new one; None with no time, or on a failure."""
        if (stored := self.run.memo.get(key)) is not None:
            result: T = pickle.loads(stored)
            return result
        if self.seconds_left:
            with contained():
                result = compute()
                self.run.memo.put(key, pickle.dumps(result))
                return result
        return None

    # Results.

    def site(self, checked: Checked, index: int) -> Span:
        return self.run.span_of(checked.launch, checked.facts.accesses[index])

    def launched(self, checked: Checked) -> tuple[Related, ...]:
        message = f"launched here with {launch_phrase(checked.launch)}"
        places = checked.launch.stack[:1]
        return tuple(Related(self.run.files.line_span(place), message) for place in places)

    def add(self, finding: Finding) -> None:
        """The first finding of a code at a place stands."""
        known = ((each.span, each.code) for each in self.run.findings)
        if self.wants(finding.code) and (finding.span, finding.code) not in known:
            self.run.add(finding)

    def note(self, span: Span, text: str) -> None:
        if (note := Note(span, text)) not in self.run.notes:
            self.run.notes.append(note)


@contextmanager
def contained() -> Iterator[None]:
    """Advice is optional, so a failure in it is logged and costs nothing else."""
    try:
        yield
    except Exception:
        _log.exception("a check beyond bounds failed")
