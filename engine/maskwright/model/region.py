"""Sets of bytes in a buffer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
_MOST_INTERVALS = 1 << 22


class TooFragmented(Exception):
    """A region would have too many intervals."""


@dataclass(frozen=True, eq=False)
class Region:
    """Sorted intervals that do not touch. Each end is exclusive."""

    starts: Integers
    ends: Integers

    @staticmethod
    def of(starts: Any, ends: Any) -> Region:
        """The union of some intervals, none of which is empty."""
        starts, ends = (np.sort(np.asarray(each, np.int64), axis=None) for each in (starts, ends))
        gaps = starts[1:] > ends[:-1]
        return Region(starts[np.r_[True, gaps]], ends[np.r_[gaps, True]]) if len(starts) else EMPTY

    @staticmethod
    def span(start: int, end: int) -> Region:
        return Region(np.array([start]), np.array([end])) if start < end else EMPTY

    @staticmethod
    def union(regions: Iterable[Region]) -> Region:
        parts = [each for each in regions if each] or [EMPTY]
        starts, ends = [each.starts for each in parts], [each.ends for each in parts]
        return Region.of(np.concatenate(starts), np.concatenate(ends)) if parts[1:] else parts[0]

    @staticmethod
    def where(flags: NDArray[np.bool_], width: int) -> Region:
        """The flagged elements, each of `width` bytes."""
        edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)) * width
        return Region(edges[::2], edges[1::2])

    @property
    def size(self) -> int:
        return int((self.ends - self.starts).sum())

    def __bool__(self) -> bool:
        return bool(len(self.starts))

    def __or__(self, other: Region) -> Region:
        return Region.union((self, other))

    def __and__(self, other: Region) -> Region:
        starts = np.sort(np.r_[self.starts, other.starts])[1:]
        ends = np.sort(np.r_[self.ends, other.ends])[:-1]
        twice = starts < ends  # the next interval opens before one has closed
        return Region(starts[twice], ends[twice])

    def __sub__(self, other: Region) -> Region:
        far = np.iinfo(np.int64)
        return self & Region(np.r_[far.min, other.ends], np.r_[other.starts, far.max])

    def holds(self, positions: Integers) -> NDArray[np.bool_]:
        opened = np.searchsorted(self.starts, positions, "right")
        return opened > np.searchsorted(self.ends, positions, "right")

    def shifted(self, by: int) -> Region:
        return Region(self.starts + by, self.ends + by)

    def at_each(self, offsets: Integers) -> Region:
        """The union of its copies at some offsets. Raises TooFragmented."""
        if len(self.starts) * offsets.size > _MOST_INTERVALS:
            raise TooFragmented
        return Region.of(np.add.outer(offsets, self.starts), np.add.outer(offsets, self.ends))

    def repeated(self, stride: int, count: int) -> Region:
        """Raises TooFragmented."""
        reach = stride * (count - 1)
        if len(self.starts) == 1 and abs(stride) <= self.size:
            return Region(self.starts + min(reach, 0), self.ends + max(reach, 0))
        if count > _MOST_INTERVALS:
            raise TooFragmented
        return self.at_each(np.arange(count) * stride)


EMPTY = Region(np.zeros(0, np.int64), np.zeros(0, np.int64))
