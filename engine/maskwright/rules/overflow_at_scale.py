"""`overflow-at-scale`: the size from which an offset wraps int32."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import NamedTuple

from maskwright.analysis.symbolic.growth import Threshold, threshold
from maskwright.display.phrases import byte_size, listed
from maskwright.ir.flatten import kernel_of
from maskwright.ir.locations import place_of
from maskwright.model.launch import View
from maskwright.model.report import Note, Related, Span
from maskwright.model.results import AnalysedLaunch
from maskwright.repair.propose import widening
from maskwright.rules.context import Context, typical_launches
from maskwright.rules.rule import Violation, rule
from maskwright.runtime.compat.gpus import gpu_for

_MOST_GROWTH = 1024  # times the size launched
_MOST_ROWS = 1 << 24  # as many tokens or samples as a large batch has


class _Wrap(NamedTuple):
    span: Span
    view: View
    threshold: Threshold

    @property
    def shape(self) -> list[int]:
        shape = list(self.view.shape)
        shape[self.threshold.axis] = self.threshold.size
        return shape

    @property
    def growth(self) -> float:
        return self.threshold.size / self.view.shape[self.threshold.axis]

    @property
    def is_near(self) -> bool:
        return self.growth <= _MOST_GROWTH

    @property
    def takes_few_rows(self) -> bool:
        return not self.threshold.is_flat and self.threshold.size - 1 <= _MOST_ROWS


@rule("overflow-at-scale", "hint", share=0.1, order=3)
def check(context: Context) -> Iterator[Violation | Note]:
    # Any 32-bit offset ends somewhere, so of those that are still far off a file hears of one.
    distant: list[tuple[AnalysedLaunch, _Wrap, list[_Wrap]]] = []
    for checked in typical_launches(context.results, 1):
        wraps = _wraps(context, checked)
        for wrap in wraps:
            yield Note(wrap.span, f"The offset wraps int32 {_when(wrap)}.")
        memory = gpu_for(context.job.settings.target).memory_bytes
        wraps = [wrap for wrap in wraps if prod(wrap.shape) * wrap.view.itemsize <= memory]
        first = min(wraps, key=lambda wrap: wrap.growth, default=None)
        if first and first.is_near:
            yield _finding(context, checked, first, wraps)
        else:
            distant += [(checked, wrap, wraps) for wrap in wraps if wrap.takes_few_rows]
    if distant:
        yield _finding(context, *min(distant, key=lambda each: each[1].growth))


def _wraps(context: Context, checked: AnalysedLaunch) -> list[_Wrap]:
    launch, found = checked.launch, dict[Span, _Wrap]()
    for index, facts in enumerate(checked.facts.accesses):
        span = context.site(checked, index)
        if (
            span in found
            or context.results.sites[span].verdict != "safe"
            or len(facts.touched) != 1
        ):
            continue
        view, access = launch.views[facts.touched[0].view], kernel_of(launch.ir).accesses[index]
        search = partial(threshold, launch, access, view, context.budget.seconds)
        if result := context.remembered((checked.key, index), search):
            found[span] = _Wrap(span, view, result)
    return list(found.values())


def _when(wrap: _Wrap) -> str:
    size = byte_size(prod(wrap.shape) * wrap.view.itemsize)
    start = "from" if wrap.threshold.is_least else "at or before"
    return f"{start} shape ({listed(wrap.shape)}) of `{wrap.view.name}`, which is {size}"


def _finding(
    context: Context, checked: AnalysedLaunch, wrap: _Wrap, wraps: list[_Wrap]
) -> Violation:
    position = place_of(checked.launch, wrap.threshold.label)
    expression = context.workspace.arithmetic_text(position, wrap.threshold.op)
    named = f"`{expression}`" if expression else "arithmetic"
    message = (
        f"this offset wraps int32 {_when(wrap)}\n"
        f"{named} on line {position.line} is computed in 32 bits; "
        f"the shape checked is ({listed(wrap.view.shape)})"
    )
    if lines := sorted({other.span.line for other in wraps if other is not wrap}):
        message += f"\nother accesses wrap too, on line{'s' * (len(lines) > 1)} {listed(lines)}"
    related = (
        Related(context.workspace.line_span(position), "this wraps int32"),
        *(Related(w.span, f"this offset wraps {_when(w)}") for w in wraps if w is not wrap),
    )
    labels = list(dict.fromkeys(each.threshold.label for each in (wrap, *wraps)))
    fix = widening(context, checked, labels) if context.job.fixes else None
    return Violation(wrap.span, message, related, (fix,) if fix else ())
