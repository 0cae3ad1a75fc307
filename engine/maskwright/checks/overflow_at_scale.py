"""`overflow-at-scale`: the size from which an offset wraps int32."""

from functools import partial
from math import prod
from typing import NamedTuple

from maskwright import fixes
from maskwright.checks.advice import Advice
from maskwright.checks.scale.growth import Threshold, threshold
from maskwright.ir.flatten import kernel_of
from maskwright.launch import View
from maskwright.pipeline.checked import Checked
from maskwright.report.figures import byte_size
from maskwright.report.model import Finding, Related, Span
from maskwright.report.wording import listed

CODE = "overflow-at-scale"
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


def check(advice: Advice) -> None:
    if not advice.wants(CODE):
        return
    # Any 32-bit offset ends somewhere, so of those that are still far off a file hears of one.
    distant: list[tuple[Checked, _Wrap, list[_Wrap]]] = []
    for checked in advice.launches(1):
        wraps = _wraps(advice, checked)
        for wrap in wraps:
            advice.note(wrap.span, f"The offset wraps int32 {_when(wrap)}.")
        first = min(wraps, key=lambda wrap: wrap.growth, default=None)
        if first and first.is_near:
            advice.add(_finding(advice, checked, first, wraps))
        else:
            distant += [(checked, wrap, wraps) for wrap in wraps if wrap.takes_few_rows]
    if distant:
        advice.add(_finding(advice, *min(distant, key=lambda each: each[1].growth)))


def _wraps(advice: Advice, checked: Checked) -> list[_Wrap]:
    launch, found = checked.launch, dict[Span, _Wrap]()
    for index, facts in enumerate(checked.facts.accesses):
        span = advice.site(checked, index)
        if span in found or advice.run.tallies[span].verdict != "safe" or len(facts.touched) != 1:
            continue
        view, access = launch.views[facts.touched[0].view], kernel_of(launch.ir).accesses[index]
        search = partial(threshold, launch, access, view, advice.turn_s)
        if result := advice.remembered(f"{CODE}:{checked.key}:{index}", search):
            found[span] = _Wrap(span, view, result)
    return list(found.values())


def _when(wrap: _Wrap) -> str:
    size = byte_size(prod(wrap.shape) * wrap.view.itemsize)
    start = "from" if wrap.threshold.is_least else "at or before"
    return f"{start} shape ({listed(wrap.shape)}) of `{wrap.view.name}`, which is {size}"


def _finding(advice: Advice, checked: Checked, wrap: _Wrap, wraps: list[_Wrap]) -> Finding:
    run = advice.run
    position = run.position(checked.launch, wrap.threshold.label)
    expression = run.files.arithmetic_at(position, wrap.threshold.op)
    named = f"`{expression}`" if expression else "arithmetic"
    message = (
        f"this offset wraps int32 {_when(wrap)}\n"
        f"{named} on line {position.line} is computed in 32 bits; "
        f"the shape checked is ({listed(wrap.view.shape)})"
    )
    related = (
        Related(run.files.line_span(position), "this wraps int32"),
        *(Related(w.span, f"this offset wraps {_when(w)}") for w in wraps if w is not wrap),
    )
    fix = fixes.widening(run, checked, wrap.threshold.label) if run.job.fixes else None
    return Finding(wrap.span, CODE, "hint", message, related, (fix,) if fix else ())
