"""The lanes of an access in one launch, and whether a narrower mask would lose their work."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from operator import and_

import numpy as np

from maskwright.analysis.concrete.bounds import by_view
from maskwright.analysis.concrete.counting import count_where
from maskwright.analysis.concrete.events import Event
from maskwright.analysis.concrete.footprint import conditions, footprint_of
from maskwright.analysis.concrete.masks import FALSE, TRUE, Mask, mask_of
from maskwright.analysis.concrete.sampling import observe
from maskwright.analysis.concrete.tables import LARGEST, Array, Sizes, Sum, TooBig, spread
from maskwright.analysis.concrete.values import Value, both, possible
from maskwright.ir.nodes import Access, Node, Step
from maskwright.ir.ops import Op
from maskwright.model.budget import Budget
from maskwright.model.launch import Launch

_SMALL = 1 << 12  # lanes that are quicker to list than to search


@dataclass(frozen=True, eq=False)
class Lanes:
    """One run of an access, over many programs and iterations, within one tensor."""

    event: Event
    view: int
    span: int  # the bytes from the view's first element to the end of its last
    offset: Sum
    active: Mask
    inside: Mask  # the active lanes that are in bounds
    values: dict[Node, Value]

    @property
    def when(self) -> tuple[int, ...]:
        """The iteration numbers, which tell apart the runs of a loop that is stepped."""
        return tuple(number for _, _, number in self.event.context.iterations)

    def count(self, mask: Mask) -> int:
        return count_where(mask, self.event.sizes).points

    def within(self, keep: Mask) -> "Lanes":
        return replace(self, active=self.active & keep, inside=self.inside & keep)

    def of_program(self, program: tuple[int, int, int]) -> "Lanes":
        """The run with the program fixed. Its counts are multiples of that program's."""
        point = {self.event.context.program_dim + axis: at for axis, at in enumerate(program)}
        return replace(
            self,
            offset=self.offset.at(point),
            active=self.active.at(point),
            inside=self.inside.at(point),
            values={n: v.at(point) if isinstance(v, Mask) else v for n, v in self.values.items()},
        )

    def faults(self, keep: Mask) -> int:
        """How many lanes are out of bounds in spite of a further mask."""
        return self.count(self.active & keep) - self.count(self.inside & keep)


Narrowed = Sequence[tuple[Lanes, Mask]]  # runs, each with the lanes that a new mask keeps


def lanes_of(
    launch: Launch, access: Access, budget: Budget, extra: Sequence[Node] = ()
) -> list[Lanes]:
    """Each run of an access. `extra` are new nodes to compute, operands first.

    Raises TooBig where the addresses cannot be had as tables.
    """
    # A store that the kernel does not list changes no memory, and has its operands evaluated.
    spy = Access(
        -1, "store", access.form, access.pointer, access.mask, access.guard, tuple(extra), "",
        access.loops,
    )  # fmt: skip
    spy.node = replace(access.node, op=Op.STORE, args=(*spy.inputs, *extra), attr=spy)
    events: list[Event] = []
    inserted: dict[Step, list[Node]] = {access.node: [*extra, spy.node]}
    observe(launch, [spy], events.append, budget.require(), with_values=True, inserted=inserted)
    return [lanes for event in events for lanes in _split(launch, event)]


def loses_work(runs: Narrowed) -> bool:
    """Whether some element that was touched in bounds may be touched no longer.

    A lane that runs over the end of a row lands on an element that has a lane of its own, so
    nothing is lost with it.
    """
    views = {lanes.view for lanes, _ in runs}
    try:
        return any(_loses_element([run for run in runs if run[0].view == view]) for view in views)
    except TooBig:
        return True


def _loses_element(runs: Narrowed) -> bool:
    ends = [address for run in runs for address in _ends_of_dropped(*run)]
    if not ends:
        return False
    for address in {min(ends), max(ends)}:
        kept = ((lanes.active & keep, lanes.offset, lanes.event.sizes) for lanes, keep in runs)
        if not any(_touches(*each, address) for each in kept):
            return True
    if sum(prod(_sizes(*run).values()) for run in runs) > LARGEST:
        return False
    before = np.concatenate([_addresses(lanes, TRUE) for lanes, _ in runs])
    return not np.isin(before, np.concatenate([_addresses(*run) for run in runs])).all()


def _split(launch: Launch, event: Event) -> Iterator[Lanes]:
    values = dict(zip(event.access.values, event.values, strict=True))
    # Any further part is of lanes whose address comes from a bad read.
    mask, pointer = event.parts[0]
    if not isinstance(pointer.offset, Sum) or not pointer.offset.has_headroom:
        raise TooBig
    for index, live in by_view(pointer, both(event.guard, mask)):
        if index >= 0 and (active := possible(live)) is not FALSE:
            view = launch.views[index]
            inside = reduce(and_, conditions(view, pointer.offset, event.width), active)
            span = footprint_of(view).span
            yield Lanes(event, index, span, pointer.offset, active, inside, values)


def _ends_of_dropped(lanes: Lanes, keep: Mask) -> Iterator[int]:
    """The lowest and highest address in bounds among the lanes that fail each part of a mask."""
    failures = [
        *(mask_of(~table) for table in keep.tables),
        *(~Mask((), (each,)) for each in keep.limits),
    ]
    for failure in failures:
        try:
            found = count_where(lanes.inside & failure, lanes.event.sizes, lanes.offset)
        except TooBig:  # the bounds tie all dimensions together
            found = count_where(lanes.active & failure, lanes.event.sizes, lanes.offset)
            if found.low < 0 <= found.high:
                raise
        if found.points:
            yield from (end for end in (found.low, found.high) if 0 <= end < lanes.span)


def _sizes(lanes: Lanes, keep: Mask) -> Sizes:
    return lanes.offset.sizes | lanes.inside.sizes | keep.sizes


def _addresses(lanes: Lanes, keep: Mask) -> Array:
    offsets, live = np.broadcast_arrays(lanes.offset.dense(), (lanes.inside & keep).dense())
    chosen: Array = offsets[live]
    return chosen


def _touches(live: Mask, offset: Sum, sizes: Sizes, address: int) -> bool:
    """Whether a live lane has an address, searched along the longest dimension first."""
    if live is FALSE or not offset.low <= address <= offset.high:
        return False
    if prod(offset.sizes.values()) <= _SMALL or len(offset.sizes) == 1 == len(offset.tables):
        return count_where(live & mask_of(offset.dense() == address), sizes).points > 0
    term = max(offset.terms(), key=lambda each: each.high - each.low)
    rest, dim = offset - term, max(term.sizes)
    if term.slopes:
        [slope] = term.slopes.values()
        first, last = sorted(((address - rest.high) // slope, (address - rest.low) // slope))
        indices: Sequence[int] = range(max(first, 0), min(last + 1, sizes[dim]))
    else:
        needed = address - spread(term.dense(), {}, dim + 1)
        near = np.nonzero((rest.low <= needed) & (needed <= rest.high))[-1 - dim]
        indices = np.unique(near).tolist()
    if len(indices) > _SMALL:
        raise TooBig
    others = {each: size for each, size in sizes.items() if each != dim}
    return any(
        _touches(live.at({dim: at}), offset.at({dim: at}), others, address) for at in indices
    )
