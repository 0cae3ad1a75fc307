"""Decides whether two runs differ by more than rounding, ties and thresholds can explain."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch

from maskwright.judging.drawn_values import Inputs
from maskwright.judging.outcomes import Outcome
from maskwright.model.mismatch import Elements
from maskwright.runtime.tensors.comparisons import FEWEST_FLOATS, FEWEST_INTEGERS
from maskwright.runtime.tensors.readout import Flags, Numbers, Reading

MOST_SENSIBLE = 1e10  # larger results mean that random inputs have left the code's domain
_ROUNDINGS, _LEAST_ALLOWED, _MOST_ALLOWED = 16, 2e-3, 0.3
_LEAST_NUDGE = 2**-10  # a reference may round to fewer bits than it is given
_NOISE = 4  # times what a nudge does to a result


class Pair(NamedTuple):
    """A result, and what it should be."""

    ours: Reading
    theirs: Reading
    outcome: Outcome  # ours
    precision: float

    @property
    def comparable(self) -> Flags:
        return self.ours.known & self.theirs.known & np.isfinite(self.theirs.values)

    @property
    def holds_integers(self) -> bool:
        """Whatever its type."""
        return not any((r.values[self.comparable] % 1).any() for r in (self.ours, self.theirs))


# The pairs that some inputs give, by the result's name.
Pairs = Callable[[Inputs], dict[str, Pair]]


class Difference(NamedTuple):
    name: str
    pair: Pair
    wrong: Flags

    @property
    def elements(self) -> Elements:
        return Elements.of(self.wrong, self.pair.ours.values, self.pair.theirs.values)


def paired(
    ours: Outcome, theirs: Outcome, results: Iterable[tuple[str, Reading, Reading | None]]
) -> dict[str, Pair]:
    """Those with one shape, of which some element can be compared."""
    precision = max(ours.precision, theirs.precision)
    pairs = {
        name: Pair(one, other, ours, max(precision, one.precision, other.precision))
        for name, one, other in (() if ours.failure or theirs.failure else results)
        if other and one.values.shape == other.values.shape
    }
    return {name: pair for name, pair in pairs.items() if pair.comparable.any()}


def alike(ours: Outcome, theirs: Outcome) -> dict[str, Pair]:
    """All results of two runs of one wrapper."""
    mine, others = (each.results | each.gradient_results for each in (ours, theirs))
    return paired(ours, theirs, ((name, each, others.get(name)) for name, each in mine.items()))


def rms(values: Numbers) -> float:
    return float(np.sqrt(np.mean(np.square(values)))) if values.size else 0.0


def beyond_rounding(pair: Pair, noise: Numbers | float = 0.0) -> Flags:
    ours, theirs, comparable = pair.ours.values, pair.theirs.values, pair.comparable
    size = np.where(comparable, np.abs(theirs), 0)
    if pair.ours.precision or pair.theirs.precision:
        relative = min(max(_ROUNDINGS * pair.precision, _LEAST_ALLOWED), _MOST_ALLOWED)
        allowed = relative * np.maximum(size, rms(size[comparable])) + 1e-6
    else:
        allowed = size * 0 + pair.ours.side.version.inexact  # rounding may go either way
    # A number near the end of its type's range may overflow on one side alone.
    lost = ~np.isfinite(ours) & (size < _largest(pair.ours) / 4) & np.isfinite(noise)
    return np.asarray(
        comparable & np.where(np.isfinite(ours), abs(ours - theirs) > allowed + noise, lost)
    )


def difference(
    pairs: Pairs, inputs: Inputs, counts: Callable[[Pair], Flags] | None = None
) -> Difference | None:
    """The first result that differs, also with nudged and with other values.

    `counts` picks the elements that matter.
    """

    def wrong_in(pair: Pair, noise: Numbers | float = 0.0) -> Flags:
        return beyond_rounding(pair, noise) & (counts(pair) if counts else True)

    for name, pair in pairs(inputs).items():
        if not (suspect := wrong_in(pair)).any():
            continue
        wrong = wrong_in(pair, _noise(pairs, inputs, name, pair))
        if 2 * wrong.sum() <= suspect.sum():
            continue
        other = pairs(inputs._replace(seed=inputs.seed + 1)).get(name)
        again = wrong_in(other) if other and other.ours.values.shape == wrong.shape else None
        if again is None:
            continue
        # A few elements count only if they are the same ones whatever the values.
        is_exact = not (pair.ours.precision or pair.ours.side.version.inexact)
        fewest = FEWEST_FLOATS if pair.ours.precision else FEWEST_INTEGERS * (not is_exact)
        is_many = min(wrong.sum(), again.sum()) >= max(fewest * wrong.size, 2)
        if is_many or 2 * (wrong & again).sum() > wrong.sum():
            return Difference(name, pair, wrong)
    return None


def _noise(pairs: Pairs, inputs: Inputs, name: str, pair: Pair) -> Numbers:
    """How far each element moves, on either side, when the inputs move by a rounding."""
    moved, nudge = np.zeros((2, *pair.ours.values.shape)), max(pair.precision, _LEAST_NUDGE)
    for sign in (1, -1):
        other = pairs(inputs._replace(nudge=sign * nudge)).get(name)
        if not other or other.ours.values.shape != moved.shape[1:]:
            return np.asarray(moved[0] + np.inf)
        for side, (old, new) in enumerate(((pair.ours, other.ours), (pair.theirs, other.theirs))):
            is_finite, step = np.isfinite(old.values), np.abs(new.values - old.values)
            flips = is_finite != np.isfinite(new.values)
            step = np.where(flips, np.inf, np.where(is_finite & old.known & new.known, step, 0))
            moved[side] = np.maximum(moved[side], step)
    # A wrong result may move wildly, which must not excuse its other elements.
    usual = rms(moved[1:][np.isfinite(moved[1:])])
    return np.asarray(_NOISE * np.maximum(moved.max(0), usual))


def _largest(reading: Reading) -> float:
    return float(torch.finfo(reading.dtype).max) if reading.precision else np.inf
