"""Integer arithmetic. A value always lies in the signed range of its type."""

from collections.abc import Callable
from math import gcd, prod

import numpy as np

from maskwright.analysis.concrete.masks import FALSE, TRUE, Mask, at_most, mask_of
from maskwright.analysis.concrete.tables import HEADROOM, ZERO, Array, Sum, tabulate, together
from maskwright.analysis.concrete.values import (
    BY_ZERO,
    Bool,
    Int,
    Range,
    Value,
    any_int,
    between,
    both,
    extent,
    lower,
    maybe,
    negated,
    partly_known,
    reason_for,
    select_int,
    upper,
)
from maskwright.ir.ops import Op
from maskwright.model.reasons import Why

_BAD_SHIFT = Why.WIDE_SHIFT()
_SMALL = 1 << 12  # a table of this size is cheaper than keeping its terms apart


def fits(value: Int, bits: int) -> bool:
    low, high = extent(value)
    return -(1 << bits - 1) <= low and high < 1 << bits - 1


def wrap(value: Int, bits: int) -> Int:
    if isinstance(value, Range):
        has_headroom = all(
            bound.has_headroom or bound.is_constant for bound in (value.low, value.high)
        )
        if not fits(value, bits):
            return any_int(bits, value.doubt)
        return value if has_headroom else between(*extent(value), value.doubt)
    if fits(value, bits) and (value.is_constant or abs(value.constant) < HEADROOM):
        return value
    half = 1 << bits - 1
    turns = (value.low + half) >> bits
    if turns == (value.high + half) >> bits and (value.has_headroom or value.is_constant):
        return value - (turns << bits)
    terms = value.terms()
    if len(terms) > 1 and value.has_headroom:
        # Often the widest term alone decides which lanes wrap, and the others can stay apart.
        widest = max(terms, key=lambda term: term.high - term.low)
        rest = value - widest
        rest -= rest.low
        wrapped = tabulate(wrap_array((value - rest).dense(), bits)) + rest
        if fits(wrapped, bits):
            return wrapped
    return tabulate(wrap_array(value.dense(), bits))


def wrap_array(array: Array, bits: int) -> Array:
    return array if bits == 64 else (array << 64 - bits) >> 64 - bits


def add(left: Int, right: Int) -> Int:
    if isinstance(left, Sum) and isinstance(right, Sum):
        return left + right
    return Range(lower(left) + lower(right), upper(left) + upper(right), reason_for(left, right))


def scale(value: Int, factor: int) -> Int:
    if isinstance(value, Sum) or not factor:
        return lower(value) * factor
    low, high = (value.low, value.high) if factor > 0 else (value.high, value.low)
    return Range(low * factor, high * factor, value.doubt)


def subtract(left: Int, right: Int) -> Int:
    return add(left, scale(right, -1))


def multiply(left: Int, right: Int) -> Int:
    for value, factor in ((left, right), (right, left)):
        if isinstance(factor, Sum) and factor.is_constant:
            return scale(value, factor.low)
    corners = [a * b for a in extent(left) for b in extent(right)]
    if isinstance(left, Range) or isinstance(right, Range):
        return between(min(corners), max(corners), reason_for(left, right))
    if prod((left.sizes | right.sizes).values()) <= _SMALL or max(map(abs, corners)) >= HEADROOM:
        return _dense(np.multiply, left, right)
    products = (_dense(np.multiply, a, b) for a in left.terms() for b in right.terms())
    return sum(products, left * right.constant + (right - right.constant) * left.constant)


