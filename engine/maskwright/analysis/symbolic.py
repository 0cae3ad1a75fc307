"""One lane of one program as Z3 terms. Integers wrap at their width, and division truncates."""

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import z3

from maskwright.ir.dataflow import only_advances
from maskwright.ir.nodes import Access, Carry, Kernel, Loop, Node, reachable
from maskwright.launch import Launch, Scalar

Term = Any  # a Z3 bit-vector or boolean; a pointer is its offset in bytes, in 64 bits
Lane = tuple[Term, ...]

_BINARY: dict[str, Callable[[Term, Term], Term]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "maxsi": lambda a, b: z3.If(a > b, a, b),
    "minsi": lambda a, b: z3.If(a < b, a, b),
    "maxui": lambda a, b: z3.If(z3.UGT(a, b), a, b),
    "minui": lambda a, b: z3.If(z3.ULT(a, b), a, b),
}
_DIVISIONS = {"divsi": operator.truediv, "remsi": z3.SRem, "divui": z3.UDiv, "remui": z3.URem}
_SHIFTS = {"shli": operator.lshift, "shrsi": operator.rshift, "shrui": z3.LShR}
_LOGIC = {"andi": z3.And, "ori": z3.Or, "xori": z3.Xor}
_COMPARISONS = {
    **{name: getattr(operator, name) for name in ("eq", "ne")},
    **{f"s{name}": getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    **{f"u{name}": getattr(z3, f"U{name.upper()}") for name in ("lt", "le", "gt", "ge")},
}
_ZERO = z3.BitVecVal(0, 32)
_FROM_OPERANDS = {
    *(*_BINARY, *_DIVISIONS, *_SHIFTS),
    *("same", "bitcast", "select", "cmpi", "addptr", "absi", "extsi", "extui", "trunci"),
}
_CHANGING = ("index", "load", "atomic", "opaque")  # from one iteration to the next
_names = itertools.count()


class Symbolic:
    """What has no rule becomes a free variable, so the terms allow at least what the GPU does."""

    def __init__(
        self,
        kernel: Kernel,
        launch: Launch,
        scalars: Mapping[int, Term] | None = None,
        grid: tuple[Term, Term, Term] | None = None,
        loaded: Callable[[Access, Term], Term | None] = lambda access, offset: None,
    ) -> None:
        """`scalars`, by position, and `grid` replace the launch's. `loaded` may model memory."""
        self._kernel, self._launch, self._loaded = kernel, launch, loaded
        self._scalars = scalars or {}
        self.grid = grid or tuple(z3.BitVecVal(size, 32) for size in launch.grid)
        self.program = [fresh(32) for _ in range(3)]
        self.iterations: dict[Loop, Term] = {}  # counted from 0, in 64 bits
        self.facts = [
            z3.And(at >= 0, at < size) for at, size in zip(self.program, self.grid, strict=True)
        ]
        self.is_exact = True  # no free variable stands in for a value, so a model is a real lane
        self._terms: dict[tuple[object, ...], tuple[Term, Lane]] = {}

    def lane_of(self, access: Access) -> Lane:
        """Any one lane of an access's tile."""
        lane = tuple(fresh(32) for _ in access.pointer.type.shape)
        self.facts += map(z3.ULT, lane, access.pointer.type.shape)
        return lane

    def runs(self, access: Access) -> Term:
        """Whether the program gets to an access in the current iterations."""
        conditions = [self.term(access.guard)] if access.guard else []
        for loop, inner in zip(access.loops, (*access.loops[1:], access.node), strict=False):
            conditions += [self.term(loop.guard)] if loop.guard else []
            if loop.index:
                start, stop, step = map(self.term, loop.bounds)
                index, count = self.term(loop.index), self._iteration(loop)
                reach = resized(start, 64) + count * resized(step, 64)
                conditions += [
                    index < stop,
                    z3.Implies(step > 0, z3.And(start <= index, reach == resized(index, 64))),
                ]
            elif loop.condition and inner in loop.body:
                conditions.append(self.term(loop.condition))
        return z3.And(conditions)

    def is_active(self, access: Access, lane: Lane) -> Term:
        return z3.And(self.runs(access), self.term(access.mask, lane) if access.mask else True)

    def promises(self, access: Access, assumptions: bool = True) -> Iterator[Term]:
        """What assertions before an access, and assumptions, say of the lanes used so far."""
        lanes = {tuple(at.get_id() for at in lane): lane for _, lane in self._terms.values()}
        for node in self._kernel.promises:
            holds = assumptions if node.op == "assume" else node.serial < access.node.serial
            if holds and access.loops[: len(node.attr)] == node.attr:
                condition, guard = node.args
                shape = condition.type.shape
                for lane in lanes.values() if shape else [()]:
                    if len(lane) == len(shape):
                        exists = z3.And(self.term(guard), *map(z3.ULT, lane, shape))
                        yield z3.Implies(exists, self.term(condition, lane))

    def term(self, node: Node, lane: Lane = ()) -> Term:
        """A node's value in one lane. A pointer must derive from a single parameter."""
        shape = node.type.shape
        own = zip(lane[len(lane) - len(shape) :], shape, strict=False)
        lane = tuple(at if size > 1 else _ZERO for at, size in own)
        key = (node, *(at.get_id() for at in lane))
        if key not in self._terms:
            known = self._translate(node, lane) if node.type.is_int or node.type.pointer else None
            self._terms[key] = (self._free(node) if known is None else known, lane)
        return self._terms[key][0]

    def _translate(self, node: Node, lane: Lane) -> Term | None:
        op, bits = node.op, 64 if node.type.pointer else node.type.bits
        if op in ("const", "param"):
            return self._given(node, bits)
        if op in ("program_id", "num_programs"):
            return (self.program if op == "program_id" else self.grid)[node.attr]
        if op == "make_range":
            return lane[0] + node.attr
        if op == "permute":
            return self.term(node.args[0], tuple(lane[axis] for axis in node.attr))
        if op == "index":
            start, _, step = map(self.term, node.attr.bounds)
            return start + resized(self._iteration(node.attr), bits) * step
        if op == "carried":
            return self._carried(node.attr, lane)
        if op == "load":
            return self._load(node.attr, lane)
        if op not in _FROM_OPERANDS or not all(a.type.is_int or a.type.pointer for a in node.args):
            return None
        args = [self.term(arg, lane) for arg in node.args]
        return self._compute(node, args, bits)

    def _compute(self, node: Node, args: list[Term], bits: int) -> Term | None:
        op = node.op
        if op in ("same", "bitcast"):
            return args[0]
        if op == "select":
            return z3.If(*args)
        if op in _LOGIC and bits == 1:
            return _LOGIC[op](*args)
        args = [
            z3.If(a, z3.BitVecVal(1, 1), z3.BitVecVal(0, 1)) if z3.is_bool(a) else a for a in args
        ]
        if op == "cmpi":
            return _COMPARISONS[node.attr](*args)
        if op == "addptr":
            return args[0] + resized(args[1], 64) * node.type.itemsize
        if op in _BINARY:
            value = _BINARY[op](*args)
        elif op in _DIVISIONS:
            value = self._where_defined(args[1] != 0, _DIVISIONS[op](*args))
        elif op in _SHIFTS:
            value = self._where_defined(z3.ULT(args[1], bits), _SHIFTS[op](*args))
        elif op == "absi":
            value = z3.If(args[0] < 0, -args[0], args[0])
        else:
            value = (
                z3.ZeroExt(bits - args[0].size(), args[0])
                if op == "extui"
                else resized(args[0], bits)
            )
        return value == 1 if bits == 1 else value

    def _given(self, node: Node, bits: int) -> Term:
        if node.op == "param" and node.attr in self._scalars:
            return self._scalars[node.attr]
        value = node.attr
        if node.op == "param":
            argument = self._launch.arguments[node.attr]
            value = argument.value if isinstance(argument, Scalar) else 0
        return z3.BoolVal(bool(value)) if bits == 1 else z3.BitVecVal(int(value), bits)

    def _load(self, access: Access, lane: Lane) -> Term | None:
        self.is_exact = False
        value = self._loaded(access, self.term(access.pointer, lane))
        value = self._free(access.node) if value is None else value
        if not access.mask or z3.is_bool(value):
            return value
        other = self.term(access.values[0], lane) if access.values else 0
        return z3.If(self.term(access.mask, lane), value, other)

    def _carried(self, carry: Carry, lane: Lane) -> Term | None:
        """A variable to which each iteration adds the same amount."""
        if not only_advances(carry):
            return None
        loop, node, amount = carry.loop, carry.next, 0
        while node is not carry.inside:
            if node.op not in ("addi", "subi", "addptr"):
                return None
            chain, step = node.args
            if carry.inside in reachable([step], since=loop.first_serial):
                chain, step = step, chain
            within = reachable([step], since=loop.first_serial)
            if any(n.op in _CHANGING and n.serial >= loop.first_serial for n in within):
                return None
            value = self.term(step, lane)
            if node.op == "addptr":
                value = resized(value, 64) * node.type.itemsize
            node, amount = chain, amount - value if node.op == "subi" else amount + value
        initial = self.term(carry.initial, lane)
        return initial + resized(self._iteration(loop), initial.size()) * amount

    def _iteration(self, loop: Loop) -> Term:
        if loop not in self.iterations:
            count = self.iterations[loop] = fresh(64)
            narrow = loop.index is not None and loop.index.type.bits <= 32
            self.facts.append(z3.ULT(count, 1 << 32) if narrow else count >= 0)
            self.is_exact &= narrow
        return self.iterations[loop]

    def _where_defined(self, defined: Term, value: Term) -> Term:
        if z3.is_true(z3.simplify(defined)):
            return value
        self.is_exact = False
        return z3.If(defined, value, fresh(value.size()))

    def _free(self, node: Node) -> Term:
        self.is_exact = False
        if node.type.is_int and node.type.bits == 1:
            return z3.Bool(f"free{next(_names)}")
        return fresh(64 if node.type.pointer else node.type.bits)


def fresh(bits: int) -> Term:
    return z3.BitVec(f"free{next(_names)}", bits)


def resized(value: Term, bits: int) -> Term:
    """Sign-extended or truncated."""
    extra = bits - value.size()
    return (
        z3.SignExt(extra, value)
        if extra > 0
        else z3.Extract(bits - 1, 0, value)
        if extra
        else value
    )
