"""Decides whether the lanes of an event stay in bounds, and counts them."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from maskwright.analysis.concrete import integers
from maskwright.analysis.concrete.counting import count_where, end_point
from maskwright.analysis.concrete.events import Event
from maskwright.analysis.concrete.footprint import conditions, footprint_of
from maskwright.analysis.concrete.masks import FALSE, TRUE, Mask, at_least_zero
from maskwright.analysis.concrete.outcome import Outcome
from maskwright.analysis.concrete.tables import HEADROOM, Sizes, Sum, TooBig, spread, tabulate
from maskwright.analysis.concrete.tiles import tile_sizes
from maskwright.analysis.concrete.values import (
    NO_TENSOR,
    TOO_BIG,
    Bool,
    Int,
    Maybe,
    Pointer,
    both,
    doubt_of,
    extent,
    lower,
    possible,
    sure,
    upper,
)
from maskwright.ir.dataflow import varying_dims
from maskwright.model.facts import Fault
from maskwright.model.launch import View

_PICTURE = (8, 32)  # rows and columns


class BoundsChecker:
    def __init__(self, views: Sequence[View]) -> None:
        self._views = views
        self._edges: dict[tuple[Mask, tuple[int, ...]], tuple[str, ...]] = {}

    def __call__(self, event: Event, total: Outcome) -> None:
        """Add an event to a total."""
        outcome = Outcome(estimated=doubt_of(event.guard))
        try:
            outcome.lanes = count_where(possible(event.guard), event.context.sizes).points
        except TooBig:
            outcome.lanes, outcome.estimated = prod(event.context.sizes.values()), TOO_BIG
        outcome.lanes *= prod(event.shape)
        for mask, pointer in event.parts if outcome.lanes else ():
            try:
                outcome.absorb(self._check(event, both(event.guard, mask), pointer))
            except TooBig:
                outcome.undecided = outcome.estimated = TOO_BIG
                outcome.active_lanes = outcome.lanes
        if not total.edge and 0 < outcome.active_lanes < outcome.lanes:
            outcome.edge = self._edge(event)
        total.absorb(outcome)

    def _check(self, event: Event, live: Bool, pointer: Pointer) -> Outcome:
        outcome, sizes = Outcome(), event.sizes
        first, last = extent(pointer.view)
        if first != last or first < 0 or isinstance(live, Maybe):
            outcome.active_lanes = count_where(possible(live), sizes).points
            if (
                isinstance(live, Maybe)
                and count_where(live.sure, sizes).points < outcome.active_lanes
            ):
                outcome.estimated = live.doubt
        for index, lanes in by_view(pointer, live):
            if index >= 0:
                points = self._check_view(event, lanes, index, pointer.offset, outcome)
                outcome.active_lanes = outcome.active_lanes or points
            elif count_where(possible(lanes), sizes).points:
                outcome.undecided = doubt_of(pointer.view) or NO_TENSOR
        return outcome

    def _check_view(
        self, event: Event, live: Bool, index: int, offset: Int, outcome: Outcome
    ) -> int:
        view, sizes, width = self._views[index], event.sizes, event.width
        low = _clamped(lower(offset))
        high = low if isinstance(offset, Sum) else _clamped(upper(offset))
        points, least, most = count_where(possible(live), sizes, low)
        if not points:
            return 0
        if high is not low:
            most = count_where(possible(live), sizes, high).high
        footprint = footprint_of(view)
        within_span = least >= 0 and most + width <= footprint.span
        if within_span or isinstance(offset, Sum):
            outcome.touch(index, least, most)
        if within_span and (footprint.is_dense or most + width <= footprint.run):
            return points
        if isinstance(offset, Sum):
            inside = conditions(view, low, width)
        else:  # only a lane whose whole range is out is a fault
            inside = [at_least_zero(high), at_least_zero(low * -1 + (footprint.span - width))]
        faults = self._count_outside(sure(live), sizes, inside)
        if faults:
            outcome.add_fault(self._witness(event, sure(live), index, (low, high), inside, faults))
        if not isinstance(offset, Sum):
            outcome.undecided = offset.doubt if faults < points else None
        elif isinstance(live, Maybe) and self._count_outside(live.possible, sizes, inside) > faults:
            outcome.undecided = live.doubt
        return points

    def _count_outside(self, live: Mask, sizes: Sizes, inside: list[Mask]) -> int:
        return sum(count_where(case, sizes).points for case in _failures(live, inside))

    def _witness(
        self,
        event: Event,
        live: Mask,
        index: int,
        offset: tuple[Sum, Sum],
        inside: list[Mask],
        lanes: int,
    ) -> Fault:
        view, sizes, (low, high) = self._views[index], event.sizes, offset
        room = view.buffer.nbytes - view.start - event.width
        in_storage = [at_least_zero(high + view.start), at_least_zero(low * -1 + room)]
        leaving = _first_failure(live, in_storage, sizes)
        point = leaving if leaving is not None else _first_failure(live, inside, sizes)
        assert point is not None
        tile = tile_sizes(event.shape)
        where = {dim: at for dim, at in point.items() if dim not in tile}
        live_here, inside_here = live.at(where), [each.at(where) for each in inside]
        masked = varying_dims(event.access.mask) if event.access.mask else frozenset()
        rank, reach = len(event.shape), low.at(point).low
        return Fault(
            view=index,
            lanes=lanes,
            lanes_exact=True,
            leaves_storage=leaving is not None,
            program=event.context.program(point),
            iterations=event.context.iteration_numbers(point),
            lane=event.lane(point),
            offset=reach if reach > 0 else min(high.at(point).low, 0),
            unmasked_axes=tuple(
                rank - 1 - dim
                for dim in reversed(range(rank))
                if dim in low.sizes.keys() - masked and not _divides_an_axis(view, low, dim, point)
            ),
            whole_tile=self._count_outside(live_here, tile, inside_here)
            == count_where(live_here, tile).points,
        )

    def _edge(self, event: Event) -> tuple[str, ...]:
        mask = possible(event.mask)
        is_own_tile = event.shape == event.access.pointer.type.shape
        if not (event.shape and is_own_tile) or isinstance(event.mask, Maybe):
            return ()
        if (mask, event.shape) not in self._edges:
            try:
                self._edges[mask, event.shape] = _edge_picture(event, mask)
            except TooBig:
                return ()
        return self._edges[mask, event.shape]


def by_view(pointer: Pointer, live: Bool) -> Iterator[tuple[int, Bool]]:
    """The lanes that go to each view; a negative index stands for no known view."""
    first, last = extent(pointer.view)
    if first == last:
        yield first, live
        return
    exact = isinstance(pointer.view, Sum)
    indices = np.unique(lower(pointer.view).dense()).tolist() if exact else range(first, last + 1)
    for index in indices:
        yield index, both(live, integers.compare("eq", pointer.view, Sum(index)))


def _divides_an_axis(view: View, offset: Sum, dim: int, point: Sizes) -> bool:
    """Whether whole tiles along a dimension make up an axis of the view, which needs no mask."""
    step = offset.at(point | {dim: 1}).low - offset.at(point | {dim: 0}).low
    axes = zip(view.shape, view.strides, strict=True)
    return any(
        stride * view.itemsize == step and size % offset.sizes[dim] == 0 for size, stride in axes
    )


def _clamped(offset: Sum) -> Sum:
    """The offset within ±HEADROOM / 2: still outside every tensor, and safe to add up."""
    if offset.has_headroom:
        return offset
    if offset.is_constant:
        return Sum(max(-HEADROOM // 2, min(offset.low, HEADROOM // 2)))
    return tabulate(np.clip(offset.dense(), -HEADROOM // 2, HEADROOM // 2))


def _failures(live: Mask, inside: list[Mask]) -> Iterator[Mask]:
    """The live lanes that break a condition, each under the first that it breaks."""
    for condition in inside:
        if (case := live & ~condition) is not FALSE:
            yield case
        live &= condition


def _first_failure(live: Mask, inside: list[Mask], sizes: Sizes) -> Sizes | None:
    points = (end_point(case, sizes) for case in _failures(live, inside))
    found = [point for point in points if point is not None]
    return min(found, key=lambda point: sorted(point.items(), reverse=True), default=None)


def _edge_picture(event: Event, mask: Mask) -> tuple[str, ...]:
    live = possible(event.guard) & mask
    for last in (True, False):
        point = end_point(live, event.sizes, last, over=event.context.sizes)
        if point is not None and (tile := mask.at(point)) is not TRUE:
            lanes = spread(tile.dense(), tile_sizes(event.shape))
            columns = next(size for size in (*reversed(event.shape), 2) if size > 1)
            lanes = lanes.reshape(-1, min(columns, lanes.size))
            if not lanes.all():
                rows, columns = map(min, lanes.shape, _PICTURE)
                cells = lanes.reshape(rows, len(lanes) // rows, columns, -1)
                kinds = cells.any((1, 3)).astype(int) + cells.all((1, 3))
                return tuple("".join(".+#"[kind] for kind in row) for row in kinds.tolist())
    return ()
