"""Merges the points of a group of dimensions that no limit can tell apart.

A convolution's mask ties `h` (a table over programs and rows) to `r` (one over iterations and
columns). There are billions of pairs of points, but few pairs of values.
"""

from typing import NamedTuple

import numpy as np

from maskwright.analysis.concrete.masks import Mask
from maskwright.analysis.concrete.tables import Array, Sizes, Sum, joint_sizes, spread, tabulate


class Condensed(NamedTuple):
    """One dimension in place of a group: for each of its points, what that stands for."""

    points: Array
    low: Array
    high: Array


def condense(mask: Mask, sizes: Sizes, objective: Sum) -> tuple[list[Condensed], list[Sum], Sizes]:
    """The groups, and the limits that tie them. Leaves out the objective's constant."""
    groups = []
    new_sizes: Sizes = {}
    limits = [Sum(limit.constant) for limit in mask.limits]
    for group in _groups(mask, sizes, objective):

        def flat(array: Array, group: Sizes = group) -> Array:
            return spread(array, group).ravel()

        alive = flat(np.ones(1, bool)).copy()
        for table in mask.tables:
            if joint_sizes([table]).keys() <= group.keys():
                alive &= flat(table)
        parts = [flat(_part(limit, group).dense())[alive] for limit in mask.limits]
        values = flat(_part(objective, group).dense())[alive]
        kinds = np.zeros(len(values), np.int64)
        for part in parts:
            distinct, kind = np.unique(part, return_inverse=True)
            kinds = np.unique(kinds * len(distinct) + kind, return_inverse=True)[1]
        if not len(values):
            nothing = np.zeros(1, np.int64)
            return [Condensed(nothing, nothing, nothing)], [], {}
        order = np.argsort(kinds, kind="stable")
        starts = np.flatnonzero(np.diff(kinds[order], prepend=-1))
        dim = min(group)
        shape = (len(starts),) + (1,) * dim
        low, high = (pick.reduceat(values[order], starts) for pick in (np.minimum, np.maximum))
        groups.append(Condensed(*(a.reshape(shape) for a in (np.bincount(kinds), low, high))))
        limits = [
            limit + tabulate(part[order[starts]].reshape(shape))
            for limit, part in zip(limits, parts, strict=True)
        ]
        new_sizes |= {dim: len(starts)} if len(starts) > 1 else {}
    return groups, limits, new_sizes


def _groups(mask: Mask, sizes: Sizes, objective: Sum) -> list[Sizes]:
    """The dimensions, grouped where a table joins them."""
    arrays = [*mask.tables, *(t.array for total in (*mask.limits, objective) for t in total.tables)]
    groups = [{dim: size} for dim, size in sizes.items()]
    for array in arrays:
        dims = joint_sizes([array]).keys()
        joined = {d: n for group in groups if group.keys() & dims for d, n in group.items()}
        groups = [group for group in groups if not group.keys() & dims] + [joined]
    return groups


def _part(total: Sum, group: Sizes) -> Sum:
    return sum((term for term in total.terms() if term.sizes.keys() <= group.keys()), Sum(0))
