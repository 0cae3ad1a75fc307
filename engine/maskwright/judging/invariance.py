"""Changes what should not matter: a layout, the autotune config, unused memory, an earlier run."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from maskwright.judging.cases import may_break_invariants
from maskwright.judging.drawn_values import Inputs
from maskwright.judging.hearing import Hearing, Objection, Verdict
from maskwright.judging.tolerance import Pair, Pairs, alike, difference, paired
from maskwright.launches.families.family import Family
from maskwright.model.call import Call, Tensor
from maskwright.model.layout import contiguous_strides

_CODE = "unstable-result"
_MOST_CONFIGS, _MOST_PAGES, _MOST_ARGUMENTS = 4, 12, 5
_POOL = re.compile(r"cache|pool|pages|buffer")


def _swapped(tensor: Tensor) -> Tensor:
    """With the two axes before the last swapped in memory, as `transpose` leaves heads."""
    *outer, first, second, last = tensor.shape
    *strides, one, other, inner = contiguous_strides((*outer, second, first, last))
    return replace(tensor, strides=(*strides, other, one, inner))


_LAYOUTS: dict[str, tuple[int, Callable[[Tensor], Tensor]]] = {
    "is a slice of a wider tensor": (2, Tensor.sliced),
    "has two outer axes swapped in memory": (3, _swapped),
    "is transposed in memory": (2, Tensor.by_columns),
}


def in_other_layouts(hearing: Hearing, family: Family) -> Verdict:
    """One argument at a time. It counts where the wrapper handles that layout for another one."""
    call, inputs = family.call, hearing.inputs_for(family.call)
    usual = hearing.run(call, inputs)
    if not alike(usual, usual):
        return False
    storages = [each.storage for each in call.tensors()]
    floats = {
        name: replace(each, storage=None, storage_size=0, offset=0)
        for name, each in family.tensors.items()
        if not each.holds_indices and each.is_contiguous and name not in usual.changed
        if each.storage is None or storages.count(each.storage) == 1
    }
    has_passed = False
    for phrase, (rank, change) in _LAYOUTS.items():
        changed = {n: change(t) for n, t in floats.items() if len(t.shape) >= rank}
        calls = {n: call.with_part(n, t) for n, t in changed.items() if not t.is_contiguous}
        handled, failed = list[str](), dict[str, Objection]()
        for name, other in list(calls.items())[: _MOST_ARGUMENTS * (len(calls) > 1)]:
            if hearing.trials.is_spent:
                return False
            pairs = _between(hearing, other, call)
            if found := difference(pairs, inputs):
                claim = f"changes when `{name}` {phrase}, with strides {changed[name].strides}"
                is_hint = family.evidence.has_callers or family.is_real
                failed[name] = Objection.of(_CODE, found, claim, "a contiguous one gives", is_hint)
            elif pairs(inputs) and not hearing.run(other, inputs).gap:
                handled.append(name)
        if failed and handled:
            # Callers may keep weights and tables contiguous, but hardly one of two like tensors.
            failing, first = next(iter(failed.items()))
            has_twin = any(floats[n].shape == floats[failing].shape for n in handled)
            if has_twin or not first.is_hint:
                return first._replace(is_hint=first.is_hint or not has_twin)
        has_passed |= bool(handled) and not failed
    return has_passed


def with_transposed_gradients(hearing: Hearing, family: Family) -> Verdict:
    inputs = hearing.inputs_for(family.call)._replace(backward=True)
    if not hearing.run(family.call, inputs).gradients:
        return False
    pairs = _varied(hearing, family.call, transposes_gradients=True)
    if found := difference(pairs, inputs):
        claim = "changes when the incoming gradient is transposed in memory, as after `.mT`"
        return Objection.of(_CODE, found, claim, "a contiguous one gives")
    return False


def with_other_configs(hearing: Hearing, family: Family) -> Verdict:
    call = family.call
    inputs = hearing.inputs_for(call)._replace(backward=call.gradients is not None)
    first, has_passed = hearing.run(call, inputs), False
    spread = np.linspace(first.configs - 1, 0, min(first.configs, _MOST_CONFIGS)).astype(int)
    for config in map(int, spread[:-1]):
        if hearing.trials.is_spent:
            return False
        pairs = _varied(hearing, call, config=config)
        if (found := difference(pairs, inputs)) and hearing.persists(pairs, inputs):
            both = zip(found.pair.outcome.launches, first.launches, strict=False)
            unlike = [(a.config, b.config) for a, b in both if a.config != b.config]
            one, other = unlike[-1] if unlike else ("another", "the first")
            claim = f"depends on the autotune config: here it is {one}"
            is_hint = found.pair.holds_integers and may_break_invariants(family)
            return Objection.of(_CODE, found, claim, f"{other} gives", is_hint)
        has_passed |= bool(pairs(inputs))
    return has_passed


def with_nan_in_unused_memory(hearing: Hearing, family: Family) -> Verdict:
    """In the parts of a cache where other numbers change nothing."""
    call, has_passed = family.call, False
    if not any(each.holds_indices for each in call.tensors()):
        return False
    inputs = hearing.inputs_for(call)
    for name, index, is_row in _parts_of_caches(family):
        if hearing.trials.is_spent:
            return False
        if name in hearing.run(call, inputs).changed:
            continue
        pairs = _varied(hearing, call, spoiled=(name, index, is_row, math.nan))
        if not any(np.isnan(p.ours.values[p.comparable]).any() for p in pairs(inputs).values()):
            has_passed |= bool(pairs(inputs))
            continue
        others = (_varied(hearing, call, spoiled=(name, index, is_row, n))(inputs) for n in (9, -9))
        is_unused = all(
            each and all(np.array_equal(p.ours.values, p.theirs.values) for p in each.values())
            for each in others
        )
        if is_unused and (found := difference(pairs, inputs)):
            part = f"{name}[{index}{', -1' * is_row}]"
            claim = f"is spoiled by NaN in `{part}`, whose numbers have no effect on it"
            return Objection.of(_CODE, found, claim, "it is otherwise")
    return has_passed


def when_run_again(hearing: Hearing, family: Family) -> Verdict:
    """After a call on other values, and after the backward pass."""
    call, inputs = family.call, hearing.inputs_for(family.call)
    pairs = _varied(hearing, call, repeats=True)
    if found := difference(pairs, inputs):
        claim = "depends on an earlier call with other values"
        return Objection.of(_CODE, found, claim, "a first call gives")
    has_passed = bool(pairs(inputs))
    if call.gradients is None:
        return has_passed

    def kept(inputs: Inputs) -> dict[str, Pair]:
        run = hearing.run(call, inputs)
        names = map(run.output_name, range(len(run.outputs)))
        return paired(run, run, zip(names, run.afterwards, run.outputs, strict=False))

    inputs = inputs._replace(backward=True)
    if found := difference(kept, inputs):
        claim = "is overwritten by the backward pass"
        return Objection.of(_CODE, found, claim, "the forward pass gave")
    if found := difference(_varied(hearing, call, repeats=True), inputs):
        claim = "changes in a second backward pass, as after `retain_graph=True`"
        return Objection.of(_CODE, found, claim, "the first gave", is_hint=True)
    return has_passed


def _parts_of_caches(family: Family) -> Iterator[tuple[str, int, bool]]:
    for name, tensor in family.tensors.items():
        if _POOL.search(name.lower()) and len(tensor.shape) > 1 and not tensor.holds_indices:
            pages = np.linspace(0, tensor.shape[0] - 1, min(tensor.shape[0], _MOST_PAGES))
            for index in map(int, pages):
                yield name, index, False
            if len(tensor.shape) > 2:
                yield name, tensor.shape[0] - 1, True


def _between(hearing: Hearing, call: Call, usual: Call) -> Pairs:
    return lambda inputs: alike(hearing.run(call, inputs), hearing.run(usual, inputs))


def _varied(hearing: Hearing, call: Call, **changes: Any) -> Pairs:
    return lambda inputs: alike(
        hearing.run(call, inputs._replace(**changes)), hearing.run(call, inputs)
    )
