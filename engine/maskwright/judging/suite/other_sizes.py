"""Other sizes for a test: smaller ones that can be computed, and ragged ones.

A change maps old numbers to new ones, so that numbers which were equal stay so.
"""

import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence, Set
from types import CodeType
from typing import Any, NamedTuple

from maskwright.model.layout import Layout

Change = Mapping[int, int]

LONGEST = 256  # a longer size is shortened to little over half of this, which is several tiles
_LARGEST_COUNT = 64  # of heads or batch items
_ALIGNMENT, _LEAST_GROUP = 64, 8
_SHORTER, _NARROWER = 5, 8  # packed types and descriptors need widths that are multiples of 8


class Axes(NamedTuple):
    """The numbers that are sizes of a call's tensors."""

    outer: frozenset[int] = frozenset()
    last: frozenset[int] = frozenset()

    @classmethod
    def of(cls, tensors: Sequence[Layout], numbers: Set[int]) -> "Axes":
        """Only the tensors of the highest rank have widths: a gate's last axis counts heads."""
        rank = max((len(each.shape) for each in tensors), default=0)
        last = {each.shape[-1] for each in tensors if len(each.shape) == rank > 1}
        outer = {n for each in tensors for n in each.shape} - last
        flattened = (
            p for p in itertools.combinations(numbers, 2) if math.prod(p) in outer - numbers
        )
        return cls(frozenset(outer.union(*flattened) - last), frozenset(last))


def integers(value: Any) -> Iterator[int]:
    """The positive ones in a parameter, or among the constants of a function's code."""
    if type(value) is int and value > 0:
        yield value
    elif isinstance(value, CodeType):
        yield from integers(value.co_consts)
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from integers(item)


def changed(value: Any, change: Change) -> Any:
    if type(value) is int:
        return change.get(value, value)
    if isinstance(value, CodeType):
        return value.replace(co_consts=changed(value.co_consts, change))
    if type(value) is dict:
        return {key: changed(item, change) for key, item in value.items()}
    if not (isinstance(value, tuple | list) and change.keys() & {*integers(value)}):
        return value
    items = [changed(item, change) for item in value]
    return getattr(value, "_make", type(value))(items)


def shortened(numbers: Set[int], axes: Axes) -> Change:
    """Long sizes get short, and the counts among `axes` small.

    A number keeps its alignment and its divisors among the others, stays above those that it
    exceeded, and stays the sum or the product of two.
    """
    counts = {n for n in numbers & axes.outer if n <= _LARGEST_COUNT}
    counts -= {max(numbers & axes.outer, default=0)}
    new: dict[int, int] = {}
    for number in sorted(numbers):
        if number <= LONGEST and number not in counts:
            new[number] = number
            continue
        # How a count compares with a width is chance.
        below = {old: n for old, n in new.items() if number not in counts or old not in axes.last}
        step = math.lcm(*(n for old, n in below.items() if number % old == 0))
        least = max([1 if number in counts else LONGEST // 2, *below.values()]) + 1
        options = range(least + -least % step, number, step)
        fitting = (n for n in options if number in counts or _kind(n) == _kind(number))
        new[number] = _derived(number, below) or next(fitting, number)
    return {old: n for old, n in new.items() if old != n}


def ragged(numbers: Set[int], axes: Axes) -> Iterator[Change]:
    """The longest outer size and then the largest width, each ending inside a tile."""
    same = {n: n for n in numbers}
    options = numbers - axes.outer - axes.last
    for sizes, less in ((axes.outer, _SHORTER), (axes.last, _NARROWER)):
        size = max(numbers & sizes, default=0)
        is_grouped = any(n >= _LEAST_GROUP and size % n == 0 for n in options)
        is_passed = any(size - less <= n < size for n in numbers)
        others = {n: n for n in numbers - {size}}
        is_tied = any(_derived(n, same) and not _derived(n, others) for n in others)
        if size >= 32 and size % 16 == 0 and not (is_grouped or is_passed or is_tied):
            yield {size: size - less}


def _kind(number: int) -> tuple[int, bool]:
    return math.gcd(number, _ALIGNMENT), number.bit_count() == 1


def _derived(number: int, new: Change) -> int | None:
    """The new value of a number that is the sum or the product of two others."""
    pairs = itertools.combinations((old for old in new if 1 < old != number), 2)
    for (one, other), combine in itertools.product(pairs, (operator.add, operator.mul)):
        if combine(one, other) == number:
            return int(combine(new[one], new[other]))
    return None
