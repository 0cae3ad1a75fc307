"""`out-of-bounds` and `offset-overflow`: words a fault for the kernel's author."""

import os
from collections.abc import Iterator

from maskwright.analysis.facts import AccessFacts, Fault
from maskwright.launch import Launch, View
from maskwright.pipeline.checked import Tally, Visit
from maskwright.pipeline.run import Run
from maskwright.report.model import Finding, Related
from maskwright.report.wording import config_phrase, counted, grid_rank, launch_phrase, listed

_VERBS = {"load": "load reads", "store": "store writes", "atomic": "atomic updates"}
_ORIGINS = {"inferred": "inferred call", "recorded": "recorded call"}
_HOST_FRAMES = 3


def bounds_finding(run: Run, tally: Tally) -> Finding:
    faults = tally.faults
    visit = max(faults, key=_is_error)
    checked, access = visit.checked, visit.access
    launch, fault = checked.launch, _fault(visit)
    view = launch.views[fault.view]
    cause = _cause(run, launch, access, fault)
    lines = [
        f"{_VERBS[access.kind]} {_reach(view, fault, access.width)}" + (cause and f": {cause}"),
        f"`{view.name}` is {view.dtype}, shape {view.shape}, strides {view.strides}"
        + ("" if fault.leaves_storage else "; the bytes are still inside its storage"),
        f"{_how_many(faults, visit)}, first in {_witness(run, launch, fault)}",
    ]
    if config := config_phrase(launch):
        lines.append(f"config: {config}")
    if launch.stack:
        lines.append(f"launched at {os.path.basename(launch.stack[0].path)}:{launch.stack[0].line}")
    if checked.call:
        lines.append(f"{_ORIGINS.get(checked.source, checked.source)}: {checked.call}")
    if tally.span in run.causes:
        lines.append(run.causes[tally.span])
    return Finding(
        span=tally.span,
        code="offset-overflow" if fault.wrap else "out-of-bounds",
        severity="error" if _is_error(visit) else "warning",
        message="\n".join(lines),
        related=tuple(_related(run, launch, access, fault)),
        fixes=run.fixes.get(tally.span, ()),
    )


def _fault(visit: Visit) -> Fault:
    assert visit.access.fault
    return visit.access.fault


def _is_error(visit: Visit) -> bool:
    return _fault(visit).leaves_storage and visit.checked.source != "inferred"


def _reach(view: View, fault: Fault, width: int) -> str:
    """Which element the lane reaches, and how far out that is."""
    element = fault.offset // view.itemsize
    where = f"element {element:,} of `{view.name}`"
    if 0 in view.shape:
        return f"{where}, which is empty"
    last = sum((size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True))
    if element < 0:
        return f"{where}, {-element:,} before its start"
    if element > last:
        return f"{where}, {element - last:,} past its last element"
    overhang = fault.offset + width - (last + 1) * view.itemsize
    if overhang > 0:
        return f"{counted(width, 'byte')} at {where}, {overhang:,} of them past its end"
    return f"offset {element:,} of `{view.name}`, in a gap between its elements"


def _cause(run: Run, launch: Launch, access: AccessFacts, fault: Fault) -> str:
    view = launch.views[fault.view]
    if fault.wrap:
        position = run.position(launch, fault.wrap)
        expression = run.files.arithmetic_at(position, fault.wrap_op)
        named = f"`{expression}`" if expression else "the offset"
        return f"{named} on line {position.line} wraps int32"
    if any(size > 1 and not stride for size, stride in zip(view.shape, view.strides, strict=True)):
        return "the tensor is expanded (stride 0), and is indexed as if it were dense"
    if not fault.leaves_storage and not _is_dense(view):
        return "the tensor is not contiguous, and the offsets do not follow its strides"
    if access.form == "descriptor":
        return "the descriptor's shape or strides reach beyond the tensor"
    if not access.masked:
        return "no boundary check" if access.form == "block-pointer" else "no mask"
    if fault.unmasked_axes and not fault.whole_tile:
        guard = "boundary check" if access.form == "block-pointer" else "mask"
        return f"the {guard} leaves out axis {' and '.join(map(str, fault.unmasked_axes))}"
    return ""


def _is_dense(view: View) -> bool:
    expected = 1
    for stride, size in sorted(zip(view.strides, view.shape, strict=True)):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True


def _how_many(faults: list[Visit], shown: Visit) -> str:
    here = [_fault(visit) for visit in faults if visit.checked is shown.checked]
    lanes = sum(fault.lanes for fault in here)
    count = ("" if all(f.lanes_exact for f in here) else "at least ") + counted(lanes, "lane")
    others = len({visit.checked for visit in faults}) - 1
    also = f" (and in {others} more launch{'' if others == 1 else 'es'})" if others else ""
    return f"{count} out of bounds{also}"


def _witness(run: Run, launch: Launch, fault: Fault) -> str:
    parts = [f"program {_index(fault.program[: grid_rank(launch)])}"]
    for label, iteration in fault.iterations:
        parts.append(
            f"iteration {iteration} of the loop on line {run.position(launch, label).line}"
        )
    if fault.lane:
        parts.append(f"lane {_index(fault.lane)}")
    return ", ".join(parts)


def _index(numbers: tuple[int, ...]) -> str:
    return str(numbers[0]) if len(numbers) == 1 else f"({listed(numbers)})"


def _related(run: Run, launch: Launch, access: AccessFacts, fault: Fault) -> Iterator[Related]:
    for depth, place in enumerate(launch.stack[:_HOST_FRAMES]):
        message = "called from here" if depth else f"launched here with {launch_phrase(launch)}"
        yield Related(run.files.line_span(place), message)
    for label in reversed(access.callers):
        yield Related(run.files.line_span(run.position(launch, label)), "the helper is called here")
    if fault.wrap:
        yield Related(run.files.line_span(run.position(launch, fault.wrap)), "this wraps int32")
