"""`non-contiguous`: a wrapper takes a slice of a wider tensor, and its kernel misreads it."""

import ast
from dataclasses import replace
from functools import partial

from maskwright.checks.advice import Advice
from maskwright.checks.scale.trials import Trials
from maskwright.recording.calls import Call, Tensor, dense_strides
from maskwright.recording.spelling import spell_call
from maskwright.report.model import Finding, Related

CODE = "non-contiguous"
_PADDING = 16  # keeps the divisibility of strides, and so the compiled kernel


def check(advice: Advice) -> None:
    if not advice.wants(CODE):
        return
    trials, seen = Trials(advice), set[str]()
    for call, checked in trials.calls(guessed=True):
        # A guess may call an inner function whose real callers see to its arguments.
        is_inner = checked.source == "inferred" and _is_called_in_its_file(advice, call)
        if call.function not in seen and not is_inner:
            seen.add(call.function)
            search = partial(_first_finding, advice, trials, call)
            if finding := advice.remembered(trials.key(CODE, call), search):
                advice.add(finding)


def _is_called_in_its_file(advice: Advice, call: Call) -> bool:
    outline = advice.run.files.outline(call.path)
    return outline is not None and any(
        isinstance(node, ast.Name) and node.id == call.function for node in ast.walk(outline.tree)
    )


def _first_finding(advice: Advice, trials: Trials, call: Call) -> Finding | None:
    """Tries the first matrix of the call: the one that callers most often slice."""
    matrices = (
        (name, value)
        for name, value in call.arguments.items()
        if isinstance(value, Tensor) and value.is_dense and not value.holds_indices
        if sum(size > 1 for size in value.shape) > 1 and value.shape[-1] > 1
    )
    name, tensor = next(matrices, ("", None))
    if tensor is None:
        return None
    strides = dense_strides((*tensor.shape[:-1], tensor.shape[-1] + _PADDING))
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
    places = overrun.checked.launch.stack[:1]
    related = tuple(Related(advice.run.files.line_span(place), "launched here") for place in places)
    return Finding(span, CODE, "hint", message, related)
