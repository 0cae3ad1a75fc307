"""`loop-not-unrolled`, and the trip counts in a loop's hover."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from maskwright.analysis.facts import LoopFacts
from maskwright.checks.advice import Advice
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Loop
from maskwright.pipeline.checked import Checked
from maskwright.report.model import Finding, Span

CODE = "loop-not-unrolled"
_SHORT = 8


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
    for checked in advice.run.checked:
        for facts in checked.facts.loops:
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
