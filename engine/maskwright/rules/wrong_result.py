"""`wrong-result`: a result differs from a reference's, in the code's own comparison or ours."""

from collections.abc import Iterator
from pathlib import Path

from maskwright.display.phrases import listed
from maskwright.model.mismatch import Mismatch
from maskwright.model.report import Severity
from maskwright.rules.context import Context
from maskwright.rules.disputed_results import blame, disputed, extent, placed
from maskwright.rules.rule import Violation, rule


@rule("wrong-result", "warning", share=1.5, order=200)
def check(context: Context) -> Iterator[Violation]:
    runs = (run for run in context.results.runs if run.call is None)
    found: list[Violation | None] = []
    for comparison in (each for run in runs for each in run.journal.comparisons):
        mismatches = comparison.mismatches(context.budget.left) if context.budget.left else ()
        found += (_violation(context, mismatch) for mismatch in mismatches or ())
    found += (_violation(context, mismatch) for mismatch in context.results.mismatches)
    # The code's own comparison comes first, since it is the one that its author can run.
    yield from filter(None, (*found, *disputed(context)))


def _violation(context: Context, mismatch: Mismatch) -> Violation | None:
    elements, at = mismatch.elements, mismatch.compared_at
    where = f"line {at.line}" if at.path == context.job.path else f"{Path(at.path).name}:{at.line}"
    element = f"element `[{listed(elements.first)}]`" if elements.first else "the result"
    first = f"{element} is {elements.actual:.6g} where the reference has {elements.expected:.6g}"
    text, places = blame(mismatch.culprit, elements.actual, context.job.path)
    lines = [
        first + text,
        f"the comparison on {where} fails when computed on the CPU, by more than rounding can "
        f"explain, in {extent(elements)}",
        *([f"test call: {mismatch.test}"] if mismatch.test else []),
    ]
    places |= {mismatch.wrapper: "the wrapper"} if mismatch.wrapper else {}
    found = placed(context, lines, places | {at: "compared here"})
    severity: Severity | None = "hint" if mismatch.is_hint else None
    return found and found._replace(picture=elements.picture, severity=severity)
