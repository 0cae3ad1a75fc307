"""`broken-assumption`: a `tl.assume`, a `tl.device_assert` or a binary's specialisation fails."""

from collections.abc import Iterator

from maskwright.display.phrases import listed
from maskwright.model.reasons import Why
from maskwright.model.report import Span
from maskwright.rules.context import Context
from maskwright.rules.rule import RuleStage, Violation, rule

_MESSAGES = {
    "assume": "this assumption is false in program ({}), and the compiler relies on it",
    "assert": "this assertion fails in program ({}), which stops the kernel",
}


@rule("broken-assumption", "warning", stage=RuleStage.LIVE)
def check(context: Context) -> Iterator[Violation]:
    found: dict[Span, Violation] = {}
    for checked in context.results.launches:
        if checked.source == "inferred":
            continue  # a guessed call that breaks an assumption is a wrong guess
        doubt, places = checked.launch.doubt, (*checked.launch.stack, checked.launch.kernel.place)
        here = next((place for place in places if place.path == context.job.path), None)
        if doubt and here and doubt.why is Why.SPECIALISED:
            span = context.workspace.line_span(here)
            found.setdefault(span, Violation(span, str(doubt)))
        for broken in checked.facts.broken:
            span, program = context.line_of(checked, broken.label), broken.program
            message = _MESSAGES[broken.kind].format(listed(program[: checked.launch.grid_rank]))
            related = context.launched(checked, "launched with {}")
            found.setdefault(span, Violation(span, message, related))
    yield from found.values()
