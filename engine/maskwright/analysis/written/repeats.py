"""Finds what a launch takes from its tensors as it finds them, and changes for a second run."""

from typing import NamedTuple

from maskwright.analysis.api import updated_views
from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.sampling import one_program, sample
from maskwright.analysis.written.touched import Reacher, part_of
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access, reachable
from maskwright.ir.ops import EXTREMES, FLOAT_CASTS, FLOAT_EXTREMES, INTEGER_CASTS, MOVES, Op
from maskwright.model.budget import Budget
from maskwright.model.launch import Buffer, Launch
from maskwright.model.region import EMPTY, Region
from maskwright.model.results import AnalysedLaunch

# Applied again, these leave their own result as it is.
_IDEMPOTENT = (
    MOVES
    | EXTREMES
    | FLOAT_EXTREMES
    | FLOAT_CASTS
    | INTEGER_CASTS
    | {Op.SELECT, Op.ANDI, Op.ORI, Op.ABSF, Op.ABSI, Op.CLAMPF, Op.CMPF, Op.CMPI}
)
_ACCUMULATING = ("add", "fadd", "xor")
_LANES = 1 << 16


class Update(NamedTuple):
    view: int
    read: int  # an access, which for an atomic is also the write
    write: int


def updates(checked: AnalysedLaunch, reach: Reacher, budget: Budget) -> list[Update]:
    """At most one for each buffer. Raises OutOfTime and TooFragmented."""
    launch, kernel = checked.launch, kernel_of(checked.launch.ir)
    addresses = Addresses(kernel, launch)
    both = {launch.views[index].buffer for index in updated_views(launch)}
    touches = reach(checked, [a for a in kernel.accesses if addresses.buffers(a) & both])
    needed = reachable(access.node for access in kernel.accesses if access.kind != "load")
    found: dict[Buffer, Update] = {}
    for (index, at), taken in sorted(touches.items()):
        read, buffer = kernel.accesses[index], launch.views[at].buffer
        writes = [
            (kernel.accesses[other], each)
            for (other, view), each in sorted(touches.items())
            if launch.views[view].buffer is buffer and kernel.accesses[other].kind != "load"
        ]
        is_atomic = read.operation in _ACCUMULATING
        if buffer in found or not (is_atomic or (read.kind == "load" and read.node in needed)):
            continue
        # What the launch itself stores first, or a counter that it resets, is the same in each run.
        setting = [
            e.possible
            for w, e in writes
            if w.operation in ("", "exch") and (is_atomic or w.index < index)
        ]
        left = EMPTY if None in setting else taken.sure - Region.union(filter(None, setting))
        for write, written in writes:
            if left & written.sure and (
                write is read
                if is_atomic
                else _changes(write, read) or _moves(launch, write, read, budget)
            ):
                found.setdefault(buffer, Update(at, index, write.index))
    return list(found.values())


class Reliance(NamedTuple):
    """The bytes of a buffer whose earlier values matter."""

    read: Region  # before the launch writes them
    kept: Region  # in its views, and not written


def reliance(checked: AnalysedLaunch, buffer: Buffer, reach: Reacher) -> Reliance:
    """Raises OutOfTime and TooFragmented."""
    launch, kernel = checked.launch, kernel_of(checked.launch.ir)
    addresses = Addresses(kernel, launch)
    touches = reach(checked, [a for a in kernel.accesses if buffer in addresses.buffers(a)])
    needed = reachable(access.node for access in kernel.accesses if access.kind != "load")
    read, stored, whole = EMPTY, EMPTY, Region.span(0, buffer.nbytes)
    for (index, at), touched in sorted(touches.items()):
        access = kernel.accesses[index]
        if launch.views[at].buffer is not buffer:
            continue
        if access.kind == "store" or access.operation == "exch":
            stored |= whole if touched.possible is None else touched.possible
        elif access.node in needed:
            read |= touched.sure - stored
    views = Region.union(part_of(view).region for view in launch.passed if view.buffer is buffer)
    return Reliance(read, views - stored)


def _moves(launch: Launch, write: Access, read: Access, budget: Budget) -> bool:
    """Whether the first program stores a tile elsewhere than it loaded it, as a shift does."""
    if write.kind != "store":
        return False
    runs = sample(launch, [read, write], one_program((0, 0, 0)), _LANES, budget.seconds).runs
    if len(runs) != 2 or runs[0].active.shape != runs[1].active.shape:
        return False
    one, other = runs
    return bool((one.active & other.active & (one.positions != other.positions)).any())


def _changes(write: Access, read: Access) -> bool:
    """Whether writing again gives other values, or the first write replaced what was read."""
    if write.kind == "atomic":
        return write.operation in _ACCUMULATING
    behind = reachable(write.values)
    steps = (n for n in behind if n.op not in _IDEMPOTENT and n is not read.node)
    return read.node not in behind or read.node in reachable(steps)
