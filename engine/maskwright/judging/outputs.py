"""Holds a wrapper's outputs, and the arguments that it changes, against a reference."""

from collections.abc import Iterator

import numpy as np
import torch

from maskwright.judging.cases import has_made_up_indices, may_break_invariants
from maskwright.judging.drawn_values import Inputs
from maskwright.judging.hearing import Hearing, Objection, Verdict
from maskwright.judging.outcomes import Outcome, Side
from maskwright.judging.references import Reference
from maskwright.judging.tolerance import Pair, Pairs, beyond_rounding, difference, paired
from maskwright.launches.families.family import Family
from maskwright.launches.search.decisions import UNLISTED
from maskwright.model.call import Call
from maskwright.model.reasons import Reason, Why
from maskwright.runtime.tensors.readout import Reading


def against_reference(reference: Reference, hearing: Hearing, family: Family) -> Verdict:
    call, name = family.call, reference.side.name
    if not family.is_real and any(leaf == UNLISTED for _, leaf in call.leaves()):
        return False  # the two need not fall back on the same
    inputs = hearing.inputs_for(call, reference.side)
    if (theirs := hearing.run(call, inputs, reference.side)).failure:
        return False
    ours, pairs = hearing.run(call, inputs), pairs_with(reference, hearing, call)
    if ours.failure or not (ours.launches or reference.is_declared):
        return False
    hearing.gap = hearing.gap or ours.gap
    # Results of torch are never padded, as those of another reference that has agreed may be.
    claim = _other_count(ours, theirs, name) if reference.is_namesake else None
    if claim := _other_form(ours, theirs, call, name) if reference.is_declared else claim:
        # Where a kernel only needs a product, resizing may have swapped the axes of an argument.
        if family.shown and reference.is_declared and _other_count(ours, theirs, name):
            return False
        return Objection("wrong-result", *claim, ours)
    if not (found := difference(pairs, inputs)):
        compared = pairs(inputs).values()
        is_whole = len(compared) == len(list(_corresponding(ours, theirs))) and not ours.gap
        # With no launch, it may only have fallen back on the reference.
        return bool(compared and ours.launches) and is_whole and not any(map(_is_unclear, compared))
    is_sure = reference.is_declared and not has_made_up_indices(family)
    if not (is_sure or hearing.persists(pairs, inputs)):
        return False
    claim_, other = f"differs from `{name}`", "the reference has"
    equation = (reference.equation or reference.text) if ours.outputs else ""
    is_hint = found.pair.holds_integers and may_break_invariants(family, reference.is_declared)
    return Objection.of("wrong-result", found, claim_, other, is_hint)._replace(equation=equation)


def differs(reference: Reference, hearing: Hearing, family: Family) -> bool:
    return isinstance(against_reference(reference, hearing, family), Objection)


def agrees(reference: Reference, hearing: Hearing, call: Call, wrapper: Side) -> bool:
    """Whether a call shows that a function which was only found computes the same thing."""
    inputs = hearing.inputs_for(call, reference.side)
    if (theirs := hearing.run(call, inputs, reference.side)).failure:
        return False
    if _shares_kernels(hearing.run(call, inputs), theirs):
        return False
    ours = hearing.run(call, inputs, wrapper)
    pairs = paired(ours, theirs, _corresponding(ours, theirs)).values()
    is_telling = any(
        np.unique(each.theirs.values[each.comparable]).size > 1 or each.theirs.values.shape == ()
        for each in pairs
    )
    return is_telling and not any(beyond_rounding(each).any() for each in pairs)


def pairs_with(reference: Reference, hearing: Hearing, call: Call) -> Pairs:
    def pairs(inputs: Inputs) -> dict[str, Pair]:
        ours, theirs = hearing.run(call, inputs), hearing.run(call, inputs, reference.side)
        return paired(ours, theirs, _corresponding(ours, theirs))

    return pairs


def why_unused(reference: Reference, hearing: Hearing, call: Call) -> Reason | None:
    """None for a function that was only found, and turns out to be no reference."""
    if reference.is_namesake:
        return None
    name, inputs = reference.side.name, hearing.inputs_for(call, reference.side)
    ours, theirs = hearing.run(call, inputs), hearing.run(call, inputs, reference.side)
    if not reference.is_declared:
        is_rival = pairs_with(reference, hearing, call)(inputs) and not _shares_kernels(
            ours, theirs
        )
        return Why.REFERENCE_UNCONFIRMED(name) if is_rival else None
    if not (ours.failure or ours.launches):
        return Why.NO_KERNEL_LAUNCHED()
    return ours.gap or theirs.gap or Why.REFERENCE_UNCLEAR(name)


def _shares_kernels(ours: Outcome, theirs: Outcome) -> bool:
    """Whether a would-be reference only leads to the wrapper's own kernels."""
    return {each.kernel for each in ours.launches} <= {each.kernel for each in theirs.launches}


def _corresponding(ours: Outcome, theirs: Outcome) -> Iterator[tuple[str, Reading, Reading]]:
    """Either side may use an argument as scratch space, so one counts only if both change it."""
    for at, (one, other) in enumerate(zip(ours.outputs, theirs.outputs, strict=False)):
        if len(ours.outputs) == len(theirs.outputs) or at == 0:
            yield ours.output_name(at), one, other
    for name, one in ours.changed.items():
        if name in theirs.changed:
            yield f"`{name}`", one, theirs.changed[name]
        elif not (ours.outputs or theirs.changed) and len(ours.changed) == len(theirs.outputs) == 1:
            yield f"`{name}`", one, theirs.outputs[0]


def _is_unclear(pair: Pair) -> bool:
    """Whether it differs in too many elements to be called equal, though that may be no fault."""
    return bool(beyond_rounding(pair).mean() > 0.05)


def _other_count(ours: Outcome, theirs: Outcome, name: str) -> tuple[str, str] | None:
    """A first result with another number of elements than the reference's."""
    for one, other in zip(ours.outputs[:1], theirs.outputs, strict=False):
        if one.values.size != other.values.size:
            shapes = f"has shape {one.values.shape} where `{name}` gives {other.values.shape}"
            return ours.output_name(0), shapes
    return None


def _other_form(ours: Outcome, theirs: Outcome, call: Call, name: str) -> tuple[str, str] | None:
    """A result that is missing, whose shape differs, or whose type loses what the other's keeps."""
    if theirs.outputs and ours.returns_none and not ours.changed:
        return "the result", f"is None where `{name}` gives a tensor"
    taken = {getattr(torch, each.dtype) for each in call.tensors()}
    for subject, one, other in (
        _corresponding(ours, theirs) if len(ours.outputs) == len(theirs.outputs) else ()
    ):
        if (shape := one.values.shape) != other.values.shape:
            return subject, f"has shape {shape} where `{name}` gives {other.values.shape}"
        is_cut = other.precision and not one.precision
        # References often widen what they take, and kernels keep statistics in float32.
        is_narrowed = (
            other.dtype in taken and one.dtype not in taken and one.precision > other.precision > 0
        )
        if (is_cut and other.dtype in taken and (other.values % 1).any()) or is_narrowed:
            return subject, f"has type {one.dtype} where `{name}` gives {other.dtype}"
    return None
