"""Booleans over all programs, iterations and lanes at once, held as conjunctions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from maskwright.analysis.concrete.tables import (
    Array,
    Sizes,
    Sum,
    array_at,
    dims_of,
    joint_sizes,
    require_room,
    together,
)


@dataclass(slots=True, eq=False)
class Mask:
    """True where every table is true and every limit is at least zero. Never changed."""

    tables: tuple[Array, ...] = ()
    limits: tuple[Sum, ...] = ()

    @property
    def sizes(self) -> Sizes:
        sizes = joint_sizes(self.tables)
        for limit in self.limits:
            sizes.update(limit.sizes)
        return sizes

    def __and__(self, other: Mask) -> Mask:
        if self is TRUE or other is FALSE or self is other:
            return other
        if other is TRUE or self is FALSE:
            return self
        tables = list(self.tables)
        for new in other.tables:
            dims = dims_of(new.shape)
            for position, old in enumerate(tables):
                if dims_of(old.shape) | dims in (dims, dims_of(old.shape)):
                    tables[position] = old & new
                    if not tables[position].any():
                        return FALSE
                    break
            else:
                tables.append(new)
        limits = self.limits + tuple(each for each in other.limits if each not in self.limits)
        return Mask(tuple(tables), limits)

    def __or__(self, other: Mask) -> Mask:
        if self is FALSE or other is TRUE or self is other:
            return other
        if other is FALSE or self is TRUE:
            return self
        return mask_of(np.logical_or(*together(self.dense(), other.dense())))

    def __invert__(self) -> Mask:
        if self is TRUE or self is FALSE:
            return FALSE if self is TRUE else TRUE
        if len(self.limits) == 1 and not self.tables:
            return at_least_zero(self.limits[0] * -1 - 1)
        return mask_of(~self.dense())

    def dense(self) -> Array:
        require_room(self.sizes)
        parts = [*self.tables, *(limit.dense() >= 0 for limit in self.limits)]
        total = parts[0] if parts else np.ones(1, bool)
        for part in parts[1:]:
            total = total & part
        return total

    def at(self, point: Sizes) -> Mask:
        """The mask with some dimensions fixed at the given indices."""
        fixed = TRUE
        for table in self.tables:
            fixed &= mask_of(array_at(table, point))
        for limit in self.limits:
            fixed &= at_least_zero(limit.at(point))
        return fixed


TRUE = Mask()
FALSE = Mask((np.zeros(1, bool),))


def mask_of(array: Array) -> Mask:
    trues = np.count_nonzero(array)
    return FALSE if not trues else TRUE if trues == array.size else Mask((array,))


def at_least_zero(value: Sum) -> Mask:
    if value.low >= 0 or value.high < 0:
        return TRUE if value.low >= 0 else FALSE
    if len(value.tables) == 1 and not value.slopes:
        return mask_of(value.tables[0].array >= -value.constant)
    return Mask((), (value,))


def at_most(left: Sum, right: Sum) -> Mask:
    if left.high <= right.low or left.low > right.high:
        return TRUE if left.high <= right.low else FALSE
    if left.has_headroom and right.has_headroom:
        return at_least_zero(right - left)
    return mask_of(np.less_equal(*together(left.dense(), right.dense())))
