"""A place in the source that is to be fixed, with every launch known to reach it."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access
from maskwright.model.budget import Budget
from maskwright.model.cache import Cache
from maskwright.model.facts import Fault
from maskwright.model.job import Job
from maskwright.model.launch import View
from maskwright.model.report import Span
from maskwright.model.results import AnalysedLaunch, Results, SiteAccess
from maskwright.workspace.files import Workspace
from maskwright.workspace.outline import Outline
from maskwright.workspace.text import SourceText


@dataclass(frozen=True)
class RepairContext:
    """What a fix is read from, and must hold on."""

    job: Job
    cache: Cache
    workspace: Workspace
    results: Results


@dataclass(eq=False)
class FaultySite:
    context: RepairContext
    budget: Budget
    span: Span
    outline: Outline
    function: ast.FunctionDef
    call: ast.Call
    visits: Sequence[SiteAccess]  # at least one is faulty
    remark: str = ""  # why a fix that was found is not offered

    @classmethod
    def find(
        cls, context: RepairContext, budget: Budget, span: Span, visits: Sequence[SiteAccess]
    ) -> "FaultySite | None":
        outline = context.workspace.outline(span.path)
        function = outline and outline.function_at(span.line)
        if not outline or not function:
            return None
        call = next((each.node for each in function.accesses if each.span == span), None)
        return cls(context, budget, span, outline, function.node, call, visits) if call else None

    @property
    def source(self) -> SourceText:
        return self.outline.source

    @cached_property
    def faults(self) -> list[SiteAccess]:
        return [visit for visit in self.visits if visit.access.fault]

    @cached_property
    def example(self) -> SiteAccess:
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
    def indices(self) -> dict[AnalysedLaunch, list[int]]:
        """Which of its accesses stand here, for each launch. Faulty launches come first."""
        found: dict[AnalysedLaunch, list[int]] = {visit.checked: [] for visit in self.faults}
        for visit in self.visits:
            found.setdefault(visit.checked, []).append(visit.number)
        return found


def access_of(visit: SiteAccess) -> Access:
    return kernel_of(visit.checked.launch.ir).accesses[visit.number]
