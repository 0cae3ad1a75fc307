"""The bytes that some accesses of a launch touch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.bounds import by_view
from maskwright.analysis.concrete.counting import count_where
from maskwright.analysis.concrete.events import Box, Event
from maskwright.analysis.concrete.sampling import Program, observe
from maskwright.analysis.concrete.tables import Sum, TooBig
from maskwright.analysis.concrete.values import TOO_BIG, Bool, Maybe, both, doubt_of, possible, sure
from maskwright.analysis.written.projection import region_where
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access
from maskwright.model.budget import Budget
from maskwright.model.journal import Part
from maskwright.model.launch import Launch, View
from maskwright.model.region import EMPTY, Region, TooFragmented
from maskwright.model.results import AnalysedLaunch

_MOST_BOXES = 64


class Reach(NamedTuple):
    """Bytes of a view's buffer."""

    sure: Region
    possible: Region | None  # None where they cannot be told


Reaches = dict[tuple[int, int], Reach]  # by the indices of the access and the view
Reacher = Callable[[AnalysedLaunch, Sequence[Access]], Reaches]


def reaches(
    launch: Launch, accesses: Iterable[Access], budget: Budget, box: Box | None = None
) -> Reaches:
    """Over a box of programs, or else the grid. Raises OutOfTime."""
    x, y, z = box or map(range, launch.grid)
    pending, done, watched = [(x, y, z)], list[_Listener](), list(accesses)
    while pending:
        listener = _Listener(launch)
        observe(launch, watched, listener, budget.require(), box := pending.pop())
        budget.require()  # or a loop was cut short
        has_room = len(pending) + len(done) < _MOST_BOXES and max(map(len, box)) > 1
        if listener.too_big and has_room:
            pending += _halves(box)
        else:
            done.append(listener)
    found = {}
    for key in {key for listener in done for key in listener.found}:
        parts = [part for listener in done for part in listener.found.get(key, ())]
        certain = most = Region.union(part.sure for part in parts)
        if any(part.possible is not part.sure for part in parts):
            most = Region.union(part.possible or EMPTY for part in parts)
        found[key] = Reach(certain, None if any(p.possible is None for p in parts) else most)
    return found


def _halves(box: Box) -> Iterator[Box]:
    longest = max(range(3), key=lambda axis: len(box[axis]))
    middle = len(box[longest]) // 2
    for half in (slice(middle), slice(middle, None)):
        x, y, z = (ids[half] if axis == longest else ids for axis, ids in enumerate(box))
        yield x, y, z


class _Listener:
    def __init__(self, launch: Launch) -> None:
        self.found: dict[tuple[int, int], list[Reach]] = {}
        self.too_big = False
        self._launch = launch

    def __call__(self, event: Event) -> None:
        try:
            self.too_big |= doubt_of(event.guard, event.mask, event.pointer) is TOO_BIG
            for mask, pointer in event.parts:
                lanes = both(event.guard, mask)
                if isinstance(pointer.view, Sum) and isinstance(pointer.offset, Sum):
                    for index, active in by_view(pointer, lanes):
                        self._add(event, index, active, pointer.offset)
                elif count_where(possible(lanes), event.sizes).points:
                    self._give_up(event.access)
        except TooBig:
            self.too_big = True
            self._give_up(event.access)
        except TooFragmented:
            self._give_up(event.access)

    def _add(self, event: Event, index: int, active: Bool, offset: Sum) -> None:
        if index < 0 or not offset.has_headroom:
            return self._give_up(event.access)
        position = offset + self._launch.views[index].start
        certain = most = region_where(sure(active), position, event.width)
        if isinstance(active, Maybe):
            most = region_where(active.possible, position, event.width)
        self.found.setdefault((event.access.index, index), []).append(Reach(certain, most))

    def _give_up(self, access: Access) -> None:
        for index in Addresses(kernel_of(self._launch.ir), self._launch).targets(access):
            self.found.setdefault((access.index, index), []).append(Reach(EMPTY, None))


def part_of(view: View, serial: int = 0) -> Part:
    return Part(serial, view.itemsize, view.shape, view.strides, view.start)


def by_allocation(
    checked: AnalysedLaunch, serials: Sequence[int], found: Reaches
) -> dict[int, Region]:
    """All that may be touched."""
    regions: dict[int, Region] = {}
    for (_, at), reach in found.items():
        whole = Region.span(0, checked.launch.views[at].buffer.nbytes)
        region = whole if reach.possible is None else reach.possible
        regions[serials[at]] = regions.get(serials[at], EMPTY) | region
    return regions


def program_touching(
    launch: Launch, access: Access, view: int, region: Region, last: bool, budget: Budget
) -> Program:
    """The first or last program in which an access touches a region, as some program does."""
    x, y, z = map(range, launch.grid)
    box = x, y, z
    while max(map(len, box)) > 1:
        half, other = list(_halves(box))[:: -1 if last else 1]
        reach = reaches(launch, [access], budget, half).get((access.index, view))
        box = half if reach and reach.sure & region else other
    return box[0].start, box[1].start, box[2].start
