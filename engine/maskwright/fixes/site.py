"""A place in the source that is to be fixed, with every launch known to reach it."""

import ast
import time
from dataclasses import dataclass
from functools import cached_property

from maskwright.analysis.facts import Fault
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access
from maskwright.launch import View
from maskwright.pipeline.checked import Checked, Visit
from maskwright.pipeline.run import Run
from maskwright.report.model import Span
from maskwright.source.outline import Outline
from maskwright.source.text import SourceText


class OutOfTime(Exception):
    """The time for fixes is spent."""


class Clock:
    """Counts processor time, so that a busy machine finds the same fixes."""

    def __init__(self, budget_s: float) -> None:
        self._deadline = time.process_time() + budget_s

    def left(self) -> float:
        """The seconds that remain. Raises OutOfTime where there are none."""
        seconds = self._deadline - time.process_time()
        if seconds <= 0:
            raise OutOfTime
        return seconds


@dataclass(eq=False)
class Site:
    run: Run
    clock: Clock
    span: Span
    outline: Outline
    function: ast.FunctionDef
    call: ast.Call
    visits: list[Visit]  # at least one is faulty
    remark: str = ""  # why a fix that was found is not offered

    @classmethod
    def find(cls, run: Run, clock: Clock, span: Span, visits: list[Visit]) -> "Site | None":
        outline = run.files.outline(span.path)
        function = outline and outline.function_at(span.line)
        if not outline or not function:
            return None
        call = next((each.node for each in function.accesses if each.span == span), None)
        return cls(run, clock, span, outline, function.node, call, visits) if call else None

    @property
    def source(self) -> SourceText:
        return self.outline.source

    @cached_property
    def faults(self) -> list[Visit]:
        return [visit for visit in self.visits if visit.access.fault]

    @cached_property
    def example(self) -> Visit:
        """The fault that fixes are sought for. In an unrolled loop the last shows the most."""
        return [visit for visit in self.faults if visit.checked is self.faults[0].checked][-1]

    @property
    def fault(self) -> Fault:
        assert self.example.access.fault
        return self.example.access.fault

    @property
    def view(self) -> View:
        """The tensor that the example overruns."""
        return self.example.checked.launch.views[self.fault.view]

    @cached_property
    def indices(self) -> dict[Checked, list[int]]:
        """Which of its accesses stand here, for each launch. Faulty launches come first."""
        found: dict[Checked, list[int]] = {visit.checked: [] for visit in self.faults}
        for visit in self.visits:
            found.setdefault(visit.checked, []).append(visit.index)
        return found


def access_of(visit: Visit) -> Access:
    return kernel_of(visit.checked.launch.ir).accesses[visit.index]
