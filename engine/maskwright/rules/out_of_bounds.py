"""`out-of-bounds`: an active lane touches memory that is no element of its tensor."""

import os
from collections.abc import Iterator
from functools import partial

from maskwright.analysis.axes import spills
from maskwright.analysis.index_ranges import IndexRange, index_ranges
from maskwright.display.axis_phrases import overrun_phrase
from maskwright.display.phrases import config_phrase, index_phrase, launch_phrase, plural
from maskwright.display.pictures import picture_of_reach
from maskwright.ir.locations import place_of
from maskwright.model.facts import AccessFacts, Fault
from maskwright.model.launch import Launch, View
from maskwright.model.report import Related, Remedy, Severity, Span, Symptom
from maskwright.model.results import SiteAccess, SiteResult
from maskwright.repair.propose import remedy_at
from maskwright.rules.context import Context, chosen_shape, trigger_of
from maskwright.rules.rule import RuleStage, Violation, rule
from maskwright.rules.wrong_axis import described

_VERBS = {"load": "load reads", "store": "store writes", "atomic": "atomic updates"}
_ORIGINS = {"inferred": "inferred call", "recorded": "recorded call"}
_HOST_FRAMES = 3
_RANGES_SHARE = 0.05  # of `analysis_budget_s`


def fix(context: Context, span: Span) -> Remedy:
    remedy = remedy_at(context, span, context.budget)
    checked, number, _ = context.results.sites[span].faults[0]
    found = (
        None
        if remedy.fixes
        else context.remembered(checked.key, partial(spills, checked.launch, context.budget))
    )
    axes = [
        described(context, checked.launch, each) for each in found or () if each.access == number
    ]
    return remedy._replace(cause="\n".join(filter(None, (*axes, remedy.cause))))


@rule("out-of-bounds", "error", stage=RuleStage.LIVE, fix=fix)
def check(context: Context) -> Iterator[Violation]:
    return faults(context, from_wrap=False)


def faults(context: Context, from_wrap: bool) -> Iterator[Violation]:
    """One for each faulty site whose worst fault has, or lacks, a wrap as its cause."""
    for site in context.results.sites.values():
        if site.faults and bool(_fault(worst := max(site.faults, key=_is_error)).wrap) == from_wrap:
            yield _violation(context, site, worst)


def _violation(context: Context, site: SiteResult, visit: SiteAccess) -> Violation:
    checked, access = visit.checked, visit.access
    launch, fault = checked.launch, _fault(visit)
    view = launch.views[fault.view]
    cause, ranges = _cause(context, launch, access, fault), ranges_of(context, visit)
    overrun = overrun_phrase(view, ranges)
    lines = [
        f"{_VERBS[access.kind]} {_reach(view, fault, access.width)}"
        + chosen_shape(checked, view)
        + (cause and f": {cause}"),
        f"`{view.name}` is {view.dtype}, shape {view.shape}, strides {view.strides}"
        + (overrun and f"; the lanes reach {overrun}")
        + ("" if fault.leaves_storage else "; the bytes are still inside its storage"),
        f"{_how_many(site.faults, visit)}, first in {_witness(launch, fault)}",
    ]
    if config := config_phrase(launch):
        lines.append(f"config: {config}")
    if launch.stack:
        lines.append(f"launched at {os.path.basename(launch.stack[0].path)}:{launch.stack[0].line}")
    if checked.call:
        lines.append(f"{_ORIGINS.get(checked.source, checked.source)}: {checked.call}")
    related = (*_related(context, launch, access, fault), *context.masked(visit))
    severity: Severity | None = None if _is_error(visit) else "warning"
    shared = visit.first_fault if checked.is_made_up else ""
    picture, trigger = picture_of_reach(view, ranges), trigger_of(checked, symptom_of(visit))
    return Violation(site.span, "\n".join(lines), related, (), severity, shared, picture, trigger)


