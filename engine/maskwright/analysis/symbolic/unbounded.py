"""One lane of one program as Z3 integers that never wrap: what the author meant.

Bit-vectors are too slow for a search over sizes. Lanes that divide a negative number, or by zero,
are left out, since Z3 and the GPU disagree there. So this finds faults, and proves nothing.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import z3

from maskwright.analysis.symbolic.bitvectors import LOGIC, Term
from maskwright.analysis.symbolic.walker import COMMON_RULES, Lane, Walker, of_operands
from maskwright.ir.nodes import Access, Node
from maskwright.ir.ops import BITWISE, DIVISIONS, INTEGER_CASTS, SHIFTS, Op

_ARITHMETIC: dict[Op, Callable[..., Term]] = {
    **{op: lambda value: value for op in INTEGER_CASTS},
    **dict.fromkeys((Op.DIVSI, Op.DIVUI), operator.truediv),
    **dict.fromkeys((Op.REMSI, Op.REMUI), operator.mod),
    **dict.fromkeys((Op.MAXSI, Op.MAXUI), lambda a, b: z3.If(a > b, a, b)),
    **dict.fromkeys((Op.MINSI, Op.MINUI), lambda a, b: z3.If(a < b, a, b)),
    Op.ABSI: z3.Abs,
    **{Op.ADDI: operator.add, Op.SUBI: operator.sub, Op.MULI: operator.mul},
}
_ON_FLAGS = BITWISE | {Op.CONST, Op.BROADCAST, Op.PERMUTE, Op.SELECT}
_MAY_WRAP = (Op.ADDI, Op.SUBI, Op.MULI, Op.SHLI, Op.CARRIED, Op.TRUNCI)


class Unbounded(Walker[Term]):
    """Z3 integers for nodes. An unmodelled number is None, and such a condition is free."""

    def __init__(
        self, scalars: Mapping[int, Term], grid: Sequence[Term], most_loaded: Term
    ) -> None:
        """`scalars` has every integer argument by position. Loaded integers are indices."""
        super().__init__()
        self._scalars, self._grid, self._most_loaded = scalars, grid, most_loaded
        self.facts: list[Term] = []
        self.narrow: list[tuple[Node, Term]] = []  # 32-bit results so far, operands first
        self._program = [self._below(size) for size in grid]
        self._indices: dict[int | None, Term] = {None: z3.IntVal(0)}
        self._iteration = cache(lambda loop: self._below(None))

    def lane_of(self, access: Access) -> Lane:
        """Any one lane of an access's tile. A walker serves one access."""
        self._indices.update(enumerate(map(self._below, access.pointer.type.shape)))
        return tuple(range(len(access.pointer.type.shape)))

    def is_active(self, access: Access, lane: Lane) -> Term | None:
        guards = (access.guard, *(loop.guard for loop in access.loops))
        conditions = [self.of(node, lane) for node in (access.mask, *guards) if node]
        for loop in access.loops:
            if loop.index:
                index, stop = self.of(loop.index), self.of(loop.bounds[1])
                if index is None or stop is None:
                    return None
                conditions.append(index < stop)
            elif loop.condition:
                conditions.append(self.of(loop.condition))
        return z3.And(conditions)

    def models(self, node: Node) -> bool:
        if node.type.is_bool:
            return node.op in _ON_FLAGS or (node.op is Op.CMPI and node.args[0].type.bits > 1)
        return node.type.is_int or node.type.pointer

    def apply(self, node: Node, lane: Lane, args: list[Term]) -> Term:
        if any(arg is None for arg in args):
            return self.unmodelled(node, lane)
        value = super().apply(node, lane, args)
        is_own = node.serial >= 0 and value is not None
        if is_own and node.op in _MAY_WRAP and node.type.is_int and node.type.bits == 32:
            self.narrow.append((node, value))
        return value

    def unmodelled(self, node: Node, lane: Lane) -> Term:
        return z3.FreshBool() if node.type.is_bool else None

    def _arithmetic(self, node: Node, lane: Lane, *args: Term) -> Term:
        args = tuple(z3.If(arg, 1, 0) if z3.is_bool(arg) else arg for arg in args)
        if node.op in DIVISIONS:
            self.facts += [args[0] >= 0, args[1] > 0]
        return _ARITHMETIC[node.op](*args)

    def _shift(self, node: Node, lane: Lane, value: Term, by: Term) -> Term:
        by = z3.simplify(by)
        if not (z3.is_int_value(by) and 0 <= by.as_long() < 64):
            return None
        return value * (1 << by.as_long()) if node.op is Op.SHLI else value / (1 << by.as_long())

    def _bitwise(self, node: Node, lane: Lane, *args: Term) -> Term:
        if node.type.is_bool:
            return LOGIC[node.op](*args)
        for value, pattern in (args, args[::-1]) if node.op is Op.ANDI else ():
            if z3.is_int_value(pattern := z3.simplify(pattern)):
                bits = pattern.as_long()
                if bits >= 0 and bits & bits + 1 == 0:
                    return value % (bits + 1)
                if bits < 0 and -bits & ~bits == 0:
                    return value - value % -bits
        return None

    def _below(self, limit: Term | None) -> Term:
        value = z3.FreshInt()
        self.facts += [value >= 0] if limit is None else [value >= 0, value < limit]
        return value

    rules = COMMON_RULES | {
        **dict.fromkeys(_ARITHMETIC, _arithmetic),
        **dict.fromkeys(SHIFTS, _shift),
        **dict.fromkeys(BITWISE, _bitwise),
        Op.CONST: lambda s, n, _: z3.BoolVal(bool(n.attr)) if n.type.is_bool else z3.IntVal(n.attr),
        Op.PARAM: lambda self, node, lane: self._scalars.get(node.attr, z3.IntVal(0)),
        Op.PROGRAM_ID: lambda self, node, lane: self._program[node.attr],
        Op.NUM_PROGRAMS: lambda self, node, lane: self._grid[node.attr],
        Op.MAKE_RANGE: lambda self, node, lane: self._indices[lane[0]] + node.attr,
        Op.ITERATION: lambda self, node, lane: self._iteration(node.attr),
        Op.LOAD: lambda self, node, lane: self._below(self._most_loaded),
        Op.CMPI: lambda self, node, lane, a, b: getattr(operator, node.attr[-2:])(a, b),
        Op.ADDPTR: lambda self, node, lane, base, count: base + count * node.type.itemsize,
        Op.SELECT: of_operands(z3.If),
    }
