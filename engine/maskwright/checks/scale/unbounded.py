"""One lane of one program as Z3 integers that never wrap: what the author meant.

`analysis.symbolic` models what the GPU does, in bit-vectors, which are too slow for a search over
sizes. Lanes that divide a negative number, or by zero, are left out: there the two disagree.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import z3

from maskwright.ir.dataflow import only_advances
from maskwright.ir.nodes import Access, Carry, Loop, Node

Term = Any
Lane = tuple[Term, ...]

_RULES: dict[str, Callable[..., Term]] = {
    **dict.fromkeys(("same", "extsi", "extui", "trunci", "bitcast"), lambda value: value),
    **dict.fromkeys(("divsi", "divui"), operator.truediv),
    **dict.fromkeys(("remsi", "remui"), operator.mod),
    **dict.fromkeys(("maxsi", "maxui"), lambda a, b: z3.If(a > b, a, b)),
    **dict.fromkeys(("minsi", "minui"), lambda a, b: z3.If(a < b, a, b)),
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "select": z3.If,
}
_LOGIC = {"andi": z3.And, "ori": z3.Or, "xori": z3.Xor}
_ARITHMETIC = ("addi", "subi", "muli", "shli", "carried", "trunci")


class NoRule(Exception):
    """An integer comes from an operation that is not modelled."""


class Unbounded:
    def __init__(self, scalars: Mapping[int, Term], grid: Lane, most_loaded: Term) -> None:
        """`scalars` has every integer argument by position. Loaded integers are indices."""
        self._scalars, self._grid, self._most_loaded = scalars, grid, most_loaded
        self.facts: list[Term] = []
        self._program = [self._below(size) for size in grid]
        # The results of 32-bit arithmetic so far, operands first.
        self.narrow: list[tuple[Node, Term]] = []
        self._iterations: dict[Loop, Term] = {}
        self._terms: dict[tuple[object, ...], Term] = {}
        self._zero = z3.IntVal(0)

    def lane_of(self, access: Access) -> Lane:
        return tuple(map(self._below, access.pointer.type.shape))

    def is_active(self, access: Access, lane: Lane) -> Term:
        guards = (access.guard, *(loop.guard for loop in access.loops))
        conditions = [self.term(node, lane) for node in (access.mask, *guards) if node]
        for loop in access.loops:
            if loop.index:
                conditions.append(self.term(loop.index) < self.term(loop.bounds[1]))
            elif loop.condition:
                conditions.append(self.term(loop.condition))
        return z3.And(conditions)

    def term(self, node: Node, lane: Lane = ()) -> Term:
        """A pointer is its offset in bytes. Raises NoRule."""
        own = zip(lane[len(lane) - len(node.type.shape) :], node.type.shape, strict=False)
        lane = tuple(at if size > 1 else self._zero for at, size in own)
        key = (node, *(at.get_id() for at in lane))
        if key not in self._terms:
            is_flag = node.type.is_int and node.type.bits == 1
            value = self._terms[key] = (self._flag if is_flag else self._number)(node, lane)
            if node.op in _ARITHMETIC and node.type.is_int and node.type.bits == 32:
                self.narrow.append((node, value))
        return self._terms[key]

    def _flag(self, node: Node, lane: Lane) -> Term:
        """A condition that is not modelled may go either way."""
        if node.op == "const":
            return z3.BoolVal(bool(node.attr))
        if node.op == "permute":
            return self._permuted(node, lane)
        rule = _LOGIC.get(node.op) or (_RULES[node.op] if node.op in ("same", "select") else None)
        if node.op == "cmpi" and node.args[0].type.bits > 1:
            rule = getattr(operator, node.attr[-2:])
        try:
            return rule(*(self.term(arg, lane) for arg in node.args)) if rule else z3.FreshBool()
        except NoRule:
            return z3.FreshBool()

    def _number(self, node: Node, lane: Lane) -> Term:
        if not (node.type.is_int or node.type.pointer):
            raise NoRule
        match node.op:
            case "const":
                return z3.IntVal(node.attr)
            case "param":
                return self._scalars.get(node.attr, self._zero)
            case "program_id" | "num_programs":
                return (self._program if node.op == "program_id" else self._grid)[node.attr]
            case "make_range":
                return lane[0] + node.attr
            case "permute":
                return self._permuted(node, lane)
            case "load":
                return self._below(self._most_loaded)
            case "index":
                start, _, step = map(self.term, node.attr.bounds)
                return start + self._iteration(node.attr) * step
            case "carried":
                return self._carried(node.attr, lane)
            case "addptr" | "shli":
                return self._scaled(node, *(self.term(arg, lane) for arg in node.args))
        if node.op not in _RULES:
            raise NoRule
        args = [self.term(arg, lane) for arg in node.args]
        if node.op != "select":
            args = [z3.If(arg, 1, 0) if z3.is_bool(arg) else arg for arg in args]
        if node.op.startswith(("div", "rem")):
            self.facts += [args[0] >= 0, args[1] > 0]
        return _RULES[node.op](*args)

    def _permuted(self, node: Node, lane: Lane) -> Term:
        return self.term(node.args[0], tuple(lane[axis] for axis in node.attr))

    def _scaled(self, node: Node, left: Term, right: Term) -> Term:
        if node.op == "addptr":
            return left + right * node.type.itemsize
        if not z3.is_int_value(right) or not 0 <= right.as_long() < 64:
            raise NoRule
        return left * (1 << right.as_long())

    def _carried(self, carry: Carry, lane: Lane) -> Term:
        """A variable to which each iteration adds one amount."""
        following = carry.next
        if following is carry.inside:
            return self.term(carry.initial, lane)
        direct = following.op in ("addi", "addptr") and following.args[0] is carry.inside
        if not (direct and only_advances(carry)):
            raise NoRule
        unit = following.type.itemsize if following.op == "addptr" else 1
        amount = self.term(following.args[1], lane) * unit
        return self.term(carry.initial, lane) + self._iteration(carry.loop) * amount

    def _iteration(self, loop: Loop) -> Term:
        if loop not in self._iterations:
            self._iterations[loop] = z3.FreshInt()
            self.facts.append(self._iterations[loop] >= 0)
        return self._iterations[loop]

    def _below(self, limit: Term) -> Term:
        value = z3.FreshInt()
        self.facts += [value >= 0, value < limit]
        return value
