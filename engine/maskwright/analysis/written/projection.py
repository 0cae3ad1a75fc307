"""The bytes that an access touches, from its factored address and mask."""

from dataclasses import dataclass, field
from math import gcd

import numpy as np

from maskwright.analysis.concrete.counting import stretch_along
from maskwright.analysis.concrete.masks import FALSE, Mask
from maskwright.analysis.concrete.tables import (
    ZERO,
    Array,
    Sum,
    joint_sizes,
    require_room,
    together,
)
from maskwright.model.region import EMPTY, Region


@dataclass
class _Group:
    """Dimensions that a mask or a table ties together, and what they add to the address."""

    dims: set[int]
    offset: Sum = ZERO
    tables: list[Array] = field(default_factory=list)
    limits: list[Sum] = field(default_factory=list)

    @property
    def step(self) -> int:
        tables = (int(np.gcd.reduce(each.array - each.low, None)) for each in self.offset.tables)
        return gcd(*self.offset.slopes.values(), *tables)


def region_where(mask: Mask, offset: Sum, width: int) -> Region:
    """`width` bytes at each offset where the mask holds. Raises TooBig and TooFragmented."""
    if mask is FALSE:
        return EMPTY
    found = Region.span(offset.constant, offset.constant + width)
    for group in sorted(_groups(mask, offset), key=lambda each: each.step):
        found = _widened(found, group) if found else found
    return found


def _groups(mask: Mask, offset: Sum) -> list[_Group]:
    parts = [_Group(set(term.sizes), term) for term in offset.terms()]
    parts += [_Group(set(joint_sizes([table])), tables=[table]) for table in mask.tables]
    parts += [_Group(set(limit.sizes), limits=[limit]) for limit in mask.limits]
    groups: list[_Group] = []
    for part in parts:
        for other in [each for each in groups if each.dims & part.dims]:
            part.dims |= other.dims
            part.offset += other.offset
            part.tables += other.tables
            part.limits += other.limits
        groups = [*(each for each in groups if not each.dims & part.dims), part]
    return groups


def _widened(region: Region, group: _Group) -> Region:
    """The region at each offset of a group."""
    offset = group.offset
    if not (group.tables or group.limits or offset.tables):
        [((_, size), slope)] = offset.slopes.items()
        return region.repeated(slope, size)
    sums = (offset, *group.limits)
    tabled = joint_sizes([*group.tables, *(t.array for each in sums for t in each.tables)])
    # Along such an axis the copies join up, so its active stretch is one interval.
    joining = [
        axis
        for axis, slope in offset.slopes.items()
        if axis[0] not in tabled and len(region.starts) == 1 and 0 < slope <= region.size
    ]
    if not joining:
        offsets, active = np.broadcast_arrays(
            *together(offset.dense(), Mask(tuple(group.tables), tuple(group.limits)).dense())
        )
        return region.at_each(np.unique(offsets[active]))
    axis = max(joining, key=lambda each: each[1])
    along = [limit for limit in group.limits if axis in limit.slopes]
    others = Mask(tuple(group.tables), tuple(each for each in group.limits if each not in along))
    base, slope = offset.at({axis[0]: 0}), offset.slopes[axis]
    sizes = others.sizes | Mask((), (base, *along)).sizes
    require_room(sizes | {axis[0]: 1})
    first, last = stretch_along(axis, along)
    starts, ends, active = np.broadcast_arrays(
        base.dense() + (first * slope + region.starts[0]),
        base.dense() + (last * slope + region.ends[0]),
        others.dense() & (first <= last),
    )
    return Region.of(starts[active], ends[active])
