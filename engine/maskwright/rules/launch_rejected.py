"""`launch-rejected`: Triton's launcher, or the driver, refuses a launch."""

import itertools
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress

from maskwright.display.phrases import tensor_phrase
from maskwright.model.launch import Descriptor, Launch, View
from maskwright.model.results import AnalysedLaunch
from maskwright.model.sizes import LIMIT, Atom
from maskwright.model.traces import is_free
from maskwright.repair.launch_site import HostCall
from maskwright.rules.context import Context, call_lines, severity_for
from maskwright.rules.rule import Violation, rule
from maskwright.runtime.compat.gpus import gpu_for
from maskwright.workspace.walk import python_files

_NEAR = 1024  # a size that must grow by more than this factor is not worth a hint


@rule("launch-rejected", "error", order=0)
def check(context: Context) -> Iterator[Violation]:
    for checked in context.results.launches:
        span = context.launching_line(checked)
        if span and not checked.launch.is_interpreted:
            for message in itertools.islice(_refusals(context, checked), 1):
                lines = "\n".join([message, *call_lines(checked)])
                yield Violation(span, lines, severity=severity_for(checked))


@rule("unstated-precondition", "hint", order=6)
def grid_limits(context: Context) -> Iterator[Violation]:
    for checked in context.results.traced.values():
        launch, span = checked.launch, context.launching_line(checked)
        for axis, limit in enumerate(_limits(context, launch)):
            is_near = limit // _NEAR < launch.grid[axis] <= limit
            if span and launch.stack and is_near and (size := _size_past(launch, axis, limit)):
                lines = [
                    f"this launch is refused from {size}: "
                    f"axis {axis} of a grid holds {limit:,} programs",
                    "put that size on axis 0, which holds 2^31 - 1, or assert the limit",
                ]
                yield Violation(span, "\n".join(lines))


def _refusals(context: Context, checked: AnalysedLaunch) -> Iterator[str]:
    launch = checked.launch
    given = (a.base if isinstance(a, Descriptor) else a for a in launch.arguments)
    touched = {launch.views[t.view].buffer for a in checked.facts.accesses for t in a.touched}
    for view in (each for each in given if isinstance(each, View)):
        is_refused = view.buffer.on_host and view.numel
        if is_refused or (view.is_freed and view.buffer in touched):
            name = HostCall(context, launch).passed(view.name)
            yield (
                f"`{name}` is a CPU tensor, which Triton refuses\nmove it to the GPU, or pin it"
                if is_refused
                else f"the storage of `{name}` has been freed or shrunk\n"
                f"it holds {view.buffer.nbytes:,} bytes, too few for {tensor_phrase(view)}"
            )
    if 0 in launch.grid or checked.doubts:
        return
    traced = context.results.traced.get((launch.kernel, launch.stack[:1]), checked).launch
    for axis, limit in enumerate(_limits(context, launch)):
        if launch.grid[axis] > limit:
            size = _size_past(traced, axis, limit)
            yield (
                f"axis {axis} of the grid has {launch.grid[axis]:,} programs, "
                f"and may have {limit:,}\n"
                + (f"the launch is refused from {size}; " if size else "")
                + ("put that size on axis 0" if axis else "give each program more work")
            )
    if _lacks_allocator(context, checked):
        yield (
            "the kernel makes a tensor descriptor, and no allocator is set for its memory\n"
            "call `triton.set_allocator` before the launch"
        )


def _limits(context: Context, launch: Launch) -> tuple[int, int, int]:
    return gpu_for(context.job.settings.target).grid_limits(launch.num_warps, launch.num_ctas)


def _lacks_allocator(context: Context, checked: AnalysedLaunch) -> bool:
    """Only a script is known to be the whole program. Else a caller may have set one."""
    launch = checked.launch
    if launch.has_allocator or "tt.make_tensor_descriptor" not in launch.ir:
        return False
    if not gpu_for(context.job.settings.target).has_tma or checked.source in ("test", "recorded"):
        return False
    texts = map(context.workspace.text, python_files(context.job.root))
    return checked.source == "script" or not any(t and "set_allocator" in t.text for t in texts)


def _size_past(launch: Launch, axis: int, limit: int) -> str:
    """The least value of one size of the call at which the grid is too large."""
    origins = launch.origins
    if not origins or axis >= len(origins.grid) or is_free(size := origins.grid[axis]):
        return ""
    values = origins.values
    for symbol in sorted(size.symbols, key=lambda each: (-values[each], each)):

        def is_past(value: int, symbol: Atom = symbol) -> bool:
            return size.value({**values, symbol: value}) > limit

        with suppress(ZeroDivisionError):
            least = bisect_left(range(1, LIMIT), True, key=is_past) + 1
            bounds = (c for c in origins.path if c.op == ">=" and c.size.atoms == {symbol})
            if least < LIMIT and all(each.holds({symbol: least}) for each in bounds):
                return f"`{symbol}` = {least:,}"
    return ""