def ranges_of(context: Context, visit: SiteAccess) -> list[IndexRange]:
    """The indices of a faulty access. An offset that wraps has none."""
    checked, fault = visit.checked, _fault(visit)
    key = f"indices:{checked.key}:{visit.number}:{fault.view}"
    found: list[IndexRange] | None = [] if fault.wrap else context.cache.load(key)
    if found is None:
        budget_s = context.job.settings.analysis_budget_s * _RANGES_SHARE
        found = index_ranges(checked.launch, visit.number, fault.view, budget_s)
        context.cache.store(key, found)
    return found


def symptom_of(visit: SiteAccess) -> Symptom | None:
    """The sanitizer sees only what leaves an allocation."""
    fault = _fault(visit)
    if fault.leaves_storage:
        return Symptom.OVERRUNS
    return None if visit.checked.launch.views[fault.view].is_contiguous else Symptom.LAYOUT


def _fault(visit: SiteAccess) -> Fault:
    assert visit.access.fault
    return visit.access.fault


def _is_error(visit: SiteAccess) -> bool:
    return _fault(visit).leaves_storage and not visit.checked.is_made_up


def _reach(view: View, fault: Fault, width: int) -> str:
    """Which element the lane reaches, and how far out that is."""
    element = fault.offset // view.itemsize
    where = f"element {element:,} of `{view.name}`"
    if 0 in view.shape:
        return f"{where}, which is empty"
    last = view.span - 1
    if element < 0:
        return f"{where}, {-element:,} before its start"
    if element > last:
        return f"{where}, {element - last:,} past its last element"
    overhang = fault.offset + width - (last + 1) * view.itemsize
    if overhang > 0:
        return f"{plural(width, 'byte')} at {where}, {overhang:,} of them past its end"
    return f"offset {element:,} of `{view.name}`, in a gap between its elements"


def _cause(context: Context, launch: Launch, access: AccessFacts, fault: Fault) -> str:
    view = launch.views[fault.view]
    if fault.wrap:
        position = place_of(launch, fault.wrap)
        expression = context.workspace.arithmetic_text(position, fault.wrap_op)
        named = f"`{expression}`" if expression else "the offset"
        return f"{named} on line {position.line} wraps int32"
    if any(not stride for stride, _ in view.axes):
        return "the tensor is expanded (stride 0), and is indexed as if it were dense"
    if not fault.leaves_storage and not view.is_dense:
        return "the tensor is not contiguous, and the offsets do not follow its strides"
    if access.form == "descriptor":
        return "the descriptor's shape or strides reach beyond the tensor"
    if not access.masked:
        return "no boundary check" if access.form == "block-pointer" else "no mask"
    if fault.unmasked_axes and not fault.whole_tile:
        guard = "boundary check" if access.form == "block-pointer" else "mask"
        return f"the {guard} leaves out axis {' and '.join(map(str, fault.unmasked_axes))}"
    return ""


def _how_many(faults: list[SiteAccess], shown: SiteAccess) -> str:
    here = [_fault(visit) for visit in faults if visit.checked is shown.checked]
    lanes = sum(fault.lanes for fault in here)
    count = ("" if all(f.lanes_exact for f in here) else "at least ") + plural(lanes, "lane")
    others = len({visit.checked for visit in faults}) - 1
    also = f" (and in {others} more launch{'' if others == 1 else 'es'})" if others else ""
    return f"{count} out of bounds{also}"


def _witness(launch: Launch, fault: Fault) -> str:
    parts = [f"program {index_phrase(fault.program[: launch.grid_rank])}"]
    for label, iteration in fault.iterations:
        parts.append(f"iteration {iteration} of the loop on line {place_of(launch, label).line}")
    if fault.lane:
        parts.append(f"lane {index_phrase(fault.lane)}")
    return ", ".join(parts)


def _related(
    context: Context, launch: Launch, access: AccessFacts, fault: Fault
) -> Iterator[Related]:
    for depth, place in enumerate(launch.stack[:_HOST_FRAMES]):
        message = "called from here" if depth else f"launched here with {launch_phrase(launch)}"
        yield Related(context.workspace.line_span(place), message)
    for label in reversed(access.callers):
        yield Related(
            context.workspace.line_span(place_of(launch, label)), "the helper is called here"
        )
    if fault.wrap:
        yield Related(context.workspace.line_span(place_of(launch, fault.wrap)), "this wraps int32")
