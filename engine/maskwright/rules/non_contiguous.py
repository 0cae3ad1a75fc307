"""`non-contiguous`: a wrapper takes a slice of a wider tensor, and its kernel misreads it."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from maskwright.model.call import Call, Tensor
from maskwright.model.layout import contiguous_strides
from maskwright.recording.spelling import spell_call
from maskwright.rules.context import Context
from maskwright.rules.resizing.trials import Trials
from maskwright.rules.rule import Violation, rule

_PADDING = 16  # keeps the divisibility of strides, and so the compiled kernel


@rule("non-contiguous", "hint", share=0.05, order=4)
def check(context: Context) -> Iterator[Violation]:
    trials, seen = Trials(context), set[str]()
    for call, checked in trials.calls(guessed=True):
        # A guess may call an inner function whose real callers see to its arguments.
        is_inner = checked.source == "inferred" and _is_called_in_its_file(context, call)
        if call.function not in seen and not is_inner:
            seen.add(call.function)
            search = partial(_first_finding, context, trials, call)
            if finding := context.remembered(trials.key(call), search):
                yield finding


def _is_called_in_its_file(context: Context, call: Call) -> bool:
    outline = context.workspace.outline(call.path)
    return outline is not None and any(
        isinstance(node, ast.Name) and node.id == call.function for node in ast.walk(outline.tree)
    )


def _first_finding(context: Context, trials: Trials, call: Call) -> Violation | None:
    """The finding with the call's first matrix sliced, which is the one most often sliced."""
    matrices = (
        (name, value)
        for name, value in call.arguments.items()
        if isinstance(value, Tensor) and value.is_contiguous and not value.holds_indices
        if sum(size > 1 for size in value.shape) > 1 and value.shape[-1] > 1
    )
    name, tensor = next(matrices, ("", None))
    if tensor is None:
        return None
    strides = contiguous_strides((*tensor.shape[:-1], tensor.shape[-1] + _PADDING))
    sliced = replace(tensor, strides=strides, offset=0, storage=None, storage_size=0)
    trial = trials.run(replace(call, arguments={**call.arguments, name: sliced}))
    if not trial or not trial.overruns:
        return None
    span, overrun = next(iter(trial.overruns.items()))
    message = (
        f"`{call.function.removesuffix('.apply')}` accepts a non-contiguous `{name}`, "
        f"and this {overrun.access.kind} then misses its elements\n"
        f"as in {spell_call(trial.call)}\n"
        "pass its strides, call `.contiguous()`, or assert `.is_contiguous()`"
    )
    return Violation(span, message, context.launched(overrun.checked, "launched here"))
