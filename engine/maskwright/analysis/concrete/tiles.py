"""Operations that move or combine the lanes of a tile.

A tile's last axis is dimension 0, the one before it dimension 1, and so on.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from maskwright.analysis.concrete.masks import FALSE, TRUE, Mask, at_least_zero, mask_of
from maskwright.analysis.concrete.tables import (
    Array,
    Sizes,
    Sum,
    Table,
    dims_of,
    index_along,
    joint_sizes,
    sizes_of,
    spread,
    tabulate,
)
from maskwright.analysis.concrete.values import (
    Floats,
    Maybe,
    PartlyKnown,
    Pointer,
    Range,
    Value,
    select,
)

V = TypeVar("V", bound=Value)
Move = Callable[[Array], Array]
Combine = Callable[[Sequence[Value], Sequence[Value]], list[Value]]


def tile_sizes(shape: tuple[int, ...]) -> Sizes:
    return dict(sizes_of(shape))


def spread_floats(value: Floats, sizes: Sizes) -> Floats:
    array, *ends = (spread(each, sizes, rank=2) for each in (value.array, *(value.ends or ())))
    return Floats(array, (ends[0], ends[1]) if ends else None)


def permute(value: V, axes: tuple[int, ...], rank: int, kernel_rank: int) -> V:
    """Put the tile's axis `i` at `axes[i]` of a tile of `rank` axes."""
    moves = {len(axes) - 1 - old: rank - 1 - new for old, new in enumerate(axes)}
    if all(old == new for old, new in moves.items()):
        return value
    spare = iter([dim for dim in range(kernel_rank) if dim not in moves.values()])
    targets = [moves[dim] if dim in moves else next(spare) for dim in range(kernel_rank)]
    order = [-1 - targets.index(dim) for dim in reversed(range(kernel_rank))]

    def on_array(array: Array) -> Array:
        if not dims_of(array.shape) & (1 << kernel_rank) - 1:
            return array
        array = array.reshape((1,) * (kernel_rank - array.ndim) + array.shape)
        return array.transpose(*range(array.ndim - kernel_rank), *order)

    def on_sum(total: Sum) -> Sum:
        slopes = {(moves.get(dim, dim), size): s for (dim, size), s in total.slopes.items()}
        moved = ((on_array(table.array), table) for table in total.tables)
        tables = tuple(Table(a, dims_of(a.shape), table.low, table.high) for a, table in moved)
        return Sum(total.constant, slopes, tables)

    return _each_part(value, on_sum, on_array)


def rearrange(value: V, sizes: Sizes, move: Move) -> V:
    """Move lanes along some dimensions. Terms that do not vary along them stay as they are."""

    def on_array(array: Array) -> Array:
        varies = any(dim in sizes for dim, _ in sizes_of(array.shape))
        return move(spread(array, sizes)) if varies else array

    def on_sum(total: Sum) -> Sum:
        terms = (
            tabulate(on_array(term.dense())) if sizes.keys() & term.sizes.keys() else term
            for term in total.terms()
        )
        return sum(terms, Sum(total.constant))

    return _each_part(value, on_sum, on_array)


def reshape(value: V, old: tuple[int, ...], new: tuple[int, ...], kernel_rank: int) -> V:
    if old == new:
        return value

    def move(array: Array) -> Array:
        return array.reshape(array.shape[:-kernel_rank] + (1,) * (kernel_rank - len(new)) + new)

    return rearrange(value, tile_sizes(old), move)


def take(value: V, dim: int, size: int, indices: Array) -> V:
    """The lanes at the given indices along one dimension."""
    return rearrange(value, {dim: size}, lambda array: array.take(indices, axis=-1 - dim))


def drop_axis(value: V, axis: int, rank: int, kernel_rank: int) -> V:
    """Close the gap of an axis along which the value no longer varies."""
    axes = tuple(0 if old == axis else old + (old < axis) for old in range(rank))
    return permute(value, axes, rank, kernel_rank)


def gather(value: V, indices: Array, dim: int, size: int) -> V:
    def move(array: Array) -> Array:
        others = {d: n for d, n in joint_sizes((array, indices)).items() if d != dim}
        rank = max(array.ndim, indices.ndim)
        return np.take_along_axis(
            spread(array, others, rank), spread(indices, others, rank), -1 - dim
        )

    return rearrange(value, {dim: size}, move)


def total_along(value: Sum, dim: int, size: int) -> Sum:
    def total(term: Sum) -> Sum:
        if dim not in term.sizes:
            return term * size
        return tabulate(term.dense().sum(axis=-1 - dim, keepdims=True))

    return sum(map(total, value.terms()), Sum(value.constant * size))


def reduce(values: Sequence[Value], dim: int, size: int, combine: Combine) -> Sequence[Value]:
    """Combine neighbours until one lane is left; a tile's sizes are powers of two."""
    while size > 1:
        left, right = (
            [take(v, dim, size, np.arange(at, size, 2)) for v in values] for at in (0, 1)
        )
        values, size = combine(left, right), size // 2
    return values


def scan(
    values: Sequence[Value], dim: int, size: int, reverse: bool, combine: Combine
) -> Sequence[Value]:
    """Combine each lane with the one 1, 2, 4... lanes earlier."""
    lanes = index_along(dim, size)
    for distance in (1 << step for step in range(size.bit_length() - 1)):
        sources = np.clip(np.arange(size) + (distance if reverse else -distance), 0, size - 1)
        combined = combine([take(value, dim, size, sources) for value in values], values)
        has_earlier = at_least_zero((lanes * -1 + (size - 1) if reverse else lanes) - distance)
        values = [select(has_earlier, *pair) for pair in zip(combined, values, strict=True)]
    return values


def _each_part(value: V, on_sum: Callable[[Sum], Sum], on_array: Move) -> V:
    def visit(part: Value) -> Value:
        if isinstance(part, Sum):
            return part if part.is_constant else on_sum(part)
        if isinstance(part, Mask) and part is not TRUE and part is not FALSE:
            moved = TRUE
            for table in part.tables:
                moved &= mask_of(on_array(table))
            for limit in part.limits:
                moved &= at_least_zero(on_sum(limit))
            return moved
        if isinstance(part, Floats):
            ends = part.ends and (on_array(part.ends[0]), on_array(part.ends[1]))
            return Floats(on_array(part.array), ends)
        if isinstance(part, Pointer | Range | Maybe | PartlyKnown):
            fields: list[Any] = [visit(getattr(part, name)) for name in part.__match_args__]
            return type(part)(*fields)
        return part

    return cast(V, visit(value))
