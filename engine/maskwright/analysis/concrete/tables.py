"""Integers over all programs, iterations and lanes at once, held as sums of small terms.

Each program axis, loop and tile axis has a dimension of its own. Dimension `d` is NumPy axis
`-1 - d`, so a table over some of them broadcasts against any other.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Axis = tuple[int, int]  # dimension and size; the size is at least 2
Sizes = dict[int, int]

# The most elements in one table: 8 MB of int64, which bounds the memory of an analysis.
LARGEST = 1 << 20
# Below this, sums and differences of a few values cannot overflow int64.
HEADROOM = 1 << 60


class TooBig(Exception):
    """A table would pass `LARGEST`; fewer programs at a time would fit."""


class Table(NamedTuple):
    array: Array
    dims: int  # a bit for each dimension that it varies along
    low: int
    high: int


class Sum:
    """A constant, plus a slope along some axes, plus tables. Never changed once made."""

    __slots__ = ("constant", "high", "low", "slopes", "tables")

    def __init__(
        self, constant: int, slopes: dict[Axis, int] | None = None, tables: tuple[Table, ...] = ()
    ) -> None:
        self.constant = low = high = constant
        self.slopes = slopes or _NO_SLOPES
        self.tables = tables
        for (_, size), slope in self.slopes.items():
            if slope > 0:
                high += slope * (size - 1)
            else:
                low += slope * (size - 1)
        for table in tables:
            low += table.low
            high += table.high
        # Bounds on the value: exact unless two terms share a dimension.
        self.low, self.high = low, high

    @property
    def is_constant(self) -> bool:
        return self.low == self.high

    @property
    def has_headroom(self) -> bool:
        return -HEADROOM < self.low <= self.high < HEADROOM and abs(self.constant) < HEADROOM

    @property
    def sizes(self) -> Sizes:
        sizes = dict(self.slopes.keys())
        for table in self.tables:
            sizes.update(sizes_of(table.array.shape))
        return sizes

    def __add__(self, other: Sum | int) -> Sum:
        if isinstance(other, int):
            return Sum(self.constant + other, self.slopes, self.tables) if other else self
        slopes = self.slopes or other.slopes
        if self.slopes and other.slopes:
            slopes = dict(self.slopes)
            for axis, slope in other.slopes.items():
                if total := slopes.pop(axis, 0) + slope:
                    slopes[axis] = total
        constant, tables = self.constant + other.constant, self.tables or other.tables
        if self.tables and other.tables:
            tables = self.tables
            for table in other.tables:
                constant, tables = _absorb(constant, tables, table)
        return Sum(constant, slopes, tables)

    def __sub__(self, other: Sum | int) -> Sum:
        return self + other * -1

    def __mul__(self, factor: int) -> Sum:
        if factor in (0, 1):
            return self if factor else ZERO
        slopes = {axis: slope * factor for axis, slope in self.slopes.items()}
        tables = tuple(
            Table(t.array * as_int64(factor), t.dims, *sorted((t.low * factor, t.high * factor)))
            for t in self.tables
        )
        return Sum(self.constant * factor, slopes, tables)

    def terms(self) -> list[Sum]:
        """Its slopes and tables, each alone."""
        slopes = (Sum(0, {axis: slope}) for axis, slope in self.slopes.items())
        return [*slopes, *(Sum(0, None, (table,)) for table in self.tables)]

    def dense(self) -> Array:
        """The values as one table, modulo 2**64."""
        parts = [table.array for table in self.tables]
        parts += [ramp(axis) * as_int64(slope) for axis, slope in self.slopes.items()]
        if len(parts) > 1:
            require_room(self.sizes)
            parts.sort(key=np.size)
        total: Array = parts[0] if parts else np.zeros(1, np.int64)
        if self.constant:
            total = total + as_int64(self.constant)
        for part in parts[1:]:
            total = total + part
        return total

    def at(self, point: Sizes) -> Sum:
        """The sum with some dimensions fixed at the given indices."""
        fixed = sum(slope * point[dim] for (dim, _), slope in self.slopes.items() if dim in point)
        slopes = {axis: slope for axis, slope in self.slopes.items() if axis[0] not in point}
        parts = (tabulate(array_at(table.array, point)) for table in self.tables)
        return sum(parts, Sum(self.constant + fixed, slopes))


_NO_SLOPES: dict[Axis, int] = {}
ZERO = Sum(0)
ONE = Sum(1)


def index_along(dim: int, size: int, start: int = 0) -> Sum:
    return Sum(start, {(dim, size): 1} if size > 1 else None)


def tabulate(array: Array) -> Sum:
    array = array.astype(np.int64, copy=False)
    low, high = int(array.min()), int(array.max())
    if low == high:
        return Sum(low)
    return Sum(0, None, (Table(array, dims_of(array.shape), low, high),))


def as_int64(number: int) -> int:
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)


def ramp(axis: Axis) -> Array:
    dim, size = axis
    if size > LARGEST:
        raise TooBig
    return np.arange(size, dtype=np.int64).reshape((size,) + (1,) * dim)


@lru_cache(maxsize=4096)
def dims_of(shape: tuple[int, ...]) -> int:
    return sum(1 << dim for dim, size in enumerate(reversed(shape)) if size > 1)


@lru_cache(maxsize=4096)
def sizes_of(shape: tuple[int, ...]) -> tuple[Axis, ...]:
    return tuple((dim, size) for dim, size in enumerate(reversed(shape)) if size > 1)


def joint_sizes(arrays: Iterable[Array]) -> Sizes:
    return {dim: size for array in arrays for dim, size in sizes_of(array.shape)}


def require_room(sizes: Sizes) -> None:
    if prod(sizes.values()) > LARGEST:
        raise TooBig


def together(*arrays: Array) -> tuple[Array, ...]:
    """The arrays, once it is known that an elementwise result of them fits."""
    if prod(array.size for array in arrays) > LARGEST:
        require_room(joint_sizes(arrays))
    return arrays


def spread(array: Array, sizes: Sizes, rank: int = 0) -> Array:
    """A view that is broadcast along some dimensions, and has at least `rank` of them."""
    sizes = dict(sizes_of(array.shape)) | sizes
    require_room(sizes)
    rank = max(rank, array.ndim, max(sizes, default=0) + 1)
    shape = tuple(sizes.get(dim, 1) for dim in reversed(range(rank)))
    return array if shape == array.shape else np.broadcast_to(array, shape)


def array_at(array: Array, point: Sizes) -> Array:
    index = [slice(None)] * array.ndim
    for dim, _ in sizes_of(array.shape):
        if dim in point:
            index[-1 - dim] = slice(point[dim], point[dim] + 1)
    return array[tuple(index)]


def _absorb(constant: int, tables: tuple[Table, ...], new: Table) -> tuple[int, tuple[Table, ...]]:
    """Add a table, merged into one that covers its dimensions or that it covers."""
    for position, old in enumerate(tables):
        if old.dims | new.dims in (old.dims, new.dims):
            rest = tables[:position] + tables[position + 1 :]
            array, low, high = old.array + new.array, old.low + new.low, old.high + new.high
            if -HEADROOM < low <= high < HEADROOM:  # otherwise the array may have wrapped
                low, high = int(array.min()), int(array.max())
            if low == high:
                return constant + low, rest
            return _absorb(constant, rest, Table(array, old.dims | new.dims, low, high))
    return constant, (*tables, new)
