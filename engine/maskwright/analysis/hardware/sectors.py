"""Counts the 32-byte sectors that the warps of a launch ask for."""

from math import prod
from typing import NamedTuple

import numpy as np

from maskwright.analysis.concrete.sampling import Lanes, sample, some_programs
from maskwright.analysis.concrete.tables import Array
from maskwright.analysis.hardware.ttgir import Compiled, CompiledAccess
from maskwright.ir.flatten import kernel_of
from maskwright.model.results import AnalysedLaunch

SECTOR = 32
_LANES = 1 << 15  # sampled for each access
_NOWHERE = -1


class Traffic(NamedTuple):
    """The sectors that one access touches over a whole launch."""

    touched: int  # sectors, counted anew for each instruction of each warp
    spread: int  # the same if every thread moved its neighbouring elements at once
    needed: int  # the sectors that the bytes of those wide instructions would fill
    distinct_bytes: int  # an upper bound unless `exact`
    exact: bool


def traffic_of(
    checked: AnalysedLaunch, compiled: Compiled, budget_s: float, lanes: int = _LANES
) -> dict[int, Traffic]:
    """The traffic by access index. Past `lanes` lanes an access, programs are sampled."""
    launch, facts = checked.launch, checked.facts.accesses
    accesses = [
        access
        for access in kernel_of(launch.ir).accesses
        if access.index in compiled and compiled[access.index].layout
        if facts[access.index].verdict == "safe" and facts[access.index].active_lanes
    ]
    if not accesses:
        return {}
    busiest = max(facts[access.index].lanes for access in accesses)
    programs = some_programs(launch.grid, prod(launch.grid) * lanes // busiest)
    found, traffic = sample(launch, accesses, programs, lanes, budget_s), {}
    for access in accesses:
        runs, whole = [run for run in found.runs if run.access is access], facts[access.index]
        if not (sampled := sum(int(run.active.sum()) for run in runs)):
            continue
        counts = np.sum([_count(run, compiled[access.index]) for run in runs], 0).tolist()
        touched, spread, needed = (round(n * whole.active_lanes / sampled) for n in counts)
        if exact := access not in found.partial:
            tagged = [run.positions[run.active] * len(launch.views) + run.view for run in runs]
            distinct = len(np.unique(np.concatenate(tagged))) * whole.width
        else:
            reach = sum(each.high - each.low + whole.width for each in whole.touched)
            distinct = min(reach, whole.active_lanes * whole.width)
        traffic[access.index] = Traffic(touched, spread, needed, distinct, exact)
    return traffic


def _count(run: Lanes, compiled: CompiledAccess) -> tuple[int, int, int]:
    assert compiled.layout
    # Threads that hold copies of an element all load it, and only one of them stores it.
    elements = compiled.layout.elements(repeats=run.access.kind == "load")
    positions = np.where(run.active, run.positions, _NOWHERE)[:, elements]
    sectors, lanes = positions // SECTOR, elements.shape[-1]
    wide = compiled.layout.run[1] * lanes
    filled = -(-_distinct(positions, wide) * run.access.pointer.type.itemsize // SECTOR)
    request = compiled.vector * lanes
    if run.access.kind == "atomic":
        touched = _distinct(_sectors_by_pass(positions.reshape(-1, request)), request)
    else:
        touched = _distinct(sectors, request)
    return int(touched.sum()), int(_distinct(sectors, wide).sum()), int(filled.sum())


def _sectors_by_pass(positions: Array) -> Array:
    """A sector id for each lane, distinct for lanes that update one element in turn."""
    ordered, lanes = np.sort(positions, 1), np.arange(positions.shape[1])
    is_first = np.diff(ordered, axis=1, prepend=_NOWHERE - 1) != 0
    turn = lanes - np.maximum.accumulate(np.where(is_first, lanes, 0), 1)
    return np.where(ordered == _NOWHERE, _NOWHERE, ordered // SECTOR * len(lanes) + turn)


def _distinct(values: Array, group: int) -> Array:
    """How many different places each group of values holds."""
    ordered = np.sort(values.reshape(-1, group), 1)
    counts: Array = (ordered[:, 1:] != ordered[:, :-1]).sum(1) + (ordered[:, 0] != _NOWHERE)
    return counts
