"""One lane of one program as Z3 bit-vectors, which wrap and divide as the GPU does."""

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import z3

from maskwright.analysis.symbolic.walker import (
    COMMON_RULES,
    Lane,
    Part,
    Walker,
    of_operands,
    operands,
)
from maskwright.ir.dataflow import may_exceed_type
from maskwright.ir.nodes import Access, Kernel, Loop, Node
from maskwright.ir.ops import DIVISIONS, INTEGER_CASTS, SHIFTS, Op
from maskwright.model.launch import Launch, Scalar

Term = Any  # a Z3 value; a pointer is its offset in bytes

LOGIC = {Op.ANDI: z3.And, Op.ORI: z3.Or, Op.XORI: z3.Xor}
_ARITHMETIC: dict[Op, Callable[..., Term]] = {
    **{Op.ADDI: operator.add, Op.SUBI: operator.sub, Op.MULI: operator.mul},
    **{Op.ANDI: operator.and_, Op.ORI: operator.or_, Op.XORI: operator.xor},
    **{Op.DIVSI: operator.truediv, Op.REMSI: z3.SRem, Op.DIVUI: z3.UDiv, Op.REMUI: z3.URem},
    **{Op.SHLI: operator.lshift, Op.SHRSI: operator.rshift, Op.SHRUI: z3.LShR},
    Op.MAXSI: lambda a, b: z3.If(a > b, a, b),
    Op.MINSI: lambda a, b: z3.If(a < b, a, b),
    Op.MAXUI: lambda a, b: z3.If(z3.UGT(a, b), a, b),
    Op.MINUI: lambda a, b: z3.If(z3.ULT(a, b), a, b),
    Op.ABSI: lambda a: z3.If(a < 0, -a, a),
}
_COMPARISONS = {
    **{name: getattr(operator, name) for name in ("eq", "ne")},
    **{f"s{name}": getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    **{f"u{name}": getattr(z3, f"U{name.upper()}") for name in ("lt", "le", "gt", "ge")},
}
_names = itertools.count()


class BitVectors(Walker[Term]):
    """Z3 terms that allow at least what the GPU does: an op with no rule is left free."""

    def __init__(
        self,
        kernel: Kernel,
        launch: Launch,
        scalars: Mapping[int, Term] | None = None,
        grid: tuple[Term, Term, Term] | None = None,
        loaded: Callable[[Access, Term], Term | None] = lambda access, offset: None,
    ) -> None:
        """`scalars`, by position, and `grid` replace the launch's. `loaded` may model memory."""
        super().__init__()
        self._kernel, self._launch, self._loaded = kernel, launch, loaded
        self._scalars = scalars or {}
        self.grid = grid or tuple(z3.BitVecVal(size, 32) for size in launch.grid)
        self.program = [fresh(32) for _ in range(3)]
        self.indices: list[Term] = []  # by the numbers in a Lane
        self.iterations: dict[Loop, Term] = {}  # counted from 0, in 64 bits
        self.facts = [
            z3.And(at >= 0, at < size) for at, size in zip(self.program, self.grid, strict=True)
        ]
        self.is_exact = True  # no free variable stands in for a value, so a model is a real lane
        self.exact_if: list[Term] = []  # what must hold in the model too

    def new_index(self, size: int | None = None) -> int:
        """The number of a new lane index, which is below `size` if that is given."""
        self.indices.append(fresh(32))
        self.facts += [z3.ULT(self.indices[-1], size)] if size else []
        return len(self.indices) - 1

    def lane_of(self, access: Access) -> Lane:
        """Any one lane of an access's tile."""
        return tuple(map(self.new_index, access.pointer.type.shape))

    def index(self, number: int | None) -> Term:
        return z3.BitVecVal(0, 32) if number is None else self.indices[number]

    def is_active(self, access: Access, lane: Lane) -> Term:
        """Whether the lane runs in the current iterations, and is not masked off."""
        conditions = [self.of(access.guard)] if access.guard else []
        for loop, inner in zip(access.loops, (*access.loops[1:], access.node), strict=False):
            conditions += [self.of(loop.guard)] if loop.guard else []
            if loop.index:
                start, stop, step = map(self.of, loop.bounds)
                index, count = self.of(loop.index), self._iteration(loop)
                reach = resized(start, 64) + count * resized(step, 64)
                rises = z3.And(step > 0, stop + (step - 1) >= stop)  # else the counter may wrap
                self.exact_if.append(rises)
                conditions += [
                    index < stop,
                    z3.Implies(rises, z3.And(start <= index, reach == resized(index, 64))),
                ]
            elif loop.condition and inner in loop.body:
                conditions.append(self.of(loop.condition))
        return z3.And(*conditions, self.of(access.mask, lane) if access.mask else True)

    def assertions(self, access: Access) -> Iterator[Term]:
        """What the assertions before an access say of the lanes used so far."""
        lanes = dict.fromkeys(lane for _, lane in self.values)
        for node in self._kernel.assumptions:
            holds = node.op is Op.ASSERT and node.serial < access.node.serial
            if holds and access.loops[: len(node.attr)] == node.attr:
                condition, guard = node.args
                shape = condition.type.shape
                for lane in (each for each in lanes if len(each) == len(shape)):
                    exists = z3.And(self.of(guard), *map(z3.ULT, map(self.index, lane), shape))
                    yield z3.Implies(exists, self.of(condition, lane))

    def models(self, node: Node) -> bool:
        if node.op in (Op.EXTSI, Op.EXTUI, Op.ADDPTR) and may_exceed_type(node.args[-1]):
            return False
        typed = (node,) if node.op is Op.LOAD else (node, *node.args)
        return all(each.type.is_int or each.type.pointer for each in typed)

    def inputs(self, node: Node, lane: Lane) -> list[Part]:
        return operands(node, lane)

    def unmodelled(self, node: Node, lane: Lane) -> Term:
        self.is_exact = False
        return z3.Bool(f"free{next(_names)}") if _bits(node) == 1 else fresh(_bits(node))

    def _constant(self, node: Node, lane: Lane) -> Term:
        value = node.attr
        if node.op is Op.PARAM:
            if node.attr in self._scalars:
                return self._scalars[node.attr]
            argument = self._launch.arguments[node.attr]
            value = argument.value if isinstance(argument, Scalar) else 0
        return (
            z3.BoolVal(bool(value)) if _bits(node) == 1 else z3.BitVecVal(int(value), _bits(node))
        )

    def _arithmetic(self, node: Node, lane: Lane, *args: Term) -> Term:
        op, bits = node.op, _bits(node)
        if op in LOGIC and bits == 1:
            return LOGIC[op](*args)
        args = tuple(z3.If(a, z3.BitVecVal(1, 1), 0) if z3.is_bool(a) else a for a in args)
        if op is Op.CMPI:
            return _COMPARISONS[node.attr](*args)
        if op is Op.ADDPTR:
            return args[0] + resized(args[1], 64) * node.type.itemsize
        if op is Op.EXTUI:
            return z3.ZeroExt(bits - args[0].size(), args[0])
        value = _ARITHMETIC[op](*args) if op in _ARITHMETIC else resized(args[0], bits)
        if op in DIVISIONS | SHIFTS:
            defined = args[1] != 0 if op in DIVISIONS else z3.ULT(args[1], bits)
            if not z3.is_true(z3.simplify(defined)):
                self.is_exact, value = False, z3.If(defined, value, fresh(bits))
        return value == 1 if bits == 1 else value

    def _load(self, node: Node, lane: Lane, pointer: Term, *_: Term) -> Term:
        access: Access = node.attr
        self.is_exact = False
        value = self._loaded(access, pointer)
        value = self.unmodelled(node, lane) if value is None else value
        if not access.mask or z3.is_bool(value):
            return value
        other = self.of(access.values[0], lane) if access.values else 0
        return z3.If(self.of(access.mask, lane), value, other)

    def _iteration(self, loop: Loop) -> Term:
        if loop not in self.iterations:
            count = self.iterations[loop] = fresh(64)
            narrow = loop.index is not None and loop.index.type.bits <= 32
            self.facts.append(z3.ULT(count, 1 << 32) if narrow else count >= 0)
            self.is_exact &= narrow
        return self.iterations[loop]

    rules = COMMON_RULES | {
        **dict.fromkeys((*_ARITHMETIC, *INTEGER_CASTS, Op.CMPI, Op.ADDPTR), _arithmetic),
        **dict.fromkeys((Op.CONST, Op.PARAM), _constant),
        Op.PROGRAM_ID: lambda self, node, lane: self.program[node.attr],
        Op.NUM_PROGRAMS: lambda self, node, lane: self.grid[node.attr],
        Op.MAKE_RANGE: lambda self, node, lane: self.index(lane[0]) + node.attr,
        Op.ITERATION: lambda self, node, lane: resized(self._iteration(node.attr), node.type.bits),
        Op.SELECT: of_operands(z3.If),
        Op.LOAD: _load,
    }


def fresh(bits: int) -> Term:
    return z3.BitVec(f"free{next(_names)}", bits)


def resized(value: Term, bits: int) -> Term:
    """The value sign-extended or truncated."""
    if bits < value.size():
        return z3.Extract(bits - 1, 0, value)
    return z3.SignExt(bits - value.size(), value) if bits > value.size() else value


def _bits(node: Node) -> int:
    return 64 if node.type.pointer else node.type.bits
