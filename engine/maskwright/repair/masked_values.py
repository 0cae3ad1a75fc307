"""Runs a fixed kernel, to see that what its masked lanes hold is never written."""

from collections.abc import Sequence
from dataclasses import replace

from maskwright.analysis.taint.masked_lanes import reached_by_padding
from maskwright.model.reasons import Why
from maskwright.model.report import Fix, Span
from maskwright.repair.proof import Recheck
from maskwright.repair.site import FaultySite

_LAUNCHES = 3  # with different code
_RUN_S = 1.0


def writes_reached(site: FaultySite, results: Sequence[Recheck]) -> list[Span] | None:
    """The stores and atomics that the site's masked lanes reach; None if that is unclear."""
    faulty = {visit.checked: visit.access.fault for visit in site.faults}
    distinct = {each.launch.ir: each for each in reversed(results) if each.before in faulty}
    spans: set[Span] = set()
    for result in (
        list(distinct.values())[-_LAUNCHES:] if site.example.access.kind == "load" else ()
    ):
        before, fault = result.before, faulty[result.before]
        assert fault
        x, y, z = (size - 1 for size in before.launch.grid)
        for program in {fault.program, (0, 0, 0), (x, y, z)}:
            seconds = min(site.budget.require(), _RUN_S)
            found = reached_by_padding(
                result.launch, site.indices[before], result.facts.read, program, seconds
            )
            if found is None:
                return None
            accesses = (before.facts.accesses[index] for index in found)
            spans.update(site.context.workspace.span_of(before.launch, each) for each in accesses)
    return sorted(spans)


def judged(site: FaultySite, fix: Fix, reached: list[Span] | None, is_meant: bool) -> Fix | None:
    """The fix, marked or held back. `is_meant` says that the author chose the padding."""
    sites = site.context.results.sites
    # A write that is faulty itself gets a mask of its own, which may keep these lanes out.
    sound = [span for span in reached or () if not (span in sites and sites[span].faults)]
    if sound and not is_meant:
        site.remark = (
            f"no fix is offered: with a mask, what the masked lanes hold would reach "
            f"line {sound[0].line}"
        )
        return None
    if reached is None:
        return replace(fix, unsafe=Why.NOT_RUN())
    return replace(fix, unsafe=Why.PADDING_STORED(reached[0].line)) if reached else fix
