"""`overflow-at-scale`: the smallest call at which an offset wraps int32."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from math import prod
from typing import NamedTuple

from maskwright.analysis.assumed_origins import with_assumed_origins
from maskwright.analysis.proofs.intent import Intent
from maskwright.analysis.proofs.queries import Solver
from maskwright.analysis.proofs.roles import roles_in
from maskwright.analysis.wraps import Wrap, Wraps, computed_in, span_of
from maskwright.display.phrases import byte_size, listed
from maskwright.ir.dataflow import origins
from maskwright.ir.flatten import kernel_of
from maskwright.ir.locations import place_of
from maskwright.ir.nodes import Access, Node
from maskwright.ir.ops import Op
from maskwright.model.launch import KernelId, Launch, Place, View
from maskwright.model.report import Note, Related, Span
from maskwright.model.results import AnalysedLaunch
from maskwright.model.sizes import LIMIT, product
from maskwright.model.traces import Premises
from maskwright.repair.propose import widening
from maskwright.rules.context import Context, typical_launches
from maskwright.rules.large_calls import NEAR, large_calls
from maskwright.rules.rule import Violation, rule
from maskwright.rules.size_kinds import CallSizes
from maskwright.runtime.compat.gpus import gpu_for

_MOST_EFFORT = 4_000_000  # of Z3's steps, for one kernel
_LIMIT = f"tensors of under 2^{LIMIT.bit_length() - 1} elements"


class _Found(NamedTuple):
    span: Span
    elements: int
    wrap: Wrap
    when: str
    meant: str  # what shows that the code is meant for large tensors, if anything


@rule("overflow-at-scale", "hint", order=3)
def check(context: Context) -> Iterator[Violation | Note]:
    told, others = set[KernelId](), context.results.also_traced
    for checked in (*context.traced(*others), *_untraced(context)):
        if checked.launch.kernel not in told and (found := _Kernel(context, checked).wraps()):
            told.add(checked.launch.kernel)
            for each in found:
                yield Note(each.span, f"The offset wraps int32 {each.when}.", _LIMIT)
            # A variant's sizes are further from any call of the user's.
            finding = _finding(context, checked, found)
            yield finding._replace(severity=None) if checked in others else finding


def _untraced(context: Context) -> Iterator[AnalysedLaunch]:
    traced = {kernel for kernel, _ in context.results.traced}
    for checked in typical_launches(context.results, 1):
        if checked.launch.kernel not in traced and checked.is_sound and context.is_here(checked):
            launch = with_assumed_origins(checked.launch)
            roles = roles_in(Intent(launch, {}, {}, partial(_line_at, context)))
            yield replace(checked, launch=launch, premises=Premises((), roles, {}))


class _Kernel:
    def __init__(self, context: Context, checked: AnalysedLaunch) -> None:
        self._context, self._checked, self._launch = context, checked, checked.launch
        self._sizes = CallSizes(checked)
        launches = context.results.kernels.get(checked.launch.kernel, ())
        self._real = next((each.launch for each in launches if not each.is_made_up), None)

    @cached_property
    def _lanes(self) -> Intent:
        sizes = self._sizes
        return Intent(self._launch, sizes.roles, sizes.values, partial(_line_at, self._context))

    def wraps(self) -> list[_Found]:
        """Those that are worth telling, one for each site."""
        context, launch, sizes = self._context, self._launch, self._sizes
        gpu, solver = gpu_for(context.job.settings.target), Solver(context.cache)
        grid = gpu.grid_limits(launch.num_warps, launch.num_ctas)
        search, found = Wraps(self._lanes, sizes.equal, sizes.roles, solver), dict[Span, _Found]()
        for calls in large_calls(sizes, self._real, gpu.memory_bytes, grid):
            for access in self._lanes.accesses:
                span = context.site(self._checked, access.index)
                site = context.results.sites.get(span)
                if span in found or not site or site.verdict not in ("safe", "unknown"):
                    continue
                if solver.effort < _MOST_EFFORT and (wrap := search.smallest(access, calls)):
                    meant = self._why_meant(access, wrap)
                    # Any count of elements ends at 2^31, which is news only where it is near.
                    if meant or not wrap.is_flat or self._is_near(wrap):
                        found[span] = _Found(
                            span, prod(self._shape(wrap)), wrap, self._when(wrap), meant
                        )
        return list(found.values())

    def _shape(self, wrap: Wrap) -> list[int]:
        return [size.value(wrap.values) for size in self._lanes.layout(wrap.view).shape]

    def _is_near(self, wrap: Wrap) -> bool:
        views = (v for v in self._real.passed if v.name == wrap.view.name) if self._real else ()
        return any(prod(self._shape(wrap)) <= view.numel * (NEAR + 1) for view in views)

    def _when(self, wrap: Wrap) -> str:
        layout, shape = self._lanes.layout(wrap.view), self._shape(wrap)
        span = span_of(layout).value(wrap.values)
        strides = listed(each.value(wrap.values) for each in layout.strides)
        cut = f" with strides ({strides})" * (span > prod(shape))
        size = byte_size(span * wrap.view.itemsize)
        return f"from shape ({listed(shape)}) of `{wrap.view.name}`{cut}, which is {size}"

    def _why_meant(self, access: Access, wrap: Wrap) -> str:
        context, launch = self._context, self._launch
        if wrap.view.dtype in ("int32", "int64"):  # no table of indices gets that large
            return ""
        for cast in _widenings(context, launch, access):
            if wrap.cause in computed_in(cast):
                line = place_of(launch, cast.label).line
                return f"it is widened on line {line}, after it has wrapped"
        if wrap.loaded_from:
            return f"an index from `{wrap.loaded_from}` is multiplied by a stride"
        for other in (launch, *(each.launch for each in context.traced())):
            if other is launch or other.is_in_backward != launch.is_in_backward:
                for cast, view in _widened_tensors(context, other):
                    # Kernels cast loaded offsets just to take tables of either type.
                    is_telling = other is launch or cast.args[0].op is not Op.LOAD
                    if is_telling and _count(other, view, wrap) == prod(self._shape(wrap)):
                        line = place_of(other, cast.label).line
                        return f"line {line} widens an offset of `{view.name}`, which is as large"
        return ""


def _line_at(context: Context, place: Place) -> str:
    source = context.workspace.text(place.path)
    return source.line(place.line) if source else ""


def _widenings(context: Context, launch: Launch, access: Access) -> list[Node]:
    """The casts to 64 bits in an address that the author wrote, as against the compiler."""
    casts = (n for n in computed_in(access.pointer) if n.op in (Op.EXTSI, Op.EXTUI))
    written = (n for n in casts if "int64" in _line_at(context, place_of(launch, n.label)))
    return sorted(written, key=lambda node: node.serial)


def _widened_tensors(context: Context, launch: Launch) -> Iterator[tuple[Node, View]]:
    for access in kernel_of(launch.ir).accesses:
        for cast in _widenings(context, launch, access)[:1]:
            arguments = (launch.arguments[at] for at in sorted(origins(access.pointer) or ()))
            yield from ((cast, each) for each in arguments if isinstance(each, View))


def _count(launch: Launch, view: View, wrap: Wrap) -> int | None:
    """The elements that a tensor of another launch has in the call that wraps."""
    layout = launch.origins and launch.origins.layouts.get(view.name)
    count = layout and product(layout.shape)
    return count.value(wrap.values) if count and count.symbols <= wrap.values.keys() else None


def _finding(context: Context, checked: AnalysedLaunch, found: list[_Found]) -> Violation:
    first = min(found, key=lambda each: (not each.meant, each.elements))
    others = [each for each in found if each is not first]
    position = context.users_place(checked, first.wrap.cause.labels)
    expression = context.workspace.arithmetic_text(position, first.wrap.cause.op.value)
    named = f"`{expression}`" if expression else "arithmetic"
    lines = [
        f"this offset wraps int32 {first.when}",
        f"{named} on line {position.line} is computed in 32 bits",
        *filter(None, [first.meant]),
    ]
    if numbers := sorted({other.span.line for other in others}):
        lines.append(
            f"other accesses wrap too, on line{'s' * (len(numbers) > 1)} {listed(numbers)}"
        )
    related = (
        Related(context.workspace.line_span(position), "this wraps int32"),
        *(Related(each.span, f"this offset wraps {each.when}") for each in others),
    )
    labels = list(dict.fromkeys(each.wrap.cause.label for each in (first, *others)))
    fix = widening(context, checked, labels) if context.job.fixes else None
    fixes = (fix,) if fix else ()
    return Violation(
        first.span, "\n".join(lines), related, fixes, "warning" if first.meant else None
    )
