"""Which thread holds which element of a tile."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from maskwright.analysis.concrete.tables import Array

_Point = tuple[int, ...]
_ALIAS = re.compile(r"^(#(?!loc\d* )\w+) = (#.*)$", re.MULTILINE)
_SLICE = re.compile(r"#ttg\.slice<\{dim = (\d+), parent = (.*)\}>")
_LIST = re.compile(r"(\w+) = (\[[\d, \[\]]*\])")


class LinearLayout(NamedTuple):
    """What each bit of a register's, lane's and warp's number adds, by XOR, to the coordinates."""

    shape: tuple[int, ...]
    registers: tuple[_Point, ...]
    lanes: tuple[_Point, ...]
    warps: tuple[_Point, ...]

    @property
    def run(self) -> tuple[int, int]:
        """The axis along which a thread's first registers are neighbours, and how many are."""
        first = next((point for point in (*self.registers, *self.lanes) if any(point)), (1,))
        axis, length = first.index(max(first)), 1
        for point in self.registers:
            if point != _step(len(point), axis, length):
                break
            length *= 2
        return axis, length

    def elements(self, repeats: bool) -> Array:
        """Flat indices into the tile, by warp, register and lane.

        With `repeats`, threads that hold copies of another thread's elements are there too.
        """
        warps, registers, lanes = (
            _combinations(step for step in self._flat(points) if step or repeats)
            for points in (self.warps, self.registers, self.lanes)
        )
        return warps[:, None, None] ^ registers[:, None] ^ lanes

    def leaves_warp_for(self, other: "LinearLayout") -> bool:
        """Whether some warp lacks elements that it holds in the other layout."""
        held = set(_combinations(set(self._flat((*self.registers, *self.lanes)))).tolist())
        moved = (
            a ^ b for a, b in zip(self._flat(self.warps), self._flat(other.warps), strict=True)
        )
        return not held.issuperset((*self._flat((*other.registers, *other.lanes)), *moved))

    def _flat(self, points: Iterable[_Point]) -> list[int]:
        return [int(np.ravel_multi_index(point, self.shape)) for point in points]


def aliases_in(ttgir: str) -> dict[str, str]:
    return dict(_ALIAS.findall(ttgir))


def read_layout(
    text: str, shape: tuple[int, ...], aliases: Mapping[str, str]
) -> LinearLayout | None:
    """The layout of a TTGIR encoding; None for matrix units and for clusters."""
    text = aliases.get(text, text)
    if sliced := _SLICE.fullmatch(text):
        axis = int(sliced[1])
        parent = read_layout(sliced[2], (*shape[:axis], 1, *shape[axis:]), aliases)
        if parent is None:
            return None
        return _fitted(shape, *([p[:axis] + p[axis + 1 :] for p in part] for part in parent[1:]))
    lists = {name: json.loads(value) for name, value in _LIST.findall(text)}
    if lists.get("block") or lists.get("CGALayout") or max(lists.get("CTAsPerCGA", [1])) > 1:
        return None
    if text.startswith("#ttg.linear"):
        return _fitted(shape, *(list(map(tuple, lists[n])) for n in ("register", "lane", "warp")))
    return _blocked(shape, lists) if text.startswith("#ttg.blocked") else None


def _blocked(shape: tuple[int, ...], lists: Mapping[str, list[int]]) -> LinearLayout:
    covered = [1] * len(shape)

    def steps(counts: list[int]) -> list[_Point]:
        points = []
        for axis in lists["order"]:
            for _ in range(counts[axis].bit_length() - 1):
                points.append(_step(len(shape), axis, covered[axis]))
                covered[axis] *= 2
        return points

    registers, lanes, warps = (
        steps(lists[name]) for name in ("sizePerThread", "threadsPerWarp", "warpsPerCTA")
    )
    registers += steps([size // done for size, done in zip(shape, covered, strict=True)])
    return _fitted(shape, registers, lanes, warps)


def _fitted(shape: tuple[int, ...], *parts: list[_Point]) -> LinearLayout:
    """A layout cut to a shape. Steps past it make copies, though not within a thread."""
    registers, lanes, warps = (
        tuple(tuple(at % size for at, size in zip(p, shape, strict=True)) for p in points)
        for points in parts
    )
    return LinearLayout(shape, tuple(filter(any, registers)), lanes, warps)


def _step(rank: int, axis: int, length: int) -> _Point:
    return tuple(length if each == axis else 0 for each in range(rank))


def _combinations(steps: Iterable[int]) -> Array:
    found = np.zeros(1, np.int64)
    for step in steps:
        found = np.concatenate([found, found ^ step])
    return found
