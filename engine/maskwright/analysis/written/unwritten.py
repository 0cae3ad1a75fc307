"""Follows the bytes that nothing wrote through a journal, to where they matter."""

import itertools
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_
from typing import NamedTuple

from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.written.garbage import GarbageRun
from maskwright.analysis.written.touched import (
    Reacher,
    Reaches,
    by_allocation,
    part_of,
    program_touching,
)
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access, reachable
from maskwright.ir.ops import Op
from maskwright.model.budget import Budget
from maskwright.model.journal import Allocated, Launched, Lost, Operated, Part, Used
from maskwright.model.launch import Contents, Place, View
from maskwright.model.region import EMPTY, Region
from maskwright.model.results import AnalysedLaunch, Run, SiteAccess

_CONFIGS = 3  # of one launch
_LOADS = 3  # of one launch, whose values are followed
_RUN_S = 0.5


class Reader(NamedTuple):
    """What first took some unwritten bytes, as elements of a tensor."""

    by: SiteAccess | Place | None
    part: Part
    taken: Region
    is_update: bool = False  # it adds to them
    view: View | None = None  # where an access does


class Origin(NamedTuple):
    allocated: Allocated
    reader: Reader | None = None


class Leak(NamedTuple):
    """Unwritten bytes, or values made from them, that matter."""

    origin: Origin
    writers: Sequence[tuple[SiteAccess, View]]  # the accesses that write to that allocation
    outlet: Part | SiteAccess  # a result, an atomic, or an access that they steer
    region: Region = EMPTY  # in the result


