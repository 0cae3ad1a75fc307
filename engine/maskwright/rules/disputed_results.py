"""The codes for results that an oracle of `judging/` rejects."""

import math
from collections.abc import Iterator
from pathlib import Path

from maskwright.display.phrases import index_phrase, listed
from maskwright.model.launch import Place
from maskwright.model.mismatch import Culprit, Dispute, Elements
from maskwright.model.report import Related, Symptom, Trigger
from maskwright.rules.context import Context
from maskwright.rules.rule import Rule, Violation
from maskwright.workspace.origins import is_project_file

_SYMPTOMS = {"wrong-result": Symptom.DIFFERS, "wrong-gradient": Symptom.GRADIENT}


def disputed(context: Context) -> Iterator[Violation]:
    for dispute in context.results.disputes:
        if dispute.code == context.code:
            yield _violation(context, dispute)


def blame(culprit: Culprit | None, value: float, path: str) -> tuple[str, dict[Place, str]]:
    """What wrote a value, as the end of a sentence, and its places with the earliest first."""
    if not culprit:
        return "", {}
    by = f"program {index_phrase(culprit.program)}" if culprit.program else "a store"
    text = f"; {by} of `{culprit.kernel}` writes {'it' if culprit.program else 'its source'}"
    text += f" on line {culprit.place.line}"
    text += f" of {Path(culprit.place.path).name}" * (culprit.place.path != path)
    places = {culprit.place: "stored here"}
    if made := next((p for p in culprit.first_non_finite if is_project_file(p.path)), None):
        kind = "NaN" if math.isnan(value) else "infinity"
        text += f", and line {made.line} first makes the {kind}"
        places = {made: f"the {kind} begins here"} | places
    return text, places


def placed(context: Context, lines: list[str], places: dict[Place, str]) -> Violation | None:
    """On the first of its places that is in the checked file."""
    if not (here := next((p for p in places if p.path == context.job.path), None)):
        return None
    spans = {place: context.workspace.line_span(place) for place in places}
    related = tuple(Related(spans[p], text) for p, text in places.items() if p != here)
    return Violation(spans[here], "\n".join(lines), related)


def _violation(context: Context, dispute: Dispute) -> Violation:
    elements, function = dispute.elements, dispute.call.partition("(")[0]
    text, places = blame(dispute.culprit, elements.actual if elements else 0.0, context.job.path)
    subject = dispute.subject
    subject += f" of `{function}`" if "result" in subject.split() else f" in `{function}`"
    lines = [f"{subject} {dispute.claim}"]
    if elements:
        lines[0] += f", when its shape is {elements.shape}" * bool(elements.shape)
        element = f"element `[{listed(elements.first)}]`" if elements.first else "it"
        other = f" where {dispute.other} {elements.expected:.6g}" if dispute.other else ""
        lines.append(f"{element} is {elements.actual:.6g}{other}{text}")
        lines += [extent(elements)] * bool(elements.shape)
    lines.append(f"call: {dispute.call}")
    found = placed(context, lines, places | {dispute.wrapper: "the wrapper"})
    found = found or Violation(context.workspace.line_span(dispute.wrapper), "\n".join(lines))
    symptom = _SYMPTOMS.get(dispute.code)
    return found._replace(
        severity="hint" if dispute.is_hint else None,
        picture=elements.picture if elements else None,
        trigger=symptom and Trigger(dispute.wrapper.path, dispute.call, symptom, dispute.equation),
    )


def extent(elements: Elements) -> str:
    rank, parts = len(elements.shape), []
    for axis, (size, span) in enumerate(zip(elements.shape, elements.bounds, strict=True)):
        noun = ("element",) if rank == 1 else ("row", "column") if rank == 2 else ("slice",) * rank
        name, where = noun[axis], f" of axis {axis}" * (rank > 2)
        if len(span) == size:
            continue
        if len(span) == 1:
            parts.append(
                f"the last {name}{where}" if span.stop == size else f"{name} {span.start}{where}"
            )
        else:
            end = "and up" if span.stop == size else f"to {span.stop - 1}"
            parts.append(f"{name}s {span.start} {end}{where}")
    counted = f"{elements.count:,} of {math.prod(elements.shape):,} elements"
    return f"{counted}: {', '.join(parts)}" if parts else counted


RULES = [
    Rule(disputed, "changed-result", "hint", order=200),
    Rule(disputed, "wrong-gradient", "warning", order=200),
    Rule(disputed, "unstable-result", "warning", order=200),
]
