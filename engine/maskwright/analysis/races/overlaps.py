"""Finds elements that one program stores to and another touches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from maskwright.analysis.concrete.sampling import Lanes
from maskwright.analysis.concrete.tables import Array


class Touch(NamedTuple):
    access: int
    program: int  # in the order of launch


class Overlap(NamedTuple):
    view: int
    position: int  # bytes from the start of the buffer
    store: Touch
    other: Touch


class _Touches(NamedTuple):
    positions: Array
    programs: Array
    accesses: Array


def overlaps(runs: Sequence[Lanes]) -> Iterator[Overlap]:
    """For each run in one buffer, its first and last overlap with a store of another program."""
    stores = _joined([run for run in runs if run.access.kind == "store"])
    if not len(stores.positions):
        return
    order = np.argsort(stores.positions, kind="stable")
    stores = _Touches(*(column[order] for column in stores))
    starts = np.flatnonzero(np.r_[True, stores.positions[1:] != stores.positions[:-1]])
    stored = stores.positions[starts]
    earliest = np.minimum.reduceat(stores.programs, starts)
    latest = np.maximum.reduceat(stores.programs, starts)
    shared = bool((earliest != latest).any())
    for run in runs:
        if run.access.kind == "store" and not shared:
            continue
        own = _joined([run])
        at = np.searchsorted(stored, own.positions).clip(max=len(stored) - 1)
        foreign = (earliest[at] != own.programs) | (latest[at] != own.programs)
        hits = np.flatnonzero((stored[at] == own.positions) & foreign)
        for hit in dict.fromkeys([*hits[:1], *hits[-1:]]):
            position, program = int(own.positions[hit]), int(own.programs[hit])
            there = stores.positions == position
            mine = there & (stores.programs == program)
            rivals, is_earlier = there & ~mine, stores.accesses < run.access.index
            # Reading back one's own store is harmless, unless a rival stores there again.
            if run.access.kind == "load" and (mine & is_earlier).any():
                rivals &= ~is_earlier
            if not rivals.any():
                continue
            rival = np.flatnonzero(rivals)[0]
            store = Touch(int(stores.accesses[rival]), int(stores.programs[rival]))
            yield Overlap(run.view, position, store, Touch(run.access.index, program))


def _joined(runs: Sequence[Lanes]) -> _Touches:
    columns: list[list[Array]] = [[np.zeros(0, np.int64)] for _ in _Touches._fields]
    for run in runs:
        counts = run.active.sum(1)
        columns[0].append(run.positions[run.active])
        columns[1].append(run.programs.repeat(counts))
        columns[2].append(np.full(counts.sum(), run.access.index))
    return _Touches(*map(np.concatenate, columns))
