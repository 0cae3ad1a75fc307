"""One run of an access over many programs, iterations and lanes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from maskwright.analysis.concrete.retiling import Retiling
from maskwright.analysis.concrete.tables import Sizes, Sum
from maskwright.analysis.concrete.tiles import tile_sizes
from maskwright.analysis.concrete.values import Bool, Pointer, Value
from maskwright.ir.nodes import Access, Loop, Node
from maskwright.model.facts import BrokenAssumption

Box = tuple[range, range, range]  # program ids along x, y and z


class Iteration(NamedTuple):
    loop: Loop
    dim: int | None  # its dimension, where all iterations run at once
    number: int  # otherwise, how many came before


@dataclass(frozen=True, slots=True)
class Domain:
    """The programs and iterations that are being evaluated together."""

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
    context: Domain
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
class Evaluation:
    """The options for running a plan, and what the run finds out."""

    deadline: float  # see `clock`
    observe: Callable[[Event], None] = lambda event: None  # hears of the watched accesses
    step_loops: bool = False  # one iteration at a time, to keep tables small
    wide: bool = False  # see `Machine.wide`
    retiling: Retiling | None = None  # the box is then of the new blocks
    replaced: Mapping[Node, Sum] = field(default_factory=dict)  # in place of their own values
    divisors: dict[Node, int] = field(default_factory=dict)
    wraps: list[Node] = field(default_factory=list)
    broken: dict[str, BrokenAssumption] = field(default_factory=dict)
    unproven: set[Node] = field(default_factory=set)  # each `tl.assume` that may be false
    trips: dict[str, tuple[int, int]] = field(default_factory=dict)  # fewest and most, by loop
    out_of_time: bool = False
