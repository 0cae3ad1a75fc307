"""`wrong-result`: the code's own comparison with a reference fails on the computed values."""

import math
from collections.abc import Iterator
from pathlib import Path

from maskwright.display.phrases import index_phrase, listed
from maskwright.model.mismatch import Mismatch
from maskwright.model.report import Related
from maskwright.rules.context import Context
from maskwright.rules.rule import Violation, rule
from maskwright.workspace.origins import is_project_file


@rule("wrong-result", "warning", share=1.5, order=200)
def check(context: Context) -> Iterator[Violation]:
    runs = (run for run in context.results.runs if run.call is None)
    for comparison in (each for run in runs for each in run.journal.comparisons):
        found = comparison.mismatches(context.budget.left) if context.budget.left else ()
        yield from filter(None, (_violation(context, mismatch) for mismatch in found))


def _violation(context: Context, mismatch: Mismatch) -> Violation | None:
    """On the first of its places that is in the checked file."""
    culprit, at = mismatch.culprit, mismatch.compared_at
    where = f"line {at.line}" if at.path == context.job.path else f"{Path(at.path).name}:{at.line}"
    element = f"element `[{listed(mismatch.element)}]`" if mismatch.element else "the result"
    first = f"{element} is {mismatch.actual:.6g} where the reference has {mismatch.expected:.6g}"
    places = {at: "compared here"}
    if culprit:
        by = f"program {index_phrase(culprit.program)}" if culprit.program else "a store"
        first += f"; {by} of `{culprit.kernel}` writes {'it' if culprit.program else 'its source'}"
        first += f" on line {culprit.place.line}"
        places = {culprit.place: "stored here"} | places
        if made := next((p for p in culprit.first_non_finite if is_project_file(p.path)), None):
            kind = "NaN" if math.isnan(mismatch.actual) else "infinity"
            first += f", and line {made.line} first makes the {kind}"
            places = {made: f"the {kind} begins here"} | places
    lines = [
        first,
        f"the comparison on {where} fails when computed on the CPU: "
        f"{mismatch.wrong:,} of {mismatch.total:,} elements differ by more than rounding can",
        *([f"test call: {mismatch.test}"] if mismatch.test else []),
    ]
    if not (here := next((p for p in places if p.path == context.job.path), None)):
        return None
    spans = {place: context.workspace.line_span(place) for place in places}
    related = tuple(Related(spans[p], text) for p, text in places.items() if p != here)
    return Violation(spans[here], "\n".join(lines), related)
