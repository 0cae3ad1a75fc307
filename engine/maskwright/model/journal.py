"""What a run of the user's code did to its allocations, in order. Each has a serial number."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from maskwright.model.host_events import OperatorCall, Wait
from maskwright.model.launch import KernelId, Place
from maskwright.model.layout import Layout
from maskwright.model.mismatch import Mismatch
from maskwright.model.region import EMPTY, Region

_MOST_EVENTS = 4000


@dataclass(frozen=True)
class Part(Layout):
    """A tensor, as the elements of an allocation."""

    serial: int
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int  # in bytes

    @property
    def region(self) -> Region:
        """Raises TooFragmented."""
        found = Region.span(self.start, self.start + self.itemsize) if self.numel else EMPTY
        for stride, size in self.axes:
            found = found.repeated(stride * self.itemsize, size)
        return found


class Allocated(NamedTuple):
    """By `torch.empty` or its kin."""

    part: Part
    place: Place


class Launched(NamedTuple):
    """Any one of some configs ran. Each has the allocations of its views."""

    configs: tuple[tuple[int, tuple[int, ...]], ...]  # by its index in `Attempt.checked`


class Operated(NamedTuple):
    """A torch operation."""

    reads: tuple[Part, ...]
    writes: tuple[Part, ...]
    place: Place | None
    # From some bytes of each allocation that it reads, those of each write that they reach.
    spread: Callable[[Mapping[int, Region]], Sequence[Region]]


class Lost(NamedTuple):
    """Something that is not followed may have written in an allocation."""

    serial: int
    region: Region | None = None  # None for anywhere


class Used(NamedTuple):
    """Tensors leave a wrapper, or are compared with a reference."""

    parts: tuple[Part, ...]
    since: int  # older allocations are the caller's, and not the wrapper's results
    is_compared: bool = False


class Compared(NamedTuple):
    """Comparisons with a reference were made to pass. They can really run, in so many seconds."""

    mismatches: Callable[[float], Sequence[Mismatch] | None]  # None if that cannot be told
    kernels: frozenset[KernelId] = frozenset()  # behind one side alone


Entry = Allocated | Launched | Operated | Lost | Used | Compared


@dataclass(eq=False)
class Journal:
    entries: list[Entry] = field(default_factory=list)
    is_closed: bool = False  # more happened than it holds
    is_made_up: bool = False  # it is that of one call into a wrapper, and of no script
    waits: list[Wait] = field(default_factory=list)
    exactly_compared: set[KernelId] = field(default_factory=set)  # as `Compared.kernels`, at once
    operators: list[OperatorCall] = field(default_factory=list)

    def add(self, entry: Entry) -> None:
        self.is_closed |= len(self.entries) >= _MOST_EVENTS
        if not self.is_closed:
            self.entries.append(entry)

    @property
    def comparisons(self) -> list[Compared]:
        return [entry for entry in self.entries if isinstance(entry, Compared)]
