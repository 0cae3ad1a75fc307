"""Finds the size from which an access's offset wraps int32.

The tensor grows along its outermost axis. The arguments that count that axis grow with it, and so
may the grid; strides and the other sizes stay. A lane counts only if, computed without wrap, it is
active and inside the grown tensor.
"""

import itertools
import operator
import time
from typing import NamedTuple

import z3

from maskwright.analysis.symbolic import effort
from maskwright.analysis.symbolic.bitvectors import Term
from maskwright.analysis.symbolic.unbounded import Unbounded
from maskwright.ir.dataflow import controls
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access, Node, reachable
from maskwright.ir.ops import Op
from maskwright.model.launch import Launch, Scalar, View

WRAP = 1 << 31
_MOST_PROGRAMS = (WRAP - 1, 65535, 65535)


class Threshold(NamedTuple):
    axis: int  # of the tensor
    size: int  # of that axis
    is_least: bool  # every smaller size was ruled out
    label: str  # of the first operation that wraps as the tensor grows on
    op: str
    is_flat: bool  # a count of all elements passes int32 there too


class _NotModelled(Exception):
    pass


class _Witness(NamedTuple):
    size: int
    wrapping: Node


def outermost_axis(view: View) -> int | None:
    long = [axis for axis, size in enumerate(view.shape) if size > 1 and view.strides[axis]]
    return max(long, key=view.strides.__getitem__, default=None)


