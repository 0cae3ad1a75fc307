"""`unwritten-output` and `unwritten-read`: memory that nothing wrote is returned, or used."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from maskwright.analysis.written.unwritten import Follower, Leak
from maskwright.display.elements import Elements
from maskwright.display.phrases import launch_phrase
from maskwright.model.budget import OutOfTime
from maskwright.model.journal import Part
from maskwright.model.launch import Place, Scalar
from maskwright.model.region import TooFragmented
from maskwright.model.report import Edit, Fix, Related, Span
from maskwright.model.results import Run, SiteAccess
from maskwright.repair.launch_site import HostCall
from maskwright.rules.context import Context, call_lines, chosen_shape
from maskwright.rules.rule import Violation, rule
from maskwright.rules.short_grid import short_launches, unwritten_trigger
from maskwright.workspace.text import SourceText

_ZEROING = {"empty": "zeros", "empty_like": "zeros_like", "new_empty": "new_zeros"}
_MOST_PADDING = 1024
_MOST_FIELDS = 16  # of a row that is a record, and is padded for alignment


@rule("unwritten-output", "warning", share=0.5, order=2)
def outputs(context: Context) -> Iterator[Violation]:
    return (_output(context, leak) for leak in _leaks(context) if not _is_loaded(leak))


@rule("unwritten-read", "warning", share=0.5, order=2)
def reads(context: Context) -> Iterator[Violation]:
    return (_read(context, leak) for leak in _leaks(context) if _is_loaded(leak))


def _leaks(context: Context) -> Iterator[Leak]:
    """The first for each line that allocates."""
    seen = set[Place]()
    for run in (each for each in context.results.runs if not each.is_presumed):
        with suppress(OutOfTime, TooFragmented):
            for leak in Follower(run, context.reach, context.budget).leaks():
                place = leak.origin.allocated.place
                if place not in seen and _is_fault(run, leak) and _is_here(context, leak):
                    seen.add(place)
                    if not _has_short_grid(context, run, leak):
                        yield leak


def _is_loaded(leak: Leak) -> bool:
    return bool(leak.origin.reader and isinstance(leak.origin.reader.by, SiteAccess))


def _is_fault(run: Run, leak: Leak) -> bool:
    """A result may have a ragged part, or padding, that its readers know to leave alone."""
    if not isinstance(leak.outlet, Part):
        return True
    elements = Elements(leak.region, leak.outlet)
    if not elements.is_box:
        return elements.holds_a_slice or leak.origin.reader is not None
    launches = [visit.checked.launch for visit, _ in leak.writers]
    known = {a.value for each in launches for a in each.arguments if isinstance(a, Scalar)}
    known |= {size for each in launches for view in each.views for size in view.shape}
    ends = [(elements.ranges[axis], leak.outlet.shape[axis]) for axis in elements.cut_axes]
    is_record = run.has_callers and leak.origin.reader is None and len(leak.outlet.shape) > 1
    is_record = is_record and list(elements.cut_axes) == [len(leak.outlet.shape) - 1]
    return not any(
        r.stop == size
        and (r.start in known or (is_record and size <= _MOST_FIELDS))
        and _is_rounded(r.start, size)
        for r, size in ends
    )


def _is_rounded(count: int, size: int) -> bool:
    return count > 0 and (
        size - count < min(size & -size, _MOST_PADDING) or size == 1 << (count - 1).bit_length()
    )


def _is_here(context: Context, leak: Leak) -> bool:
    visits = (
        [leak.origin.reader.by]
        if leak.origin.reader and _is_loaded(leak)
        else [v for v, _ in leak.writers]
    )
    sites = (context.site(v.checked, v.number) for v in visits if isinstance(v, SiteAccess))
    return context.job.path in (leak.origin.allocated.place.path, *(site.path for site in sites))


def _has_short_grid(context: Context, run: Run, leak: Leak) -> bool:
    writers = {visit.checked for visit, _ in leak.writers}
    found = (
        short_launches(context, run, set())
        if "short-grid" not in context.job.settings.ignore
        else ()
    )
    return any(checked in writers for checked, _ in found)


def _output(context: Context, leak: Leak) -> Violation:
    assert isinstance(leak.outlet, Part)
    (visit, view), reader = leak.writers[-1], leak.origin.reader
    launch = visit.checked.launch
    name = _assigned_name(context, leak.origin.allocated.place)
    name = name or HostCall(context, launch).passed(view.name)
    region, part = reader.taken if reader else leak.region, leak.origin.allocated.part
    first = f"nothing writes {Elements(region, part).phrase(name, True)}"
    first += f", when its shape is {part.shape}" * visit.checked.is_made_up
    if reader and isinstance(reader.by, Place):
        first += f", from which line {reader.by.line} computes a result"
    lines = [first, _why(leak), *call_lines(visit.checked)]
    site, allocation = context.site(visit.checked, visit.number), _allocation_span(context, leak)
    message, trigger = "\n".join(lines), unwritten_trigger(visit.checked, view)
    if allocation.path != context.job.path:
        return Violation(site, message, (Related(allocation, "allocated here"),), trigger=trigger)
    related = (Related(site, "the rest is written here"), *context.launched(visit.checked))
    return Violation(allocation, message, related, trigger=trigger)


def _read(context: Context, leak: Leak) -> Violation:
    reader, place = leak.origin.reader, leak.origin.allocated.place
    assert reader and reader.view and isinstance(reader.by, SiteAccess)
    visit, view = reader.by, reader.view
    elements = Elements(reader.taken, reader.part).phrase(view.name)
    verb = "atomic updates" if visit.access.kind == "atomic" else "load reads"
    if isinstance(leak.outlet, Part):
        effect = ", and the values reach a result"
    elif leak.outlet.access.kind == "atomic" and leak.outlet == visit:
        effect = ""
    else:
        line = context.site(leak.outlet.checked, leak.outlet.number).line
        effect = f", and the values decide the {leak.outlet.access.kind} on line {line}"
    lines = [
        f"{verb} {elements}, which nothing wrote{chosen_shape(visit.checked, view)}{effect}",
        _why(leak),
        *call_lines(visit.checked),
    ]
    site, allocation = context.site(visit.checked, visit.number), _allocation_span(context, leak)
    fixes = tuple(_zeroing(context, place)) if reader.is_update and context.job.fixes else ()
    if site.path != context.job.path:
        return Violation(allocation, "\n".join(lines), (Related(site, "read here"),), fixes)
    related = (Related(allocation, "allocated here"), *context.launched(visit.checked))
    trigger = unwritten_trigger(visit.checked, view) if isinstance(leak.outlet, Part) else None
    return Violation(site, "\n".join(lines), related, fixes, trigger=trigger)


def _why(leak: Leak) -> str:
    """Who wrote the rest."""
    reader, line = leak.origin.reader, leak.origin.allocated.place.line
    launches = [v.checked.launch for v, _ in leak.writers if not (reader and reader.is_update)]
    start = f"it is allocated on line {line} with no values"
    if not launches:
        return start
    name, phrase = launches[-1].kernel.name, launch_phrase(launches[-1])
    return f"{start}, and `{name}` leaves that part out with {phrase}"


def _allocating_call(
    context: Context, place: Place
) -> tuple[SourceText, ast.Attribute, ast.Call] | None:
    outline = context.workspace.outline(place.path)
    calls = [n for n in ast.walk(outline.tree) if isinstance(n, ast.Call)] if outline else []
    for call in calls:
        name = call.func
        is_there = (call.lineno, call.col_offset) == place[
            1:
        ] or call.lineno < place.line == name.end_lineno
        if outline and is_there and isinstance(name, ast.Attribute) and name.attr in _ZEROING:
            return outline.source, name, call
    return None


def _assigned_name(context: Context, place: Place) -> str:
    outline = context.workspace.outline(place.path)
    for node in ast.walk(outline.tree) if outline else ():
        if isinstance(node, ast.Assign) and (node.value.lineno, node.value.col_offset) == place[1:]:
            return ast.unparse(node.targets[0])
    return ""


def _allocation_span(context: Context, leak: Leak) -> Span:
    found = _allocating_call(context, place := leak.origin.allocated.place)
    return found[0].span(found[2]) if found else context.workspace.line_span(place)


def _zeroing(context: Context, place: Place) -> Iterator[Fix]:
    if found := _allocating_call(context, place):
        source, name, _ = found
        span, new = source.span(name), _ZEROING[name.attr]
        span = replace(span, line=span.end_line, column=span.end_column - len(name.attr))
        yield Fix(f"Allocate it with `{new}`", (Edit(span, new),))
