"""Integer values as polynomials, which show how an address is made of its indices at any size."""

import operator
from collections.abc import Callable
from enum import IntEnum
from math import prod
from typing import NamedTuple

from maskwright.analysis.symbolic.walker import COMMON_RULES, Lane, Walker, of_operands
from maskwright.ir.nodes import Node
from maskwright.ir.ops import BITWISE, DIVISIONS, EXTREMES, INTEGER_CASTS, SHIFTS, Op
from maskwright.model.launch import Launch, Scalar

Monomial = tuple[int, ...]  # atoms, by number and in order
Polynomial = dict[Monomial, int]

_ON_SIZES: dict[Op, Callable[[int, int], int]] = {
    Op.DIVSI: operator.floordiv,
    Op.REMSI: operator.mod,
    Op.MINSI: min,
    Op.MAXSI: max,
}


class Motion(IntEnum):
    FIXED = 0  # the same throughout the launch
    DATA = 1  # one number that was loaded, such as a length
    MOVING = 2  # it goes with the program, the iteration or the lane


class Atom(NamedTuple):
    op: Op
    motion: Motion
    value: int | None = None  # in this launch, where the parameters fix it
    within: frozenset[Op] = frozenset()  # the ops of the moving atoms that it is computed from


class Step(NamedTuple):
    """What one step of an index adds to an address."""

    monomial: Monomial
    factor: int


class Polynomials(Walker[Polynomial]):
    """Nodes as polynomials over atoms. A pointer counts in elements, and nothing wraps."""

    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self.atoms: list[Atom] = []
        self._launch = launch
        self._numbers: dict[object, int] = {}

    def motion(self, monomial: Monomial) -> Motion:
        return max((self.atoms[atom].motion for atom in monomial), default=Motion.FIXED)

    def varying(self, value: Polynomial) -> Polynomial:
        """The terms that move or, where none does, those that were loaded."""
        most = max(Motion.DATA, *map(self.motion, value), Motion.FIXED)
        return {term: factor for term, factor in value.items() if self.motion(term) == most}

    def ops(self, value: Polynomial) -> set[Op]:
        return {self.atoms[atom].op for term in value for atom in term}

    def number(self, value: Polynomial) -> int | None:
        """The value in this launch, if it is made of parameters alone."""
        if any(self.atoms[atom].value is None for term in value for atom in term):
            return None
        return sum(self.weight(term, factor) for term, factor in value.items())

    def weight(self, term: Monomial, factor: int) -> int:
        """A term's factor, times the parameters in it."""
        values = (self.atoms[atom].value for atom in term)
        return factor * prod(value for value in values if value is not None)

    def models(self, node: Node) -> bool:
        return node.op is not Op.CONST or node.type.is_int

    def unmodelled(self, node: Node, lane: Lane) -> Polynomial:
        moves = node.op is Op.CARRIED or any(axis is not None for axis in lane)
        return self._atom((node, lane), Atom(node.op, Motion.MOVING if moves else Motion.DATA))

    def _parameter(self, node: Node, lane: Lane) -> Polynomial:
        given = self._launch.arguments[node.attr]
        value = int(given.value) if isinstance(given, Scalar) and node.type.is_int else None
        return self._atom(node, Atom(node.op, Motion.FIXED, value))

    def _range(self, node: Node, lane: Lane) -> Polynomial:
        index = {} if lane[0] is None else self._atom(lane, Atom(node.op, Motion.MOVING))
        return plus(index, {(): node.attr})

    def _coordinate(self, node: Node, lane: Lane) -> Polynomial:
        motion = Motion.FIXED if node.op is Op.NUM_PROGRAMS else Motion.MOVING
        return self._atom((node.op, node.attr), Atom(node.op, motion))

    def _nonlinear(self, node: Node, lane: Lane, *args: Polynomial) -> Polynomial:
        motion = max((self.motion(term) for arg in args for term in arg), default=Motion.FIXED)
        key = (node.op, node.attr, *(frozenset(arg.items()) for arg in args))
        inner = [self.atoms[atom] for arg in args for term in arg for atom in term]
        moving = (atom for atom in inner if atom.motion == Motion.MOVING)
        within = frozenset(op for atom in moving for op in (atom.op, *atom.within))
        sizes = [number for number in map(self.number, args) if number and number > 0]
        value = _ON_SIZES[node.op](*sizes) if node.op in _ON_SIZES and len(sizes) == 2 else None
        return self._atom(key, Atom(node.op, motion, value, within))

    def _atom(self, key: object, atom: Atom) -> Polynomial:
        if key not in self._numbers:
            self._numbers[key] = len(self.atoms)
            self.atoms.append(atom)
        return {(self._numbers[key],): 1}

    rules = COMMON_RULES | {
        **dict.fromkeys(DIVISIONS | BITWISE | SHIFTS | EXTREMES, _nonlinear),
        **dict.fromkeys((Op.CMPI, Op.SELECT, Op.ABSI), _nonlinear),
        **dict.fromkeys((Op.PROGRAM_ID, Op.NUM_PROGRAMS, Op.ITERATION), _coordinate),
        **dict.fromkeys(INTEGER_CASTS, of_operands(lambda value: value)),
        **dict.fromkeys((Op.ADDI, Op.ADDPTR), of_operands(lambda a, b: plus(a, b))),
        Op.SUBI: of_operands(lambda a, b: plus(a, b, -1)),
        Op.MULI: of_operands(lambda a, b: times(a, b)),
        Op.CONST: lambda self, node, lane: plus({}, {(): node.attr}),
        Op.PARAM: _parameter,
        Op.MAKE_RANGE: _range,
        Op.LOAD: None,
    }


def plus(left: Polynomial, right: Polynomial, sign: int = 1) -> Polynomial:
    total = {term: left.get(term, 0) + sign * right.get(term, 0) for term in left | right}
    return {term: factor for term, factor in total.items() if factor}


def times(left: Polynomial, right: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for term, factor in left.items():
        total = plus(total, {tuple(sorted(term + t)): factor * f for t, f in right.items()})
    return total


def step_of(address: Polynomial, index: Polynomial) -> Step | None:
    """The stride by which an address holds every term of an index, if there is one."""
    if not index:
        return None
    first = max(index, key=len)
    for term, factor in address.items():
        rest = list(term)
        for atom in first:
            if atom not in rest:
                break
            rest.remove(atom)
        else:
            step = Step(tuple(rest), factor // index[first])
            if step.factor and scaled(index, step).items() <= address.items():
                return step
    return None


def scaled(value: Polynomial, step: Step) -> Polynomial:
    return times(value, {step.monomial: step.factor})