def threshold(launch: Launch, access: Access, view: View, budget_s: float) -> Threshold | None:
    axis = outermost_axis(view)
    if axis is None or not _may_grow(access):
        return None
    try:
        search = _Search(launch, access, view, axis, budget_s / 2)
    except _NotModelled:
        return None
    deadline, stride = time.process_time() + budget_s, view.strides[axis]
    # Offsets wrap by the first slice that starts beyond their limit, and seldom much earlier.
    expected = search.limit // stride + 1
    low = view.shape[axis]  # nothing wraps up to here
    found = search.between(low, expected + 1)
    guesses = iter((expected - 1, expected))
    while found and low + 1 < found.size and time.process_time() < deadline and search.decided:
        middle = next((g for g in guesses if low < g < found.size), (low + found.size) // 2)
        if smaller := search.between(low, middle):
            found = smaller
        else:
            low = middle
    if not found:
        return None
    is_least = low + 1 == found.size and search.decided
    is_flat = stride == 1 or any(found.size * factor >= WRAP for factor in search.factors.values())
    cause = search.cause(found.size * 3 // 2) or found.wrapping
    return Threshold(axis, found.size, is_least, cause.label, cause.op.value, is_flat)


def _may_grow(access: Access) -> bool:
    """Whether 32-bit arithmetic in the offset is fed by something that a larger launch raises."""
    narrow = (
        node
        for node in reachable([access.pointer])
        if node.op in (Op.ADDI, Op.MULI, Op.SHLI, Op.TRUNCI) and node.type.bits == 32
    )
    return any(n.op in (Op.PROGRAM_ID, Op.INDEX, Op.CARRIED, Op.LOAD) for n in reachable(narrow))


class _Search:
    def __init__(
        self, launch: Launch, access: Access, view: View, axis: int, query_s: float
    ) -> None:
        self.decided = True
        self._unsigned = _unsigned_nodes(access)
        self.factors = _growing_arguments(launch, access, view, axis)
        size = self._size = z3.Int("size")
        scalars = {
            at: size * self.factors[at] if at in self.factors else z3.IntVal(argument.value)
            for at, argument in enumerate(launch.arguments)
            if isinstance(argument, Scalar) and type(argument.value) is int
        }
        grid = tuple(z3.FreshInt() for _ in launch.grid)
        terms = Unbounded(scalars, grid, size)
        lane = terms.lane_of(access)
        offset = terms.of(access.pointer, lane)
        self._wraps = [(node, self._wraps_at(node, value)) for node, value in terms.narrow]
        self.limit = min((self._limit(node) for node, _ in terms.narrow), default=WRAP)
        active = terms.is_active(access, lane)
        if offset is None or active is None:
            raise _NotModelled
        self._solver = z3.SimpleSolver()
        effort.limit(self._solver, query_s)
        self._solver.add(active, *terms.facts, z3.Or([wraps for _, wraps in self._wraps]))
        slice_bytes = view.strides[axis] * view.itemsize
        self._solver.add(offset >= 0, offset < size * slice_bytes)
        self._in_last_slice = offset >= (size - 1) * slice_bytes
        asked = {node.attr for node in reachable(controls(access)) if node.op is Op.NUM_PROGRAMS}
        for at, (grown, now) in enumerate(zip(grid, launch.grid, strict=True)):
            # A kernel that asks for the size of its grid spreads any amount of work over it.
            fixed = at in asked
            self._solver.add(grown == now if fixed else grown <= _MOST_PROGRAMS[at])
            self._solver.add((grown - 1) * view.shape[axis] < now * size)

    def between(self, low: int, high: int) -> _Witness | None:
        """A size above `low`, and at most `high`, at which a lane wraps."""
        return self._witness(self._size > low, self._size <= high)

    def cause(self, size: int) -> Node | None:
        """The first op that wraps at a size. Just at the threshold that is only the last sum."""
        found = self._witness(self._size == size, self._in_last_slice)
        return found.wrapping if found else None

    def _witness(self, *conditions: Term) -> _Witness | None:
        answer = self._solver.check(*conditions)
        self.decided &= answer != z3.unknown
        if answer != z3.sat:
            return None
        model = self._solver.model()
        first = next(node for node, wraps in self._wraps if z3.is_true(model.eval(wraps, True)))
        return _Witness(model[self._size].as_long(), first)

    def _wraps_at(self, node: Node, value: Term) -> Term:
        # Triton passes an argument that int32 cannot hold as int64, which widens all that uses it.
        used = (n.attr for n in reachable([node]) if n.op is Op.PARAM and n.attr in self.factors)
        narrow = (self._size * self.factors[at] < WRAP for at in used)
        return z3.And(value >= self._limit(node), *narrow)

    def _limit(self, node: Node) -> int:
        return 2 * WRAP if node in self._unsigned else WRAP


def _unsigned_nodes(access: Access) -> set[Node]:
    """The 32-bit values in an offset that nothing reads with a sign."""
    signed = (Op.EXTSI, Op.ADDPTR, Op.DIVSI, Op.REMSI, Op.SHRSI, Op.MAXSI, Op.MINSI)
    nodes = reachable([access.pointer])
    read_with_sign = (arg for node in nodes if node.op in signed for arg in node.args)
    wide = {node for node in nodes if node.type.pointer or node.type.bits > 32}
    return nodes - reachable((arg for arg in read_with_sign if arg not in wide), stop=wide)


def _growing_arguments(launch: Launch, access: Access, view: View, axis: int) -> dict[int, int]:
    """By position, the integers that count the axis, and how many they count for each slice."""
    inner = view.axes[::-1]
    factors = itertools.accumulate((size for _, size in inner[1:]), operator.mul, initial=1)
    counts = {view.shape[axis] * factor: factor for factor in factors}
    # A number that is also a stride or another size stays if offsets are multiplied by it.
    others = {stride for stride, _ in inner} | {size for _, size in inner[1:]}
    products = (node for node in reachable([access.pointer]) if node.op is Op.MULI)
    multipliers = {_source(arg) for product in products for arg in product.args}
    parameters = kernel_of(launch.ir).parameters
    return {
        at: counts[argument.value]
        for at, argument in enumerate(launch.arguments)
        if isinstance(argument, Scalar) and type(argument.value) is int
        if argument.value in counts
        if not (argument.value in others and parameters[at] in multipliers)
    }


def _source(node: Node) -> Node:
    while node.op in (Op.BROADCAST, Op.PERMUTE, Op.EXTSI):
        node = node.args[0]
    return node
