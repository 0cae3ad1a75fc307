"""What a launch exercises of its kernel, and a few launches or calls that exercise it all."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from typing import TypeVar

from maskwright.ir.locations import place_of
from maskwright.model.results import AnalysedLaunch

T = TypeVar("T")


def reached_by(launches: Iterable[AnalysedLaunch]) -> set[Hashable]:
    """The lines of the accesses that have an active lane."""
    return {
        place_of(checked.launch, access.label)
        for checked in launches
        for access in checked.facts.accesses
        if access.verdict != "unreached"
    }


def masked_in(launches: Iterable[AnalysedLaunch]) -> set[Hashable]:
    """The accesses that have both active and masked lanes."""
    return {
        ("masked", place_of(checked.launch, access.label))
        for checked in launches
        for access in checked.facts.accesses
        if 0 < access.active_lanes < access.lanes
    }


def repeated_in(launches: Iterable[AnalysedLaunch]) -> set[Hashable]:
    """The loops that make several trips, and the factors of grids that are over 1."""
    found: set[Hashable] = set()
    for checked in launches:
        launch, origins = checked.launch, checked.launch.origins
        found |= {("loop", place_of(launch, e.label)) for e in checked.facts.loops if e.most > 1}
        found |= {(launch.kernel, axis) for axis, count in enumerate(launch.grid) if count > 1}
        if origins:
            several = (each for each in origins.counts if each.value(origins.values) > 1)
            found |= {(launch.kernel, each.symbols) for each in several}
    return found


def exercised_by(*launches: AnalysedLaunch) -> set[Hashable]:
    return reached_by(launches) | masked_in(launches) | repeated_in(launches)


def covering(items: Iterable[T], features: Callable[[T], Set[Hashable]]) -> Iterator[T]:
    """Each next item adds the most features, the earliest of equals, until none adds any."""
    left, seen = [(item, features(item)) for item in items], set[Hashable]()
    while left := [(item, each - seen) for item, each in left if not each <= seen]:
        item, new = max(left, key=lambda each: len(each[1]))
        seen |= new
        yield item
