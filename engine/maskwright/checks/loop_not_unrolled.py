"""`loop-not-unrolled`, and the trip counts in a loop's hover."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

import z3

from maskwright.analysis.facts import LoopFacts
from maskwright.analysis.symbolic import Symbolic
from maskwright.checks.advice import Advice
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Loop, reachable
from maskwright.pipeline.checked import Checked
from maskwright.report.model import Finding, Span

CODE = "loop-not-unrolled"
_SHORT = 8
_LAUNCHES = 8


@dataclass
class _Seen:
    node: ast.For | ast.While
    runs: list[tuple[Checked, LoopFacts]] = field(default_factory=list)


def check(advice: Advice) -> None:
    for span, seen in _loops(advice).items():
        fewest = min(facts.fewest for _, facts in seen.runs)
        most = max(facts.most for _, facts in seen.runs)
        times = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
        advice.note(span, "Runs once." if times == "1" else f"Runs {times} times.")
        if 1 < most <= _SHORT and _would_unroll(seen):
            message = (
                f"this loop runs {times} times, which is known at compile time, "
                "and Triton does not unroll it\n`tl.static_range` would"
            )
            advice.add(Finding(span, CODE, "hint", message))


def _loops(advice: Advice) -> dict[Span, _Seen]:
    """By the first line of each loop."""
    files, loops = advice.run.files, dict[Span, _Seen]()
    typical = advice.launches(_LAUNCHES)
    for checked in advice.run.checked:
        for facts in (*checked.facts.loops, *(_computing(checked) if checked in typical else ())):
            position = advice.run.position(checked.launch, facts.label)
            span = files.line_span(position)
            if span not in loops:
                outline = files.outline(position.path)
                function = outline and outline.function_at(position.line)
                for node in ast.walk(function.node) if function else ():
                    if isinstance(node, ast.For | ast.While) and node.lineno == position.line:
                        loops[span] = _Seen(node)
            if span in loops:
                loops[span].runs.append((checked, facts))
    return loops


def _computing(checked: Checked) -> Iterator[LoopFacts]:
    """Loops that analysis skips, as no address needs them, where all programs run them alike."""
    kernel = kernel_of(checked.launch.ir)
    analysed = {facts.label for facts in checked.facts.loops}
    for loop in kernel.loops:
        if loop.bounds and loop.label not in analysed and not loop.guard:
            terms = Symbolic(kernel, checked.launch)
            bounds = [z3.simplify(terms.term(bound)) for bound in loop.bounds]
            if all(map(z3.is_bv_value, bounds)) and bounds[2].as_signed_long() > 0:
                trips = len(range(*(bound.as_signed_long() for bound in bounds)))
                constant = all(node.op != "param" for node in reachable(loop.bounds))
                yield LoopFacts(loop.label, trips, trips, constant, loop.unrolled)


def _would_unroll(seen: _Seen) -> bool:
    if not all(facts.constant and not facts.unrolled for _, facts in seen.runs):
        return False
    # Keywords such as `num_stages` show that the author has chosen how it is compiled.
    call = seen.node.iter if isinstance(seen.node, ast.For) else None
    if not isinstance(call, ast.Call) or call.keywords:
        return False
    # A constant that is made from a guessed size is short only in the guess.
    guessed = all(checked.source == "inferred" for checked, _ in seen.runs)
    if guessed and not all(isinstance(bound, ast.Constant) for bound in call.args):
        return False
    checked, facts = seen.runs[0]
    # Software pipelining works on loops, and unrolling an outer loop mostly adds code.
    return not any(
        isinstance(step, Loop) or step.op in ("dot", "dot_scaled")
        for loop in _labelled(checked, facts.label)
        for step in loop.body
    )


def _labelled(checked: Checked, label: str) -> Iterator[Loop]:
    return (loop for loop in kernel_of(checked.launch.ir).loops if loop.label == label)
