"""Compares what two programs store.

Data that a check did not keep is made up, each element from its position alone. So two programs
that compute the same thing from the same elements still agree.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from maskwright.analysis.concrete import floats
from maskwright.analysis.concrete.memory import words_of
from maskwright.analysis.concrete.sampling import Lanes, Program, one_program, sample
from maskwright.analysis.concrete.tables import Array
from maskwright.ir.nodes import Access, reachable
from maskwright.ir.ops import Op
from maskwright.model.launch import Argument, Buffer, Contents, Descriptor, Launch, Scalar, View

_LANES = 1 << 18
_ROUNDING = 1e-5  # sums in another order are still the same value


class Difference(NamedTuple):
    position: int  # bytes from the start of the buffer
    accesses: tuple[int, int]  # the last store of each program to it


class _Stored(NamedTuple):
    positions: Array
    values: Array
    accesses: Array


def first_difference(
    launch: Launch,
    stores: Sequence[Access],
    view: int,
    programs: tuple[Program, Program],
    budget_s: float,
) -> Difference | None:
    """An element of a view's buffer in which two programs leave values that are known to differ."""
    filled = _with_data(launch, stores, programs, budget_s)
    buffer, left = launch.views[view].buffer, []
    for program in programs:
        found = sample(filled, stores, one_program(program), _LANES, budget_s, with_values=True)
        left.append(_last_stores([r for r in found.runs if launch.views[r.view].buffer is buffer]))
    first, second = left
    common, here, there = np.intersect1d(first.positions, second.positions, True, True)
    ours, theirs = first.values[here], second.values[there]
    rounds = any(not store.pointer.type.element.startswith("i") for store in stores)
    with np.errstate(invalid="ignore"):
        slack = np.minimum(np.abs(ours), np.abs(theirs)) * _ROUNDING if rounds else 0
        differing = np.flatnonzero(np.abs(ours - theirs) > slack)
    if not len(differing):
        return None
    at = differing[0]
    accesses = int(first.accesses[here[at]]), int(second.accesses[there[at]])
    return Difference(int(common[at]), accesses)


def _last_stores(runs: Sequence[Lanes]) -> _Stored:
    """The last value stored at each position; NaN, which differs from none, if unknown."""
    positions, values, accesses = ([np.zeros(0, np.int64)] for _ in _Stored._fields)
    for run in runs:
        count = int(run.active.sum())
        positions.append(run.positions[run.active])
        values.append(np.full(count, np.nan) if run.values is None else run.values[run.active])
        accesses.append(np.full(count, run.access.index))
    backwards = [np.concatenate(column)[::-1] for column in (positions, values, accesses)]
    _, last = np.unique(backwards[0], return_index=True)
    return _Stored(backwards[0][last], backwards[1][last].astype(float), backwards[2][last])


def _with_data(
    launch: Launch, stores: Sequence[Access], programs: Sequence[Program], budget_s: float
) -> Launch:
    """The launch with made-up values in those elements that the programs compute from."""
    feeding = reachable(value for store in stores for value in store.values)
    loads = [node.attr for node in feeding if node.op is Op.LOAD]
    made: dict[Buffer, Buffer] = {}
    for program in programs:
        for run in sample(launch, loads, one_program(program), _LANES, budget_s).runs:
            buffer = launch.views[run.view].buffer
            if not isinstance(buffer.contents(), Contents):
                _fill(made.get(buffer) or made.setdefault(buffer, _blank(buffer)), run)

    def moved(view: View) -> View:
        return replace(view, buffer=made.get(view.buffer, view.buffer))

    def changed(argument: Argument) -> Argument:
        if isinstance(argument, Descriptor):
            return replace(argument, base=moved(argument.base))
        return argument if isinstance(argument, Scalar) else moved(argument)

    arguments = tuple(map(changed, launch.arguments))
    return replace(launch, arguments=arguments, exposed=tuple(map(moved, launch.exposed)))


def _blank(buffer: Buffer) -> Buffer:
    contents = Contents(np.zeros(buffer.nbytes, np.uint8))  # untouched pages cost nothing
    return Buffer(buffer.address, buffer.nbytes, lambda: contents)


def _fill(buffer: Buffer, run: Lanes) -> None:
    contents, type_ = buffer.contents(), run.access.node.type
    assert isinstance(contents, Contents)
    words = words_of(contents.data, type_.itemsize)
    at = run.positions[run.active] // type_.itemsize
    at = at[(at >= 0) & (at < len(words))]
    noise = np.sin(at * 12.9898 + run.view) * 43758.5453 % 1
    if type_.is_int:
        words[at] = noise * 4
    elif floats.is_supported(type_.element):
        words[at] = floats.to_bits(floats.rounded(noise * 2 - 0.5, type_.element), type_.element)
