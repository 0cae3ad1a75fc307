"""One run of an access over many programs, iterations and lanes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from maskwright.analysis.facts import BrokenPromise
from maskwright.analysis.recut import Recut
from maskwright.analysis.tables import Sizes
from maskwright.analysis.tiles import tile_sizes
from maskwright.analysis.values import Bool, Pointer, Value
from maskwright.ir.nodes import Access, Loop, Node

Box = tuple[range, range, range]  # program ids along x, y and z


class Iteration(NamedTuple):
    loop: Loop
    dim: int | None  # its dimension, where all iterations run at once
    number: int  # otherwise, how many came before


@dataclass(frozen=True, slots=True)
class Context:
    """Where in a launch evaluation stands."""

    box: Box
    program_dim: int  # that of x; y and z follow
    sizes: Sizes  # of the program and loop dimensions
    guard: Bool  # which of those points run
    iterations: tuple[Iteration, ...] = ()

    def program(self, point: Sizes) -> tuple[int, int, int]:
        x, y, z = (ids[point.get(self.program_dim + at, 0)] for at, ids in enumerate(self.box))
        return x, y, z

    def iteration_numbers(self, point: Sizes) -> tuple[tuple[str, int], ...]:
        return tuple(
            (each.loop.label, each.number if each.dim is None else point.get(each.dim, 0))
            for each in self.iterations
        )


@dataclass(frozen=True, slots=True)
class Event:
    access: Access
    context: Context
    shape: tuple[int, ...]  # of its tile
    guard: Bool  # the context's, and the access's own branch conditions
    mask: Bool
    pointer: Pointer
    # The masks and pointers of the lanes that are known best, then those of the rest, if any.
    parts: tuple[tuple[Bool, Pointer], ...]
    values: tuple[Value, ...]  # empty unless the run follows what this access reads or writes

    @property
    def width(self) -> int:
        return self.access.pointer.type.itemsize

    @property
    def sizes(self) -> Sizes:
        return self.context.sizes | tile_sizes(self.shape)

    def lane(self, point: Sizes) -> tuple[int, ...]:
        return tuple(point.get(dim, 0) for dim in reversed(range(len(self.shape))))


@dataclass
class Course:
    """How a plan is to be run, and what is noticed on the way."""

    deadline: float  # see `clock`
    observe: Callable[[Event], None] = lambda event: None  # hears of the watched accesses
    step_loops: bool = False  # one iteration at a time, to keep tables small
    wide: bool = False  # see `Machine.wide`
    recut: Recut | None = None  # the box is then of the new blocks
    divisors: dict[Node, int] = field(default_factory=dict)
    wraps: list[Node] = field(default_factory=list)
    broken: dict[str, BrokenPromise] = field(default_factory=dict)
    trips: dict[str, tuple[int, int]] = field(default_factory=dict)  # fewest and most, by loop
    out_of_time: bool = False