class Follower:
    def __init__(self, run: Run, reach: Reacher, budget: Budget) -> None:
        self._run, self._reach, self._budget = run, reach, budget
        self._garbage: dict[int, list[tuple[Region, Origin]]] = {}
        self._writers: dict[int, list[tuple[SiteAccess, View]]] = {}

    def leaks(self) -> Iterator[Leak]:
        """Raises OutOfTime and TooFragmented."""
        followed = _reportable(self._run)
        for entry in self._run.journal.entries:
            match entry:
                case Allocated(part) if part.numel and part.serial in followed:
                    self._garbage[part.serial] = [(part.region, Origin(entry))]
                case Lost(serial, None):
                    self._garbage.pop(serial, None)
                case Lost(serial, Region() as region):
                    self._clear(serial, region)
                case Operated():
                    self._operate(entry)
                case Launched(configs):
                    yield from self._launch([(self._run.launches[at], s) for at, s in configs])
                case Used():
                    yield from self._use(entry)

    def _within(self, serial: int, region: Region) -> list[tuple[Region, Origin]]:
        found = ((garbage & region, origin) for garbage, origin in self._garbage.get(serial, ()))
        return [each for each in found if each[0]]

    def _clear(self, serial: int, region: Region) -> None:
        left = ((garbage - region, origin) for garbage, origin in self._garbage.get(serial, ()))
        self._garbage[serial] = [each for each in left if each[0]]

    def _spoil(self, serial: int, region: Region, origin: Origin) -> None:
        if region:
            self._garbage.setdefault(serial, []).append((region, origin))

    def _leak(self, origin: Origin, outlet: Part | SiteAccess, region: Region = EMPTY) -> Leak:
        return Leak(origin, self._writers.get(origin.allocated.part.serial, []), outlet, region)

    def _operate(self, entry: Operated) -> None:
        dirty = (part for part in entry.reads if self._garbage.get(part.serial))
        taken = [(part, *each) for part in dirty for each in self._within(part.serial, part.region)]
        for part in entry.writes:
            if self._garbage.get(part.serial):
                self._clear(part.serial, part.region)
        if taken:
            self._budget.require()
            part, region, origin = taken[0]
            origin = Origin(origin.allocated, origin.reader or Reader(entry.place, part, region))
            for result, reached in zip(
                entry.writes, entry.spread({part.serial: region}), strict=True
            ):
                self._spoil(result.serial, reached, origin)

    def _use(self, entry: Used) -> Iterator[Leak]:
        for part in (each for each in entry.parts if self._garbage.get(each.serial)):
            for region, origin in self._within(part.serial, part.region):
                serial = origin.allocated.part.serial
                # What no kernel writes to is a placeholder, or an input whose values do not matter.
                is_read = origin.reader and isinstance(origin.reader.by, SiteAccess)
                if serial > entry.since and (serial in self._writers or (is_read and entry.since)):
                    yield self._leak(origin, part, region)

    def _launch(self, configs: list[tuple[AnalysedLaunch, tuple[int, ...]]]) -> Iterator[Leak]:
        checked, serials = configs[0]
        if not any(map(self._garbage.get, serials)):
            return
        if any(self._run.is_invented(each) or not each.is_sound for each, _ in configs):
            for at in checked.facts.written:
                self._garbage.pop(serials[at], None)
            return
        dirty = self._accesses(checked, serials)
        stores = self._reach(checked, [access for access in dirty if access.kind != "load"])
        for access, at in ((a, at) for a in dirty if a.kind != "load" for at in dirty[a]):
            writer = _visit(checked, access), checked.launch.views[at]
            self._writers.setdefault(serials[at], []).append(writer)
        reads = [a for a in dirty if a.kind != "store" and a.operation != "exch"]
        spoiled = list[tuple[int, Region, Origin]]()
        takers = self._takers(checked, serials, reads, stores)
        for access, at, taken, origin in itertools.islice(takers, _LOADS):
            if access.kind == "atomic":
                yield self._leak(origin, _visit(checked, access))
                continue
            for run in self._runs(checked, access, at, taken):
                if run.steers and origin.allocated.part.serial in self._writers:
                    yield self._leak(origin, _visit(checked, run.steers))
                spoiled += ((b.serial, region, origin) for b, region in run.stored.items())
        own = {view.buffer.serial: s for view, s in zip(checked.launch.views, serials, strict=True)}
        for serial, region in self._written(configs).items():
            self._clear(serial, region)
        for serial, region, origin in spoiled:
            self._spoil(own[serial], region, origin)

    def _accesses(self, checked: AnalysedLaunch, serials: Sequence[int]) -> dict[Access, list[int]]:
        """Those that may touch an allocation with garbage in it, each with its views there."""
        kernel = kernel_of(checked.launch.ir)
        targets = Addresses(kernel, checked.launch).targets
        found = {
            a: [at for at in targets(a) if self._garbage.get(serials[at])] for a in kernel.accesses
        }
        return {access: views for access, views in found.items() if views}

    def _written(self, configs: list[tuple[AnalysedLaunch, tuple[int, ...]]]) -> dict[int, Region]:
        """What is written whichever config wins."""
        found: list[dict[int, Region]] = []
        for checked, serials in [*{c.key: (c, s) for c, s in configs}.values()][:_CONFIGS]:
            writes = [a for a in self._accesses(checked, serials) if a.kind != "load"]
            found.append(by_allocation(checked, serials, self._reach(checked, writes)))
        return {s: reduce(and_, (each.get(s, EMPTY) for each in found)) for s in found[0]}

    def _takers(
        self, checked: AnalysedLaunch, serials: Sequence[int], reads: list[Access], stores: Reaches
    ) -> Iterator[tuple[Access, int, Region, Origin]]:
        """The reads of garbage that no other store of the launch may have replaced."""
        accesses = kernel_of(checked.launch.ir).accesses
        for (index, at), reach in sorted(self._reach(checked, reads).items()):
            if not self._within(serials[at], reach.sure):
                continue
            read = accesses[index]
            updates = {
                key
                for key, store in stores.items()
                if read.node in reachable([accesses[key[0]].node])
                and not (
                    store.possible is None or store.possible - reach.sure or reach.sure - store.sure
                )
            }
            replacing = {
                key: store
                for key, store in stores.items()
                if key not in updates and accesses[key[0]].operation in ("", "exch")
            }
            earlier = by_allocation(checked, serials, replacing).get(serials[at], EMPTY)
            for region, origin in self._within(serials[at], reach.sure - earlier)[:1]:
                adds = read.operation in ("add", "fadd") or any(
                    accesses[key[0]].values[0].op in (Op.ADDF, Op.ADDI) for key in updates
                )
                view = checked.launch.views[at]
                reader = Reader(_visit(checked, read), part_of(view), region, adds, view)
                first = origin.reader or reader
                if origin.allocated.part.serial not in self._writers:  # host code only staged it
                    first = first if isinstance(first.by, SiteAccess) else reader
                yield read, at, region, Origin(origin.allocated, first)

    def _runs(
        self, checked: AnalysedLaunch, load: Access, at: int, region: Region
    ) -> Iterator[GarbageRun]:
        """Of the first and the last program that takes garbage."""
        launch = checked.launch
        buffer = launch.views[at].buffer
        has_contents = isinstance(buffer.fetched, Contents)
        real = [
            i for i in checked.facts.read if has_contents or launch.views[i].buffer is not buffer
        ]
        for program in {
            program_touching(launch, load, at, region, last, self._budget) for last in (False, True)
        }:
            run = GarbageRun(launch, real, program, _RUN_S, load, {buffer: region})
            if run.completes() or run.steers:
                yield run


def _reportable(run: Run) -> set[int]:
    """The allocations that can leak. The rest are a script's inputs, whose values do not matter."""
    entries = run.journal.entries
    allocated = {entry.part.serial for entry in entries if isinstance(entry, Allocated)}
    found = set[int]()
    for at, serials in (c for e in entries if isinstance(e, Launched) for c in e.configs):
        facts = run.launches[at].facts
        if any(access.kind == "atomic" for access in facts.accesses):
            return allocated  # garbage from anywhere leaks once an atomic takes it
        found.update(serials[view] for view in facts.written)
    if wrappers := [entry.since for entry in entries if isinstance(entry, Used) and entry.since]:
        first = min(wrappers)  # what a wrapper allocates leaks even if kernels only read it
        found.update(serial for serial in allocated if serial > first)
    return found


def _visit(checked: AnalysedLaunch, access: Access) -> SiteAccess:
    return SiteAccess(checked, access.index, checked.facts.accesses[access.index])
