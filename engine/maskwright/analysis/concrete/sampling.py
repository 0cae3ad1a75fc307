"""The lanes of a launch's accesses: shown to a listener, or written out as plain arrays."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from maskwright.analysis.concrete import clock
from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.bounds import by_view
from maskwright.analysis.concrete.events import Box, Evaluation, Event
from maskwright.analysis.concrete.interpreter import Interpreter
from maskwright.analysis.concrete.masks import FALSE, Mask
from maskwright.analysis.concrete.memory import Memory
from maskwright.analysis.concrete.plan import Plan
from maskwright.analysis.concrete.tables import Array, Sum, as_int64, sizes_of
from maskwright.analysis.concrete.tiles import tile_sizes
from maskwright.analysis.concrete.values import TOO_BIG, Floats, Value, both, doubt_of, sure
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access, Node, Step
from maskwright.model.launch import Launch

Program = tuple[int, int, int]
Programs = tuple[Array, ...]  # the chosen ids along x, y and z
_Picks = dict[int, Array]  # the chosen indices along each dimension

_FEWEST = 3  # programs along an axis: two neighbours, and the last
_MOST_LANES = 1 << 21  # of one run of an access


@dataclass(frozen=True)
class Lanes:
    """A row for each program and iteration that runs an access, and a column for each lane."""

    access: Access
    view: int
    programs: Array  # for each row, in the order of launch
    positions: Array  # bytes from the start of the view's buffer
    active: Array  # only lanes that are certainly active, and whose address is known
    values: Array | None  # what a store writes, if that was asked for and is known


@dataclass(frozen=True)
class Sample:
    runs: list[Lanes]
    partial: set[Access]  # those of which some programs, iterations or lanes are missing


def some_programs(grid: Program, most: int) -> Programs:
    """All of a grid if that fits; else programs from the start, middle and end of each axis."""
    counts = list(grid)
    while prod(counts) > most and max(counts) > _FEWEST:
        counts[counts.index(max(counts))] = max(_FEWEST, max(counts) // 2)
    return tuple(map(_some_indices, grid, counts))


def one_program(program: Program) -> Programs:
    return tuple(np.array([at]) for at in program)


def program_at(number: int, grid: Program) -> Program:
    return number % grid[0], number // grid[0] % grid[1], number // (grid[0] * grid[1])


def sample(
    launch: Launch,
    accesses: Sequence[Access],
    programs: Programs,
    most: int,
    budget_s: float,
    with_values: bool = False,
) -> Sample:
    """The lanes of some programs. Loops are cut short past about `most` lanes an access."""
    x, y, z = (range(int(ids[0]), int(ids[-1]) + 1) for ids in programs)
    collector = _Collector(launch, programs, most)
    observe(launch, accesses, collector, budget_s, (x, y, z), with_values)
    if collector.too_big and max(map(len, (x, y, z))) > _FEWEST:
        corner: Box = (x[:_FEWEST], y[:_FEWEST], z[:_FEWEST])
        collector = _Collector(launch, tuple(map(np.array, corner)), most)
        observe(launch, accesses, collector, budget_s, corner, with_values)
    return collector.sample


class _Collector:
    def __init__(self, launch: Launch, programs: Programs, most: int) -> None:
        self.sample = Sample([], set())
        self.too_big = False
        self._launch, self._programs, self._most = launch, programs, most
        self._taken: dict[Access, int] = {}

    def __call__(self, event: Event) -> None:
        access, context = event.access, event.context
        doubt = doubt_of(event.guard, event.mask, event.pointer)
        self.too_big |= doubt is TOO_BIG
        picks = self._picks(event)
        lanes, taken = prod(map(len, picks.values())), self._taken.get(access, 0)
        skipped = taken >= self._most or lanes > _MOST_LANES
        whole = prod(self._launch.grid) * prod(event.sizes.values()) // prod(map(len, context.box))
        if doubt or skipped or lanes < whole:
            self.sample.partial.add(access)
        if not skipped:
            self._taken[access] = taken + lanes
            self.sample.runs.extend(self._written_out(event, picks))

    def _picks(self, event: Event) -> _Picks:
        context = event.context
        picks = {dim: np.arange(size) for dim, size in tile_sizes(event.shape).items()}
        for axis, (ids, span) in enumerate(zip(self._programs, context.box, strict=True)):
            picks[context.program_dim + axis] = ids - span.start
        for dim, size in sorted(context.sizes.items()):
            if dim not in picks:
                room = self._most // prod(map(len, picks.values()))
                picks[dim] = np.arange(min(size, max(room, 2)))
        return picks

    def _written_out(self, event: Event, picks: _Picks) -> Iterator[Lanes]:
        mask, pointer = event.parts[0]
        if not isinstance(pointer.offset, Sum) or not isinstance(pointer.view, Sum):
            return
        first, (width, height, _) = event.context.program_dim, self._launch.grid
        x, y, z = (_along(first + axis, ids) for axis, ids in enumerate(self._programs))
        shape = tuple(len(picks.get(dim, (0,))) for dim in reversed(range(first + 3)))
        tile = prod(event.shape)

        def rows(array: Array) -> Array:
            return np.broadcast_to(array, shape).reshape(-1, tile)

        for index, lanes in by_view(pointer, both(event.guard, mask)):
            if index >= 0 and sure(lanes) is not FALSE:
                positions = _numbers(pointer.offset + self._launch.views[index].start, picks)
                values = _values(event.values[:1], picks)
                yield Lanes(
                    event.access,
                    index,
                    np.broadcast_to(x + width * (y + height * z), shape).flat[::tile],
                    rows(positions),
                    rows(_flags(sure(lanes), picks)),
                    None if values is None else rows(values),
                )


def _some_indices(size: int, count: int) -> Array:
    if count >= size:
        return np.arange(size)
    middle, end = count // 4, max(count // 4, 1)
    parts = (range(count - middle - end), range(size // 2, size // 2 + middle))
    return np.unique([*parts[0], *parts[1], *range(size - end, size)])


def _along(dim: int, indices: Array) -> Array:
    return indices.reshape((-1,) + (1,) * dim)


def _picked(array: Array, picks: _Picks) -> Array:
    for dim, size in sizes_of(array.shape):
        if len(picks[dim]) < size:
            array = array.take(picks[dim], -1 - dim)
    return array


def _numbers(value: Sum, picks: _Picks) -> Array:
    parts = [_picked(table.array, picks) for table in value.tables]
    parts += [_along(dim, picks[dim]) * as_int64(by) for (dim, _), by in value.slopes.items()]
    return sum(sorted(parts, key=np.size), np.array([as_int64(value.constant)]))


def _flags(mask: Mask, picks: _Picks) -> Array:
    total: Array = np.ones(1, bool)
    for table in mask.tables:
        total = total & _picked(table, picks)
    for limit in mask.limits:
        total = total & (_numbers(limit, picks) >= 0)
    return total


def _values(values: Iterable[Value], picks: _Picks) -> Array | None:
    for value in values:
        if isinstance(value, Floats):
            return _picked(value.array, picks)
        if isinstance(value, Sum | Mask):
            return _numbers(value, picks) if isinstance(value, Sum) else _flags(value, picks)
    return None


def observe(
    launch: Launch,
    accesses: Iterable[Access],
    listener: Callable[[Event], None],
    budget_s: float,
    box: Box | None = None,
    with_values: bool = False,
    inserted: Mapping[Step, Sequence[Node]] | None = None,
    replaced: Mapping[Node, Sum] | None = None,
) -> None:
    """Show a listener each run of some accesses of `kernel_of(launch.ir)`, over a box of programs.

    Values are those of memory before the launch. A table that does not fit shows as the doubt
    `TOO_BIG`, which a smaller box removes. For `inserted`, see `Plan`.
    Raises ValueError for unreadable IR.
    """
    kernel, watched = kernel_of(launch.ir), list(accesses)
    if 0 in launch.grid:
        return
    plan = Plan(kernel, watched, watched if with_values else (), inserted=inserted)
    memory = Memory(Addresses(kernel, launch), launch.grid)
    evaluation = Evaluation(clock.now() + budget_s, listener, replaced=replaced or {})
    x, y, z = box or map(range, launch.grid)
    with np.errstate(all="ignore"):
        Interpreter(kernel, launch, plan, memory, evaluation, (x, y, z)).run()
