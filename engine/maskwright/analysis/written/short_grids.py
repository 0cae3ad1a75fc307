"""Finds work that one more program would do, within the bounds that the masks name."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.written.touched import Reacher, Reaches, by_allocation, part_of, reaches
from maskwright.ir.dataflow import all_nodes
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access
from maskwright.ir.ops import Op
from maskwright.model.budget import Budget
from maskwright.model.journal import Launched, Lost, Operated, Used
from maskwright.model.launch import Launch
from maskwright.model.region import EMPTY, Region
from maskwright.model.results import AnalysedLaunch, Run

_FAR = 1 << 12  # programs past the grid's end, beyond twice its size


class Shortfall(NamedTuple):
    axis: int
    access: int
    view: int
    region: Region  # that the next programs would touch, and the grid's do not


def shortfall(checked: AnalysedLaunch, along: Iterable[int], budget: Budget) -> Shortfall | None:
    """Raises OutOfTime."""
    kernel = kernel_of(checked.launch.ir)
    axes = {node.attr for node in all_nodes(kernel) if node.op is Op.PROGRAM_ID} & set(along)
    return next(filter(None, (_along(checked.launch, axis, budget) for axis in sorted(axes))), None)


def _along(launch: Launch, axis: int, budget: Budget) -> Shortfall | None:
    accesses, size = kernel_of(launch.ir).accesses, launch.grid[axis]
    writes = [access for access in accesses if access.kind != "load"]

    def layer(number: int, watched: Sequence[Access]) -> Reaches:
        x, y, z = (
            range(number, number + 1) if at == axis else range(n)
            for at, n in enumerate(launch.grid)
        )
        width, height, depth = (max(n, at == axis) for at, n in enumerate(launch.grid))
        found = reaches(replace(launch, grid=(width, height, depth)), watched, budget, (x, y, z))
        return {key: reach for key, reach in found.items() if reach.sure}

    def is_inside(found: Reaches) -> bool:
        return not any(r.sure - part_of(launch.views[at]).region for (_, at), r in found.items())

    if not (written := layer(size, writes)) or not is_inside(written):
        return None
    # An access is bounded if programs far out leave it alone.
    unbounded = {index for index, _ in layer(2 * size + _FAR, accesses)}
    bounded = layer(size, [access for access in accesses if access.index not in unbounded])
    ending = layer(size - 1, [each for each in writes if each.index not in unbounded])
    if not is_inside(bounded) or ending.keys() - written.keys():  # some mask does end here
        return None
    only_combines = all(accesses[index].kind == "atomic" for index, _ in written)
    done = reaches(launch, accesses if only_combines else writes, budget)
    for (index, at), reach in sorted(bounded.items(), key=lambda each: each[0] not in written):
        buffer = launch.views[at].buffer
        others = [r.possible for (_, v), r in done.items() if launch.views[v].buffer is buffer]
        is_work = ((index, at) in written or only_combines) and None not in others
        if is_work and (region := reach.sure - Region.union(filter(None, others))):
            return Shortfall(axis, index, at, region)
    return None


def left_undone(
    run: Run, position: int, serial: int, found: Shortfall, is_write: bool, reach: Reacher
) -> Region:
    """The part of a shortfall that no other launch, and no host code, sees to.

    `position` is that of its launch in the journal. Filling the whole tensor first does not count.
    """
    left, entries = found.region, run.journal.entries
    if run.journal.is_closed and not any(type(each) is Used for each in entries[position:]):
        return EMPTY
    own = entries[position]
    assert type(own) is Launched
    nbytes = run.launches[own.configs[0][0]].launch.views[found.view].buffer.nbytes
    for at, entry in enumerate(entries):
        if type(entry) is Lost and entry.serial == serial:
            return EMPTY
        if type(entry) is Operated:
            for part in entry.writes if is_write else entry.reads:
                is_whole = part.numel * part.itemsize >= nbytes
                if part.serial == serial and not (is_whole and (at < position or entry.reads)):
                    left -= part.region
        elif type(entry) is Launched and at != position and serial in entry.configs[0][1]:
            checked, serials = run.launches[entry.configs[0][0]], entry.configs[0][1]
            kernel = kernel_of(checked.launch.ir)
            targets = Addresses(kernel, checked.launch).targets
            alike = [a for a in kernel.accesses if (a.kind != "load") == is_write]
            there = [a for a in alike if serial in (serials[view] for view in targets(a))]
            left -= by_allocation(checked, serials, reach(checked, there)).get(serial, EMPTY)
        if 2 * left.size < found.region.size:  # it is others' work, and they mean to leave gaps
            return EMPTY
    return left
