"""What a node can evaluate to: a known value, or what is still known of an unknown one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from maskwright.analysis.concrete.masks import FALSE, TRUE, Mask, mask_of
from maskwright.analysis.concrete.tables import ONE, ZERO, Array, Sum, TooBig, tabulate, together
from maskwright.ir.types import Type
from maskwright.model.reasons import Reason, Why

TOO_BIG = Why.TOO_BIG()
BY_ZERO = Why.DIVISION_BY_ZERO()
NO_TENSOR = Why.NO_TENSOR()


@dataclass(slots=True, eq=False)
class Range:
    """An integer between two bounds, each inclusive."""

    low: Sum
    high: Sum
    doubt: Reason


@dataclass(slots=True, eq=False)
class Maybe:
    """A boolean that is true at least where `sure` is, and at most where `possible` is."""

    sure: Mask
    possible: Mask
    doubt: Reason


@dataclass(slots=True, eq=False)
class Unknown:
    doubt: Reason
    bounds: tuple[float, float] | None = None  # of a float that cannot be NaN


Ends = tuple[Array, Array]
Int = Sum | Range
Bool = Mask | Maybe


@dataclass(slots=True, eq=False)
class Pointer:
    """A pointer, or an address held in an integer, with the tensor that it derives from."""

    view: Int  # an index into `Launch.views`; negative where there is none
    offset: Int  # bytes from the view's first element


@dataclass(slots=True, eq=False)
class Floats:
    array: Array  # as IEEE arithmetic gives it
    ends: Ends | None = None  # between which a GPU's lies; see `rounding`


Plain = Int | Bool | Pointer | Floats | Unknown


@dataclass(slots=True, eq=False)
class PartlyKnown:
    """Equal to `value` where `known` is true; elsewhere only `bounded` holds."""

    known: Mask
    value: Plain
    bounded: Plain


Value = Plain | PartlyKnown


def unknown(type_: Type, doubt: Reason) -> Plain:
    if type_.pointer:
        return as_pointer(Unknown(doubt))
    if not type_.is_int:
        return Unknown(doubt)
    return Maybe(FALSE, TRUE, doubt) if type_.bits == 1 else any_int(type_.bits, doubt)


def any_int(bits: int, doubt: Reason) -> Range:
    return Range(Sum(-(1 << bits - 1)), Sum((1 << bits - 1) - 1), doubt)


def between(low: int, high: int, doubt: Reason) -> Int:
    return Sum(low) if low == high else Range(Sum(low), Sum(high), doubt)


def lower(value: Int) -> Sum:
    return value if isinstance(value, Sum) else value.low


def upper(value: Int) -> Sum:
    return value if isinstance(value, Sum) else value.high


def extent(value: Int) -> tuple[int, int]:
    return (value.low, value.high) if isinstance(value, Sum) else (value.low.low, value.high.high)


def sure(value: Bool) -> Mask:
    return value if isinstance(value, Mask) else value.sure


def possible(value: Bool) -> Mask:
    return value if isinstance(value, Mask) else value.possible


def maybe(at_least: Mask, at_most: Mask, doubt: Reason) -> Bool:
    if at_least is at_most or at_least is TRUE or at_most is FALSE:
        return at_least
    return Maybe(at_least, at_most, doubt)


def bounded(value: Value) -> Plain:
    return value.bounded if isinstance(value, PartlyKnown) else value


def as_bool(value: Value) -> Bool:
    value = bounded(value)
    return value if isinstance(value, Mask | Maybe) else Maybe(FALSE, TRUE, reason_for(value))


def as_int(value: Value, bits: int) -> Int:
    value = bounded(value)
    return value if isinstance(value, Sum | Range) else any_int(bits, reason_for(value))


def as_pointer(value: Value) -> Pointer:
    value = bounded(value)
    if isinstance(value, Pointer):
        return value
    doubt = doubt_of(value) or NO_TENSOR
    return Pointer(Range(Sum(-1), Sum(-1), doubt), any_int(64, doubt))


def doubt_of(*values: Value | None) -> Reason | None:
    """Why some of the values are not known.

    A lasting reason goes before one of size. Division by zero is last, since it is usually
    confined to lanes that do not run.
    """
    found = None
    for value in values:
        if isinstance(value, Pointer):
            doubt = doubt_of(value.view, value.offset)
        elif isinstance(value, PartlyKnown):
            doubt = doubt_of(value.bounded)
        else:
            doubt = value.doubt if isinstance(value, Range | Maybe | Unknown) else None
        if doubt and doubt is not TOO_BIG and doubt is not BY_ZERO:
            return doubt
        found = TOO_BIG if doubt is TOO_BIG else found or doubt
    return found


def reason_for(*values: Value | None) -> Reason:
    return doubt_of(*values) or TOO_BIG


def coarsen(value: Value) -> Plain:
    """Keep only constant bounds, on which every rule is cheap."""
    value = bounded(value)
    if isinstance(value, Sum | Range):
        return between(*extent(value), reason_for(value))
    if isinstance(value, Pointer):
        view, offset = (between(*extent(p), reason_for(p)) for p in (value.view, value.offset))
        return Pointer(view, offset)
    if isinstance(value, Mask | Maybe):
        return value if value is TRUE or value is FALSE else Maybe(FALSE, TRUE, reason_for(value))
    if isinstance(value, Floats) and value.array.size > 1:
        return Unknown(TOO_BIG, float_extent(value))
    return value


def float_extent(value: Floats) -> tuple[float, float] | None:
    """None unless all lanes are finite."""
    least, most = value.ends or (value.array,) * 2
    low, high = float(least.min()), float(most.max())
    return (low, high) if np.isfinite([low, high]).all() else None


def both(left: Bool, right: Bool) -> Bool:
    if isinstance(left, Mask) and isinstance(right, Mask):
        return left & right
    return maybe(
        sure(left) & sure(right), possible(left) & possible(right), reason_for(left, right)
    )


def either(left: Bool, right: Bool) -> Bool:
    if isinstance(left, Mask) and isinstance(right, Mask):
        return left | right
    return maybe(
        sure(left) | sure(right), possible(left) | possible(right), reason_for(left, right)
    )


def negated(value: Bool) -> Bool:
    return ~value if isinstance(value, Mask) else maybe(~value.possible, ~value.sure, value.doubt)


def as_number(value: Bool) -> Int:
    if isinstance(value, Maybe):
        return Range(lower(as_number(value.sure)), upper(as_number(value.possible)), value.doubt)
    return ONE if value is TRUE else ZERO if value is FALSE else tabulate(value.dense())


def select(condition: Bool, chosen: Value, other: Value) -> Value:
    if condition is TRUE or chosen is other:
        return chosen
    if condition is FALSE:
        return other
    if isinstance(chosen, PartlyKnown) or isinstance(other, PartlyKnown):
        return _select_partly_known(condition, chosen, other)
    if isinstance(chosen, Pointer) and isinstance(other, Pointer):
        view = select_int(condition, chosen.view, other.view)
        return Pointer(view, select_int(condition, chosen.offset, other.offset))
    if isinstance(chosen, Sum | Range) and isinstance(other, Sum | Range):
        return select_int(condition, chosen, other)
    if isinstance(chosen, Mask | Maybe) and isinstance(other, Mask | Maybe):
        picked = either(both(condition, chosen), both(negated(condition), other))
        # Where both choices are true, an unknown condition does not matter.
        return either(picked, both(chosen, other)) if isinstance(condition, Maybe) else picked
    if isinstance(condition, Mask) and isinstance(chosen, Floats) and isinstance(other, Floats):
        return _select_floats(condition, chosen, other)
    return Unknown(doubt_of(condition, chosen, other) or Why.MIXED_TYPES())


def select_int(condition: Bool, chosen: Int, other: Int) -> Int:
    if isinstance(condition, Maybe):
        difference = upper(chosen) - lower(other), lower(chosen) - upper(other)
        if isinstance(chosen, Sum) and all(d.low == d.high == 0 for d in difference):
            return chosen
        low = lower(other) + min(0, difference[1].low)
        high = upper(other) + max(0, difference[0].high)
        (a, b), (c, d) = extent(chosen), extent(other)
        if low.low < min(a, c) or high.high > max(b, d):
            low, high = Sum(min(a, c)), Sum(max(b, d))
        hull = Range(low, high, reason_for(condition, chosen, other))
        return select_int(condition.sure, chosen, select_int(condition.possible, hull, other))
    if condition is TRUE or condition is FALSE:
        return chosen if condition is TRUE else other
    if isinstance(chosen, Sum) and isinstance(other, Sum):
        return _select_sum(condition, chosen, other)
    low = _select_sum(condition, lower(chosen), lower(other))
    return Range(
        low, _select_sum(condition, upper(chosen), upper(other)), reason_for(chosen, other)
    )


def _select_floats(condition: Mask, chosen: Floats, other: Floats) -> Floats:
    def pick(*pair: Array) -> Array:
        return np.where(*together(condition.dense(), *pair))

    array = pick(chosen.array, other.array)
    if not (chosen.ends or other.ends):
        return Floats(array)
    low, high = map(pick, *(each.ends or (each.array,) * 2 for each in (chosen, other)))
    return Floats(array, (low, high))


def _select_sum(condition: Mask, chosen: Sum, other: Sum) -> Sum:
    where = condition.dense()
    if chosen.has_headroom and other.has_headroom:
        # The terms that both have stay as they are, so a tile's shape survives a branch.
        slopes = {axis: s for axis, s in chosen.slopes.items() if other.slopes.get(axis) == s}
        shared = {id(table.array) for table in other.tables}
        common = Sum(0, slopes, tuple(t for t in chosen.tables if id(t.array) in shared))
        chosen, other = chosen - common, other - common
        try:
            return common + tabulate(np.where(*together(where, chosen.dense(), other.dense())))
        except TooBig:
            difference = chosen - other
            parts = [Sum(difference.constant), *difference.terms()]
            gated = (tabulate(np.multiply(*together(where, part.dense()))) for part in parts)
            return sum(gated, common + other)
    return tabulate(np.where(*together(where, chosen.dense(), other.dense())))


def _select_partly_known(condition: Bool, chosen: Value, other: Value) -> Value:
    loose = bounded(select(condition, bounded(chosen), bounded(other)))
    if isinstance(condition, Maybe):
        return loose
    (first_known, first), (second_known, second) = known_part(chosen), known_part(other)
    known = mask_of(
        np.where(*together(condition.dense(), first_known.dense(), second_known.dense()))
    )
    return partly_known(known, bounded(select(condition, first, second)), loose)


def known_part(value: Value) -> tuple[Mask, Plain]:
    return (value.known, value.value) if isinstance(value, PartlyKnown) else (TRUE, value)


def partly_known(known: Mask, value: Plain, loose: Plain) -> Value:
    if known is FALSE or doubt_of(loose) is None:
        return loose
    return value if known is TRUE else PartlyKnown(known, value, loose)
