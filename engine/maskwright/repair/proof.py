"""Checks a patched kernel again, on every launch that the patch can affect."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from maskwright.analysis.concrete.masks import FALSE
from maskwright.analysis.proofs.prover import Prover
from maskwright.analysis.proofs.queries import Solver
from maskwright.analysis.recall import facts_of
from maskwright.ir.flatten import kernel_of
from maskwright.ir.locations import positions
from maskwright.model.budget import Budget
from maskwright.model.facts import AccessFacts, LaunchFacts
from maskwright.model.launch import CompileFailure, Launch
from maskwright.model.report import Edit
from maskwright.model.results import AnalysedLaunch
from maskwright.repair.lanes import lanes_of, loses_work
from maskwright.repair.site import FaultySite, RepairContext
from maskwright.workspace.edits import patched
from maskwright.workspace.text import SourceText


class Recheck(NamedTuple):
    before: AnalysedLaunch
    launch: Launch
    facts: LaunchFacts

    def accesses(self) -> Iterator[tuple[AccessFacts, AccessFacts]]:
        """Each access before and after."""
        return zip(self.before.facts.accesses, self.facts.accesses, strict=True)

    @property
    def does_harm(self) -> bool:
        if len(self.facts.accesses) != len(self.before.facts.accesses):
            return True
        if len(self.facts.broken) > len(self.before.facts.broken):
            return True
        return any(
            (is_clean(old) and not is_clean(new)) or (new.fault and not old.fault)
            for old, new in self.accesses()
        )


class Patch:
    """Edited sources. Launches that differ only in their runtime arguments share one lowering."""

    def __init__(self, context: RepairContext, budget: Budget, sources: Mapping[str, str]) -> None:
        self._context, self._budget, self._sources = context, budget, sources
        self._lowered: dict[tuple[str, str], str] = {}

    @classmethod
    def of(
        cls, context: RepairContext, budget: Budget, source: SourceText, edits: Sequence[Edit]
    ) -> "Patch":
        return cls(context, budget, {source.path: patched(source, edits)})

    def lower(self, launch: Launch) -> Launch:
        """Raises CompileFailure."""
        self._budget.require()
        if launch.compiler is None:
            raise CompileFailure("it cannot be compiled again", launch.kernel.place)
        key = launch.ir, repr(launch.constants)
        if key not in self._lowered:
            self._lowered[key] = launch.compiler.with_sources(self._sources).ir
        return replace(launch, ir=self._lowered[key])

    def recheck(self, checked: AnalysedLaunch) -> Recheck | None:
        """The launch analysed with the patch; None if that fails to compile or does harm."""
        try:
            launch = self.lower(checked.launch)
        except CompileFailure:
            return None
        result = Recheck(checked, launch, facts_for(self._context, launch))
        return None if result.does_harm else result


class Proof(NamedTuple):
    results: Sequence[Recheck] = ()  # of every launch; empty unless the edits hold on all
    still_faulty: AnalysedLaunch | None = (
        None  # a launch in which the site is out of bounds as before
    )


def prove(site: FaultySite, edits: Sequence[Edit], source: SourceText | None = None) -> Proof:
    """Whether some edits make the site safe in every launch, and harm no other access."""
    source = source or site.source
    patch = Patch.of(site.context, site.budget, source, edits)
    results = []
    for checked in dict.fromkeys([*site.indices, *launches_through(site.context, source, edits)]):
        result = patch.recheck(checked)
        if not result:
            return Proof()
        here = [result.facts.accesses[index] for index in site.indices.get(checked, ())]
        if not all(map(is_clean, here)):
            return Proof(still_faulty=checked if any(each.fault for each in here) else None)
        results.append(result)
    return Proof(results)


def holds_at_all_sizes(site: FaultySite, edits: Sequence[Edit]) -> bool:
    """Whether some edits put the site in bounds at every size, on the path of its first fault."""
    checked = site.example.checked
    result = Patch.of(site.context, site.budget, site.source, edits).recheck(checked)
    if not (result and checked.premises and result.launch.origins):
        return False
    prover = Prover(
        result.launch, result.facts.written, checked.premises, Solver(site.context.cache)
    )
    return all(prover.proves(prover.kernel.accesses[index]) for index in site.indices[checked])


def launches_through(
    context: RepairContext, source: SourceText, edits: Sequence[Edit]
) -> Iterator[AnalysedLaunch]:
    """The launches that compile a function which the edits change."""
    outline = context.workspace.outline(source.path)
    assert outline
    edited = {outline.function_at(edit.span.line) for edit in edits}
    for checked in context.results.launches:
        places = positions(checked.launch.ir).values()
        lines = {each.line for each in places if context.workspace.text(each.path) is source}
        if any(outline.function_at(line) in edited for line in lines):
            yield checked


def facts_for(context: RepairContext, launch: Launch) -> LaunchFacts:
    return facts_of(launch, context.cache, context.job.settings.analysis_budget_s).facts


def is_clean(access: AccessFacts) -> bool:
    return access.verdict in ("safe", "unreached")


def lost_only_faults(old: AccessFacts, new: AccessFacts) -> bool:
    """Whether a narrower mask took away just the lanes that were out of bounds."""
    faults = old.fault.lanes if old.fault else 0
    return old.exact and new.exact and old.active_lanes - new.active_lanes == faults


def keeps_work(site: FaultySite, result: Recheck, but: Container[int] = ()) -> bool:
    """Whether no access loses an element, apart from those with the indices in `but`."""
    for index, pair in enumerate(result.accesses()):
        if index in but or lost_only_faults(*pair):
            continue
        before, after = (
            lanes_of(launch, kernel_of(launch.ir).accesses[index], site.budget)
            for launch in (result.before.launch, result.launch)
        )
        kept = {(lanes.when, lanes.view): lanes.active for lanes in after}
        if loses_work([(lanes, kept.get((lanes.when, lanes.view), FALSE)) for lanes in before]):
            return False
    return True
