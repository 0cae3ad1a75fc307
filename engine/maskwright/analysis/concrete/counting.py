"""Counts the points where a mask holds, and finds a sum's extremes there, one axis at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from maskwright.analysis.concrete.condense import condense
from maskwright.analysis.concrete.masks import FALSE, Mask
from maskwright.analysis.concrete.tables import (
    LARGEST,
    ZERO,
    Array,
    Axis,
    Sizes,
    Sum,
    TooBig,
    dims_of,
    ramp,
)

_FAR = 1 << 62


class Count(NamedTuple):
    points: int
    low: int  # both mean nothing where there are no points
    high: int


@dataclass(slots=True)
class _Factor:
    """For each point of its dimensions: how many points it stands for, and what it adds."""

    dims: int
    weight: Any = None  # None stands for all ones
    low: Any = 0
    high: Any = 0


class _Limit(NamedTuple):
    value: Sum
    dims: int
    table_dims: int


def count_where(mask: Mask, sizes: Sizes, objective: Sum = ZERO) -> Count:
    """Counts over all of `sizes`. The objective must have headroom. Raises TooBig."""
    if mask is FALSE:
        return Count(0, 0, 0)
    factors = [_Factor(dims_of(table.shape), table) for table in mask.tables]
    factors += [_Factor(t.dims, None, t.array, t.array) for t in objective.tables]
    slopes = {dim: slope for (dim, _), slope in objective.slopes.items()}
    try:
        return _eliminate(factors, mask.limits, sizes, slopes, objective.constant)
    except TooBig:
        groups, limits, sizes = condense(mask, sizes, objective)
    if any(limit.high < 0 for limit in limits):
        return Count(0, 0, 0)
    factors = [_Factor(dims_of(group.points.shape), *group) for group in groups]
    open_ = [limit for limit in limits if limit.low < 0]
    return _eliminate(factors, open_, sizes, {}, objective.constant)


def _eliminate(
    factors: list[_Factor], sums: Sequence[Sum], sizes: Sizes, slopes: dict[int, int], constant: int
) -> Count:
    limits = [_limit(value) for value in sums]
    points, low, high = 1, constant, constant
    tied = _joint_dims(factors, limits)
    for dim, size in sizes.items():
        if not tied >> dim & 1:
            reach = slopes.get(dim, 0) * (size - 1)
            points, low, high = points * size, low + min(reach, 0), high + max(reach, 0)
    while tied:
        _, dim, by_interval = min(_cost(dim, factors, limits, sizes) for dim in _dims(tied))
        bit = 1 << dim
        near = [limit for limit in limits if limit.dims & bit]
        limits = [limit for limit in limits if not limit.dims & bit]
        if by_interval:
            factors.append(_eliminate_interval(dim, sizes, near, slopes.get(dim, 0)))
            tied &= ~bit
            continue
        joined = [factor for factor in factors if factor.dims & bit]
        factors = [factor for factor in factors if not factor.dims & bit]
        # Every dimension that nothing else needs goes in the same step.
        needed = _joint_dims(factors, limits)
        factor, gone = _eliminate_table(needed, sizes, joined, near, slopes)
        factors.append(factor)
        tied &= ~gone
    for factor in factors:
        points *= 1 if factor.weight is None else _number(factor.weight)
        low, high = low + _number(factor.low), high + _number(factor.high)
    return Count(points, low, high)


def end_point(
    mask: Mask, sizes: Sizes, last: bool = False, over: Sizes | None = None
) -> Sizes | None:
    """The first or last point where a mask holds, on the dimensions of `over`; high ones lead."""
    order, step = {}, 1
    for axis in sorted((sizes if over is None else over).items()):
        order[axis], step = step, step * axis[1]
    found = count_where(mask, sizes, Sum(0, order))
    rank = found.high if last else found.low
    return (
        {dim: rank // step % size for (dim, size), step in order.items()} if found.points else None
    )


def _limit(value: Sum) -> _Limit:
    table_dims = 0
    for table in value.tables:
        table_dims |= table.dims
    return _Limit(value, table_dims | sum(1 << dim for dim, _ in value.slopes), table_dims)


def _joint_dims(factors: list[_Factor], limits: list[_Limit]) -> int:
    dims = 0
    for factor in factors:
        dims |= factor.dims
    for limit in limits:
        dims |= limit.dims
    return dims


def _dims(bits: int) -> list[int]:
    return [dim for dim in range(bits.bit_length()) if bits >> dim & 1]


def _volume(bits: int, sizes: Sizes) -> int:
    return prod(size for dim, size in sizes.items() if bits >> dim & 1)


def _number(value: Any) -> int:
    return value if isinstance(value, int) else int(value.item())


def _cost(
    dim: int, factors: list[_Factor], limits: list[_Limit], sizes: Sizes
) -> tuple[int, int, bool]:
    bit, dims, by_interval = 1 << dim, 0, True
    for factor in factors:
        if factor.dims & bit:
            dims, by_interval = dims | factor.dims, False
    for limit in limits:
        if limit.dims & bit:
            dims, by_interval = dims | limit.dims, by_interval and not limit.table_dims & bit
    return _volume(dims & ~bit if by_interval else dims, sizes), dim, by_interval


def _eliminate_interval(dim: int, sizes: Sizes, limits: list[_Limit], slope: int) -> _Factor:
    """Sum out a dimension along which all limits are linear. That needs no table."""
    dims = 0
    for limit in limits:
        dims |= limit.dims & ~(1 << dim)
    if _volume(dims, sizes) > LARGEST:
        raise TooBig
    first, last = stretch_along((dim, sizes[dim]), [limit.value for limit in limits])
    weight = (np.maximum if dims else max)(last - first + 1, 0)
    if not slope:
        return _Factor(dims, weight)
    low, high = (first, last) if slope > 0 else (last, first)
    return _Factor(dims, weight, low * slope, high * slope)


def stretch_along(axis: Axis, limits: Sequence[Sum]) -> tuple[Any, Any]:
    """The first and last index at which some limits hold, each linear along the axis."""
    is_alone = all(len(limit.slopes) == 1 and not limit.tables for limit in limits)
    most, least = (max, min) if is_alone else (np.maximum, np.minimum)
    first: Any = 0
    last: Any = axis[1] - 1
    for limit in limits:
        slopes = dict(limit.slopes)
        step = slopes.pop(axis)
        rest = Sum(limit.constant, slopes, limit.tables)
        room: Any = rest.low if rest.is_constant else rest.dense()
        if step > 0:
            first = most(first, -(room // step))
        else:
            last = least(last, room // -step)
    return first, last


def _eliminate_table(
    needed: int, sizes: Sizes, factors: list[_Factor], limits: list[_Limit], slopes: dict[int, int]
) -> tuple[_Factor, int]:
    dims = _joint_dims(factors, limits)
    if _volume(dims, sizes) > LARGEST:
        raise TooBig
    gone = dims & ~needed
    weights = [factor.weight for factor in factors if factor.weight is not None]
    weights += [limit.value.dense() >= 0 for limit in limits]
    ramps = [ramp((dim, sizes[dim])) * slopes[dim] for dim in _dims(gone) if dim in slopes]
    weight = _fold(np.multiply, weights)
    low = _fold(np.add, [*ramps, *(f.low for f in factors if not _is_zero(f.low))])
    high = low
    if any(factor.low is not factor.high for factor in factors):
        high = _fold(np.add, [*ramps, *(f.high for f in factors if not _is_zero(f.high))])
    counted = 0 if weight is None else dims_of(weight.shape)
    result = _Factor(dims & ~gone, _volume(gone & ~counted, sizes))
    alive = None
    if weight is not None:
        result.weight *= weight.sum(_axes(gone & counted), keepdims=True)
        alive = weight if weight.dtype == bool else weight > 0
    result.low = _extreme(np.minimum, low, alive, gone, _FAR)
    result.high = _extreme(np.maximum, high, alive, gone, -_FAR)
    return result, gone


def _extreme(pick: np.ufunc, values: Array | None, alive: Array | None, gone: int, far: int) -> Any:
    if values is None:
        return 0
    dims = dims_of(values.shape)
    if alive is not None:
        anywhere = alive.any(_axes(gone & ~dims & dims_of(alive.shape)), keepdims=True)
        values = np.where(anywhere, values, far)
    return pick.reduce(values, _axes(gone & dims), keepdims=True)


def _fold(combine: np.ufunc, parts: list[Any]) -> Array | None:
    total = None
    for part in sorted(map(np.atleast_1d, parts), key=np.size):
        total = part if total is None else combine(total, part)
    return total


def _is_zero(value: Any) -> bool:
    return isinstance(value, int) and not value


def _axes(bits: int) -> tuple[int, ...]:
    return tuple(-1 - dim for dim in _dims(bits))
