"""Tries values far from 1, and looks for NaN or infinity that comes from finite inputs."""

import ast
import re
from dataclasses import replace

import numpy as np

from maskwright.judging.cases import has_made_up_indices
from maskwright.judging.drawn_values import Inputs
from maskwright.judging.hearing import Hearing, Objection, Verdict
from maskwright.judging.outcomes import Outcome
from maskwright.judging.outputs import pairs_with
from maskwright.judging.references import Reference
from maskwright.judging.tolerance import MOST_SENSIBLE, Difference, Pair, alike, difference
from maskwright.launches.families.family import Family
from maskwright.runtime.tensors.readout import Flags

_SCALE = 100.0  # activations reach this in large models
_SMALL = 0.05
# A series or a clamp shows at the first, and a misplaced epsilon at the second.
_OTHER_SCALES = (4.0, 0.004)


def with_large_values(reference: Reference | None, hearing: Hearing, family: Family) -> Verdict:
    """The first float tensor grows. Without a reference, float16 is held against float32."""
    call, name = family.call, _first_floats(family)
    inputs = hearing.inputs_for(call, reference and reference.side)._replace(scaled=(name, _SCALE))
    claim = f"breaks down when the values of `{name}` are around {_SCALE:g}"
    if reference:
        code, other, pairs = (
            "wrong-result",
            f"`{reference.side.name}` has",
            pairs_with(reference, hearing, call),
        )
    elif name and family.tensors[name].dtype == "float16":
        wide = call.with_tensors(
            lambda t: replace(t, dtype="float32", storage=None) if t.dtype == "float16" else t
        )
        code, other = "unstable-result", "float32 gives"

        def pairs(inputs: Inputs) -> dict[str, Pair]:
            found = alike(hearing.run(call, inputs), hearing.run(wide, inputs))
            return {} if any(map(_has_diverged, found.values())) else found
    else:
        return False
    if found := difference(pairs, inputs, _is_lost):
        is_half = family.tensors[name].dtype == "float16"
        is_meant = not is_half or _minds_precision(hearing, found.pair.outcome)
        is_hint = not is_meant or (not reference and family.evidence.has_callers)
        return Objection.of(code, found, claim, other, is_hint)
    return bool(name and pairs(inputs))


def at_other_scales(reference: Reference, hearing: Hearing, family: Family) -> Verdict:
    """The first float tensor grows and shrinks, and a slice of it is zero, as padding is."""
    call, name, side = family.call, _first_floats(family), reference.side
    usual, pairs = hearing.inputs_for(call, side), pairs_with(reference, hearing, call)
    changes = {f"the values of `{name}` are around {n:g}": (name, n) for n in _OTHER_SCALES}
    trials = {when: usual._replace(scaled=scaled) for when, scaled in changes.items()}
    if usual.signs == "usual" and name and len(family.tensors[name].shape) > 1:
        trials[f"`{name}[0]` is zero"] = usual._replace(spoiled=(name, 0, False, 0.0))
    for when, inputs in trials.items() if name else ():
        # Zeros tie, and a nudge does not part them.
        if found := difference(pairs, inputs, _is_not_finite if inputs.spoiled[0] else None):
            claim, is_hint = f"differs from `{side.name}` when {when}", not reference.is_declared
            return Objection.of("wrong-result", found, claim, "the reference has", is_hint)
    return False


def _first_floats(family: Family) -> str:
    return next((n for n, t in family.tensors.items() if not t.holds_indices), "")


def _has_diverged(pair: Pair) -> bool:
    """Whether even float32 gives numbers that no data does, as an unstable recurrence will."""
    return bool((np.abs(pair.theirs.values[pair.theirs.known]) > MOST_SENSIBLE).any())


def _is_not_finite(pair: Pair) -> Flags:
    return ~np.isfinite(pair.ours.values)


def _minds_precision(hearing: Hearing, outcome: Outcome) -> bool:
    """Whether a kernel names a float type, as one that is meant for float16 does."""
    places = (launch.kernel.place for launch in outcome.launches)
    outlines = ((hearing.trials.check.workspace.outline(at.path), at.line) for at in places)
    kernels = filter(None, (outline.function_at(line) for outline, line in outlines if outline))
    return any(re.search(r"float(16|32)", ast.unparse(each.node)) for each in kernels)


def _is_lost(pair: Pair) -> Flags:
    ours = pair.ours.values
    collapsed = (ours == 0) & (np.mean(ours == 0) > np.mean(pair.theirs.values == 0) + 0.5)
    return np.asarray((~np.isfinite(ours) | collapsed) & bool(pair.ours.precision))


def for_nan(hearing: Hearing, family: Family) -> Verdict:
    """NaN in the same elements whatever the values, so that sizes alone are to blame."""
    call = family.call
    first = hearing.run(call, Inputs())
    hearing.gap = hearing.gap or first.gap
    for name, reading in () if first.failure else first.results.items():
        pair = Pair(reading, reading, first, 0.0)
        wrong = np.isnan(pair.ours.values) & pair.ours.known
        if not wrong.any():
            continue
        # A recurrence may diverge with either sign, but not on small values.
        drawn = Inputs(1, "positive"), Inputs(2, "negative"), Inputs(3, size=_SMALL)
        others = (hearing.run(call, each) for each in drawn)
        results = (each.results.get(name) for each in others)
        is_fixed = all(r and np.array_equal(np.isnan(r.values) & r.known, wrong) for r in results)
        if not is_fixed or has_made_up_indices(family) or not pair.ours.writer:
            return False
        claim = "holds NaN, though all inputs are finite"
        found = Difference(name, pair, wrong)
        return Objection.of("unstable-result", found, claim, "", family.evidence.has_callers)
    return bool(alike(first, first)) and not first.gap
