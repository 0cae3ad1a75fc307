"""Holds a backward pass against a reference's, or against differences of its own forward pass."""

from typing import Literal, NamedTuple

import numpy as np

from maskwright.judging.drawn_values import Inputs
from maskwright.judging.hearing import Hearing, Objection, Verdict
from maskwright.judging.outcomes import Outcome, Side, gradient_name
from maskwright.judging.references import Reference
from maskwright.judging.tolerance import MOST_SENSIBLE, Pair, beyond_rounding, difference, paired
from maskwright.launches.families.family import Family
from maskwright.model.call import Call
from maskwright.model.reasons import Why

_ALLOWED, _NOISE = 0.02, 10  # of the gradient's length; times what halving the step changes


class _Step(NamedTuple):
    """How far an input is moved, at first and to confirm, for outputs of some precision."""

    first: float
    second: float
    precision: float
    rounding: float  # of an output, which a difference may not show


_FLOAT32, _FLOAT16 = _Step(1e-2, 1e-2 / 3, 2**-23, 2**-21), _Step(0.1, 0.06, 2**-10, 2**-12)
_LEAST_FLOAT16 = 2**-14  # a gradient below this has lost digits


class _Slope(NamedTuple):
    """Of the weighted sum of the outputs, along a random direction."""

    value: float
    error: float


def against_gradients(reference: Reference, hearing: Hearing, family: Family) -> Verdict:
    call, name = family.call, reference.side.name

    def pairs(inputs: Inputs) -> dict[str, Pair]:
        ours, theirs = hearing.run(call, inputs), hearing.run(call, inputs, reference.side)
        results = ((n, r, theirs.gradient_results.get(n)) for n, r in ours.gradient_results.items())
        return paired(ours, theirs, results)

    forward = hearing.inputs_for(call, reference.side)
    one, other = hearing.run(call, forward), hearing.run(call, forward, reference.side)
    shared = {*one.differentiable} & {*other.differentiable}
    shared &= {0} if len(one.outputs) != len(other.outputs) else shared
    if not shared:
        return False
    silent = frozenset({*one.differentiable, *other.differentiable} - shared)
    inputs = forward._replace(backward=True, silent=silent)
    if difference(pairs, inputs):
        inputs = _without_ignored(hearing, call, inputs)
        inputs = _without_ignored(hearing, call, inputs, reference.side)
    if (found := difference(pairs, inputs)) and (
        reference.is_declared or hearing.persists(pairs, inputs)
    ):
        return Objection.of(
            "wrong-gradient", found, f"differs from that of `{name}`", "the reference has"
        )
    ours, theirs = hearing.run(call, inputs), hearing.run(call, inputs, reference.side)
    hearing.gap = hearing.gap or ours.gap
    for argument, wanted in theirs.gradients.items():
        if wanted and ours.gradients.get(argument, wanted) is None and wanted.values.any():
            # One that is computed for another argument was hardly left out on purpose.
            twins = paired(ours, theirs, ((n, r, wanted) for n, r in ours.gradient_results.items()))
            is_meant = any(not beyond_rounding(each).any() for each in twins.values())
            claim = f"is None, where that of `{name}` is not zero"
            return Objection(
                "wrong-gradient", gradient_name(argument), claim, ours, is_hint=not is_meant
            )
    return bool(pairs(inputs)) and not (found or ours.gap)


def against_differences(hearing: Hearing, family: Family) -> Verdict:
    call = family.call
    inputs = hearing.inputs_for(call)._replace(backward=True)
    ours = hearing.run(call, inputs)
    if ours.failure or not ours.gradients or not (step := _step_for(call)):
        return False
    hearing.gap, has_passed = hearing.gap or ours.gap, not ours.gap
    for name, gradient in ours.gradients.items():
        if hearing.trials.is_spent:
            return False
        if gradient is None and (twin := _twin(hearing, family, inputs, name, step.first)):
            claim = f"is None, though the forward pass depends on it just as on `{twin}`"
            return Objection("wrong-gradient", gradient_name(name), claim, ours)
        if gradient is None or _is_off(hearing, call, inputs, name, step.first, True) is False:
            continue
        inputs = _without_ignored(hearing, call, inputs)
        others = (
            inputs._replace(seed=1, signs="positive"),
            inputs._replace(seed=2, signs="negative"),
        )
        found = _is_off(hearing, call, inputs, name, step.first)
        has_passed &= found is False
        if not found or not _is_off(hearing, call, inputs._replace(seed=3), name, step.second):
            continue
        if all(_is_off(hearing, call, each, name, step.first) is not False for each in others):
            claim = (
                "disagrees with the forward pass: along a random direction it gives a slope of "
                f"{found[0]:.4g}, where a central difference gives {found[1]:.4g}"
            )
            return Objection("wrong-gradient", gradient_name(name), claim, ours, gradient)
    hearing.gap = hearing.gap or (None if has_passed else Why.NOT_SMOOTH())
    return has_passed


