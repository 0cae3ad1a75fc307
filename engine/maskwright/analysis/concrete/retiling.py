"""Retiles a flat index, so that its quotients and remainders factor.

`pid * 1024 + lane`, divided by 226, varies along both of its axes at once. A kernel that uses
the program and the lane only in that sum does the same work in blocks of 226.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import lcm, prod

from maskwright.analysis.concrete import tables
from maskwright.ir.nodes import Node, reachable
from maskwright.ir.ops import ACROSS_LANES, DIVISIONS, MOVES, Op
from maskwright.model.facts import Fault

_NOT_LANE_BY_LANE = ACROSS_LANES | MOVES - {Op.BROADCAST} | {Op.MAKE_RANGE, Op.ATOMIC}


@dataclass(frozen=True)
class Retiling:
    index: Node  # the flat index
    block: int  # the kernel's own
    total: int  # lanes along x, over all programs
    new_block: int

    @property
    def programs(self) -> range:
        return range(-(-self.total // self.new_block))

    def original(self, program: int, lane: int) -> tuple[int, int]:
        """The kernel's own program and lane."""
        return divmod(program * self.new_block + lane, self.block)

    def restored(self, fault: Fault) -> Fault:
        x, y, z = fault.program
        program, lane = self.original(x, fault.lane[0])
        return replace(fault, program=(program, y, z), lane=(lane,), whole_tile=False)


def find_retiling(
    roots: Iterable[Node], programs: int, divisors: Mapping[Node, int]
) -> Retiling | None:
    """New blocks that the index's divisors fit, if any. `divisors` is by division node."""
    roots = list(roots)
    needed = sorted(reachable(roots), key=lambda node: node.serial)
    tiles = (node for node in needed if len(node.type.shape) == 1)
    index = next((node for node in tiles if _slopes(node) == (node.type.shape[0], 1)), None)
    if index is None:
        return None
    block = index.type.shape[0]
    for node in reachable(roots, stop={index}) - {index}:
        if node.op in _NOT_LANE_BY_LANE or (node.op is Op.PROGRAM_ID and node.attr == 0):
            return None
        if prod(node.type.shape) not in (1, block) or len(node.type.shape) > 1:
            return None
    narrow = any(n.op in (Op.ADDI, Op.MULI) and n.type.bits < 64 for n in reachable([index]))
    if narrow and programs * block > 1 << 31:
        return None
    new_block = 1
    direct = (n for n in needed if n.op in DIVISIONS and _slopes(n.args[0]) == (block, 1))
    for divisor in sorted(divisors[node] for node in direct if node in divisors):
        if lcm(new_block, divisor) <= tables.LARGEST // 4:
            new_block = lcm(new_block, divisor)
    return Retiling(index, block, programs * block, new_block) if block % new_block else None


def _slopes(node: Node, depth: int = 8) -> tuple[int, int] | None:
    """The `a` and `b` of a node that is `a * pid + b * lane`."""
    if not depth:
        return None
    if node.op in (Op.BROADCAST, Op.EXTSI):
        return _slopes(node.args[0], depth - 1)
    if node.op in (Op.PROGRAM_ID, Op.MAKE_RANGE) and node.attr == 0:
        return (1, 0) if node.op is Op.PROGRAM_ID else (0, 1)
    if node.op is Op.ADDI:
        left = _slopes(node.args[0], depth - 1)
        right = left and _slopes(node.args[1], depth - 1)
        return (left[0] + right[0], left[1] + right[1]) if left and right else None
    for value, factor in (node.args, node.args[::-1]) if node.op is Op.MULI else ():
        if factor.op is Op.CONST and (slopes := _slopes(value, depth - 1)):
            return slopes[0] * factor.attr, slopes[1] * factor.attr
    return None
