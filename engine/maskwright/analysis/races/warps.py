"""Finds elements that one warp stores to and another reads, with no barrier between."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.sampling import Lanes, one_program, sample
from maskwright.analysis.concrete.tables import Array
from maskwright.analysis.hardware.ttgir import Compiled, CompiledAccess
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access
from maskwright.model.launch import Launch

_LANES = 1 << 15  # of one access


class WarpRace(NamedTuple):
    view: int
    position: int  # bytes from the start of the buffer
    load: int
    store: int
    reader: int  # a warp's number
    writer: int


def warp_races(
    launch: Launch, accesses: Sequence[Access], compiled: Compiled, budget_s: float
) -> list[WarpRace]:
    """At most one for each load, in the first program."""
    addresses = Addresses(kernel_of(launch.ir), launch)
    placed = [a for a in accesses if a.index in compiled and compiled[a.index].layout]
    pairs = [
        (load, store)
        for load, store in product(placed, placed)
        if (load.kind, store.kind) == ("load", "store")
        if compiled[load.index].barriers == compiled[store.index].barriers
        if addresses.buffers(load) & addresses.buffers(store)
    ]
    if not pairs:
        return []
    runs: dict[Access, Lanes] = {}
    watched = [access for access in placed if any(access in pair for pair in pairs)]
    for run in sample(launch, watched, one_program((0, 0, 0)), _LANES, budget_s).runs:
        runs.setdefault(run.access, run)
    found = (_race(launch, runs[a], runs[b], compiled) for a, b in pairs if {a, b} <= runs.keys())
    return list({race.load: race for race in found if race}.values())


def _race(launch: Launch, load: Lanes, store: Lanes, compiled: Compiled) -> WarpRace | None:
    first_only = any(compiled[run.access.index].repeats_barrier for run in (load, store))
    if launch.views[load.view].buffer is not launch.views[store.view].buffer or (
        first_only and load.access.loops != store.access.loops
    ):
        return None
    (read, readers), (stored, writers) = (
        _by_warp(run, compiled[run.access.index], first_only) for run in (load, store)
    )
    if not len(stored):
        return None
    order = np.argsort(stored, kind="stable")
    at = order[np.searchsorted(stored, read, sorter=order).clip(max=len(stored) - 1)]
    for hit in np.flatnonzero((stored[at] == read) & (writers[at] != readers))[:1]:
        warps = int(readers[hit]), int(writers[at[hit]])
        return WarpRace(load.view, int(read[hit]), load.access.index, store.access.index, *warps)
    return None


def _by_warp(run: Lanes, compiled: CompiledAccess, first_only: bool) -> tuple[Array, Array]:
    """The positions of the active lanes, and the warp that owns each."""
    assert compiled.layout
    elements = compiled.layout.elements(repeats=True)
    owners = np.zeros(run.positions.shape[1], np.int64)
    for warp in reversed(range(len(elements))):  # of several with a copy, the first stores
        owners[elements[warp]] = warp
    rows = slice(1 if first_only else None)
    active = run.active[rows]
    return run.positions[rows][active], np.broadcast_to(owners, active.shape)[active]