def divide(left: Int, right: Int, bits: int, remainder: bool) -> Value:
    """Signed division, which truncates, or its remainder."""
    if isinstance(left, Range) or isinstance(right, Range):
        return _divide_ranges(left, right, bits, remainder)
    if right.is_constant and right.low > 0 and left.low >= 0 and left.has_headroom:
        return floor_divide(left, right.low, remainder)
    a, b = together(left.dense(), right.dense())
    defined = mask_of(b != 0)
    b = np.where(b == 0, 1, b)
    result = np.fmod(a, b) if remainder else wrap_array((a - np.fmod(a, b)) // b, bits)
    return partly_known(defined, tabulate(result), any_int(bits, BY_ZERO))


def floor_divide(value: Sum, divisor: int, remainder: bool) -> Sum:
    """Division that rounds down, by a positive constant, keeping terms apart where it can."""
    whole, rest = Sum(value.constant // divisor), Sum(value.constant % divisor)
    for term in value.terms():
        if _common_factor(term) % divisor:
            rest += term
        elif not remainder:
            whole += _exact_quotient(term, divisor)
    if (turns := rest.low // divisor) == rest.high // divisor:
        return rest - turns * divisor if remainder else whole + turns
    # Terms too small to carry into the others, like the lane in `(pid * 64 + lane) // 512`.
    terms = sorted(rest.terms(), key=lambda term: term.high - term.low)
    small = ZERO
    for count in range(len(terms) - 1, 0, -1):
        step = gcd(divisor, *map(_common_factor, terms[count:]))
        candidate = sum(terms[:count], Sum(rest.constant % step))
        if candidate.low >= 0 and candidate.high < step:
            small = candidate
            break
    array = (rest - small).dense()
    quotient = array // divisor
    return tabulate(array - quotient * divisor) + small if remainder else tabulate(quotient) + whole


def divide_unsigned(left: Int, right: Int, bits: int, remainder: bool) -> Value:
    if extent(left)[0] >= 0 and extent(right)[0] >= 0:
        return divide(left, right, bits, remainder)
    if isinstance(left, Range) or isinstance(right, Range):
        if remainder and extent(right)[0] > 0:
            return between(0, extent(right)[1] - 1, reason_for(left, right))
        return any_int(bits, reason_for(left, right))
    a, b = together(unsigned_array(left, bits), unsigned_array(right, bits))
    result = (np.remainder if remainder else np.floor_divide)(a, np.maximum(b, np.uint64(1)))
    value = tabulate(wrap_array(result.view(np.int64), bits))
    return partly_known(mask_of(b != 0), value, any_int(bits, BY_ZERO))


def unsigned_array(value: Sum, bits: int) -> Array:
    return value.dense().view(np.uint64) & np.uint64((1 << bits) - 1)


def unsigned(value: Int, bits: int) -> Int:
    """The same bits read without a sign; for fewer than 64 of them."""
    if extent(value)[0] >= 0:
        return value
    if isinstance(value, Range):
        return between(0, (1 << bits) - 1, value.doubt)
    return floor_divide(value, 1 << bits, remainder=True)


def extreme(left: Int, right: Int, greatest: bool) -> Int:
    def pick(a: Sum, b: Sum) -> Sum:
        if a.high <= b.low or b.high <= a.low:
            return b if (a.high <= b.low) == greatest else a
        return _dense(np.maximum if greatest else np.minimum, a, b)

    low = pick(lower(left), lower(right))
    if isinstance(left, Sum) and isinstance(right, Sum):
        return low
    high = pick(upper(left), upper(right))
    return low if low is high else Range(low, high, reason_for(left, right))


def absolute(value: Int) -> Int:
    if isinstance(value, Sum):
        return value if value.low >= 0 else tabulate(np.abs(value.dense()))
    low, high = extent(value)
    return between(max(0, low, -high), max(-low, high), value.doubt)


def extreme_unsigned(left: Int, right: Int, greatest: bool) -> Int:
    if extent(left)[0] >= 0 and extent(right)[0] >= 0:
        return extreme(left, right, greatest)
    return select_int(compare("uge" if greatest else "ule", left, right), left, right)


def compare(predicate: str, left: Int, right: Int) -> Bool:
    if predicate == "eq":
        return both(compare("sle", left, right), compare("sle", right, left))
    if predicate == "ne":
        if extent(left)[0] >= extent(right)[1]:
            return compare("sgt", left, right)
        return negated(compare("eq", left, right))
    if predicate[0] == "u" and (extent(left)[0] < 0 or extent(right)[0] < 0):
        if isinstance(left, Range) or isinstance(right, Range):
            return maybe(FALSE, TRUE, reason_for(left, right))
        # Flipping the sign bit turns the unsigned order into the signed one.
        left, right = (tabulate(side.dense() ^ np.int64(-(1 << 63))) for side in (left, right))
    if predicate[1] == "g":
        left, right = right, left
    if isinstance(left, Sum) and isinstance(right, Sum):
        return _below(left, right, strictly=predicate[2] == "t")
    always = _below(upper(left), lower(right), strictly=predicate[2] == "t")
    sometimes = _below(lower(left), upper(right), strictly=predicate[2] == "t")
    return maybe(always, sometimes, reason_for(left, right))


def bitwise(operation: np.ufunc, left: Int, right: Int, bits: int) -> Int:
    for value, pattern in ((left, right), (right, left)):
        low, high = extent(pattern)
        keeps_low_bits = operation is np.bitwise_and and 0 <= low == high < HEADROOM
        if keeps_low_bits and low & low + 1 == 0 and isinstance(value, Sum) and value.has_headroom:
            return floor_divide(value, low + 1, remainder=True)
    if isinstance(left, Sum) and isinstance(right, Sum):
        return _dense(operation, left, right)
    highs = [high for low, high in (extent(left), extent(right)) if low >= 0]
    if operation is np.bitwise_and and highs:
        return between(0, min(highs), reason_for(left, right))
    if len(highs) == 2:
        return between(0, (1 << max(highs).bit_length()) - 1, reason_for(left, right))
    return any_int(bits, reason_for(left, right))


def shift(op: Op, value: Int, amount: Int, bits: int) -> Value:
    by, most = extent(amount)
    if by == most and 0 <= by < min(bits, 60):
        if op is Op.SHLI:
            return wrap(scale(value, 1 << by), bits)
        if op is Op.SHRUI and by and bits < 64:
            value = unsigned(value, bits)
        low, high = extent(value)
        if op is Op.SHRSI or low >= 0 or not by:
            if isinstance(value, Range):
                return between(low >> by, high >> by, value.doubt)
            if value.has_headroom:
                return floor_divide(value, 1 << by, remainder=False)
    if isinstance(value, Range) or isinstance(amount, Range):
        return any_int(bits, reason_for(value, amount))
    array, counts = together(value.dense(), amount.dense())
    defined, counts = mask_of((counts >= 0) & (counts < bits)), counts & 63
    if op is Op.SHRUI:
        result = (unsigned_array(value, bits) >> counts.view(np.uint64)).view(np.int64)
    else:
        result = array << counts if op is Op.SHLI else array >> counts
    return partly_known(defined, tabulate(wrap_array(result, bits)), any_int(bits, _BAD_SHIFT))


def high_product(left: Int, right: Int, bits: int) -> Int:
    """The upper half of an unsigned product, as random number generators use it."""
    if isinstance(left, Range) or isinstance(right, Range):
        return any_int(bits, reason_for(left, right))
    a, b = together(unsigned_array(left, bits), unsigned_array(right, bits))
    if bits < 64:
        return tabulate(wrap_array((a * b >> np.uint64(bits)).view(np.int64), bits))
    return tabulate((a.astype(object) * b.astype(object) >> 64).astype(np.uint64).view(np.int64))


def _below(left: Sum, right: Sum, strictly: bool) -> Mask:
    if not strictly:
        return at_most(left, right)
    return at_most(left + 1, right) if left.has_headroom else ~at_most(right, left)


def _divide_ranges(left: Int, right: Int, bits: int, remainder: bool) -> Int:
    (low, high), (least, most) = extent(left), extent(right)
    doubt = reason_for(left, right)
    if least <= 0:
        return any_int(bits, doubt)
    if remainder:
        if low >= 0 and high < least:
            return left
        if low >= 0 and least == most and low // least == high // least:
            return add(left, Sum(-(low // least) * least))
        return between(max(min(low, 0), 1 - most), min(max(high, 0), most - 1), doubt)
    corners = [abs(a) // b * (1 if a >= 0 else -1) for a in (low, high) for b in (least, most)]
    return between(min(corners), max(corners), doubt)


def _common_factor(term: Sum) -> int:
    if term.slopes:
        return abs(next(iter(term.slopes.values())))
    array = term.tables[0].array
    # A few elements usually show that there is none.
    sample = gcd(term.low, term.high, *array.flat[:4].tolist())
    return sample if sample == 1 else int(np.gcd.reduce(array, axis=None))


def _exact_quotient(term: Sum, divisor: int) -> Sum:
    if term.tables:
        return tabulate(term.tables[0].array // divisor)
    return Sum(0, {axis: slope // divisor for axis, slope in term.slopes.items()})


def _dense(operation: Callable[[Array, Array], Array], left: Sum, right: Sum) -> Sum:
    return tabulate(operation(*together(left.dense(), right.dense())))
