"""`broken-assumption`: a `tl.assume` or an active `tl.device_assert` is false."""

from collections.abc import Iterator

from maskwright.pipeline.run import Run
from maskwright.report.model import Finding, Related, Span
from maskwright.report.wording import grid_rank, launch_phrase, listed

_MESSAGES = {
    "assume": "this assumption is false in program ({}), and the compiler relies on it",
    "assert": "this assertion fails in program ({}), which stops the kernel",
}


def promise_findings(run: Run) -> Iterator[Finding]:
    seen: set[Span] = set()
    for checked in list(run.checked):
        launch = checked.launch
        # A guessed call that breaks a promise is a wrong guess.
        for promise in checked.facts.broken if checked.source != "inferred" else ():
            span = run.files.line_span(run.position(launch, promise.label))
            if span not in seen:
                seen.add(span)
                program = listed(promise.program[: grid_rank(launch)])
                launched = tuple(
                    Related(run.files.line_span(place), f"launched with {launch_phrase(launch)}")
                    for place in launch.stack[:1]
                )
                message = _MESSAGES[promise.kind].format(program)
                yield Finding(span, "broken-assumption", "warning", message, launched)
