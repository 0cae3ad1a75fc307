"""Tells which accesses a kernel may keep apart by its own synchronisation."""

from math import inf

from maskwright.ir.dataflow import controls, origins
from maskwright.ir.nodes import Access, Kernel, Loop, reachable
from maskwright.ir.ops import READS, Op


def ordered_accesses(kernel: Kernel) -> set[Access]:
    """The accesses behind a lock or a flag, or steered by the result of an atomic."""
    ordered = {
        access
        for access in kernel.accesses
        if any(node.op is Op.ATOMIC for node in reachable(controls(access)))
    }
    for loop in kernel.loops:
        for wait in _waits(kernel, loop):
            end = _release(kernel, loop, wait)
            ordered.update(a for a in kernel.accesses if loop.first_serial <= a.node.serial <= end)
            ordered.update(a for a in kernel.accesses if _same_tensor(a, wait))
    return ordered


def _waits(kernel: Kernel, loop: Loop) -> list[Access]:
    """The accesses by which a `while` loop spins until another program has written."""
    polls = [
        node.attr
        for node in reachable([loop.condition] if loop.condition else [])
        if node.op in READS and loop in node.attr.loops
    ]
    writes = [access for access in kernel.accesses if access.kind != "load"]
    return [poll for poll in polls if any(_same_tensor(poll, write) for write in writes)]


def _release(kernel: Kernel, loop: Loop, wait: Access) -> float:
    """Where a lock is given back. What follows a wait for a flag or a turn stays ordered."""
    if wait.operation not in ("cas", "xchg") or len(set(wait.values)) < len(wait.values):
        return inf
    later = (a for a in kernel.accesses[wait.index :] if loop not in a.loops and a.kind != "load")
    return next((a.node.serial for a in later if _same_tensor(a, wait)), inf)


def _same_tensor(one: Access, other: Access) -> bool:
    first, second = origins(one.pointer), origins(other.pointer)
    return first is None or second is None or bool(first & second)