def _step_for(call: Call) -> _Step | None:
    types = {each.dtype for each in call.tensors() if not each.holds_indices}
    coarse = types - {"float32", "float64"}
    return _FLOAT16 if coarse == {"float16"} else None if coarse else _FLOAT32


def _twin(hearing: Hearing, family: Family, inputs: Inputs, name: str, step: float) -> str | None:
    """Another argument, whose gradient is the one that an argument with None should have got."""
    call, shape = family.call, family.tensors[name].shape

    def fits(other: str, inputs: Inputs) -> bool:
        ours = hearing.run(call, inputs)
        gradient = ours.gradients.get(other)
        if not gradient or gradient.gap or gradient.values.shape != shape:
            return False
        claimed = float((gradient.values * inputs.direction(name, shape)).sum())
        slope = _slope(hearing, call, inputs, name, step, ours, quick=True)
        return bool(slope and abs(claimed - slope.value) < _ALLOWED * abs(claimed))

    others = hearing.run(call, inputs).gradients
    return next((n for n in others if fits(n, inputs) and fits(n, inputs._replace(seed=1))), None)


def _is_off(
    hearing: Hearing, call: Call, inputs: Inputs, name: str, step: float, quick: bool = False
) -> tuple[float, float] | Literal[False] | None:
    """Both slopes if they disagree, False if they agree, and None if that cannot be told."""
    ours = hearing.run(call, inputs)
    gradient = ours.gradients.get(name)
    if ours.failure or not gradient or gradient.gap or not np.isfinite(gradient.values).all():
        return None
    if _step_for(call) is _FLOAT16 and 0 < np.abs(gradient.values).mean() < _LEAST_FLOAT16:
        return None
    claimed = float((gradient.values * inputs.direction(name, gradient.values.shape)).sum())
    if (slope := _slope(hearing, call, inputs, name, step, ours, quick)) is None:
        return None
    allowed = _ALLOWED * max(float(np.linalg.norm(gradient.values)), abs(slope.value))
    if abs(claimed - slope.value) <= allowed:
        return False
    return (claimed, slope.value) if abs(claimed - slope.value) > allowed + slope.error else None


def _slope(
    hearing: Hearing, call: Call, inputs: Inputs, name: str, step: float, ours: Outcome, quick: bool
) -> _Slope | None:
    """Without `quick`, its error allows for kinks and rounding in the forward pass."""
    *_, precision, rounding = _step_for(call) or _FLOAT32

    def weighted(by: float) -> np.ndarray | None:
        moved = hearing.run(call, Inputs(inputs.seed, inputs.signs, moved=(name, by)))
        if moved.failure or [r.values.shape for r in moved.outputs] != [
            r.values.shape for r in ours.outputs
        ]:
            return None
        parts = [(at, moved.outputs[at]) for at in ours.differentiable if at not in inputs.silent]
        if any(each.gap or each.precision > precision for _, each in parts):
            return None
        return np.concatenate(
            [(r.values * inputs.gradient(at, r.values.shape)).ravel() for at, r in parts]
        )

    slopes, size = [], 0.0
    for by in (step,) if quick else (step, step / 2):
        after, before = weighted(by), weighted(-by)
        if after is None or before is None:
            return None
        slopes.append((after - before) / (2 * by))
        size = float(np.linalg.norm(after))
    error = _NOISE * (float(np.linalg.norm(slopes[0] - slopes[-1])) + rounding * size / step)
    value = float(slopes[-1].sum())
    return _Slope(value, error) if abs(value) + error < MOST_SENSIBLE else None


def _without_ignored(
    hearing: Hearing, call: Call, inputs: Inputs, side: Side | None = None
) -> Inputs:
    """Sends nothing back from the later outputs whose gradient the backward pass does not read.

    Statistics, such as a log-sum-exp, are often returned so on purpose.
    """
    whole = hearing.run(call, inputs, side)
    for at in whole.differentiable[1:]:
        fewer = inputs._replace(silent=inputs.silent | {at})
        others = hearing.run(call, fewer, side).gradient_results
        own = whole.gradient_results.items()
        if all(
            n in others and np.array_equal(r.values, others[n].values, equal_nan=True)
            for n, r in own
        ):
            inputs = fewer
    return inputs
