"""Integer values as polynomials, which show how an address is made of its indices at any size."""

import operator
from collections.abc import Callable, Iterator
from enum import IntEnum
from math import prod
from typing import NamedTuple

from maskwright.ir.dataflow import only_advances
from maskwright.ir.nodes import Carry, Node
from maskwright.launch import Launch, Scalar

Monomial = tuple[int, ...]  # atoms, by number and in order
Polynomial = dict[Monomial, int]
# For each axis of a value, the axis of the access's tile that it runs along, if any.
Axes = tuple[int | None, ...]

_TRANSPARENT = ("same", "extsi", "extui", "trunci", "bitcast")
_SIGNS = {"addi": 1, "subi": -1, "addptr": 1}
_ELEMENTWISE = {
    *(*_TRANSPARENT, *_SIGNS, "muli", "cmpi", "select", "andi", "ori", "xori", "shli", "shrsi"),
    *("divsi", "remsi", "divui", "remui", "minsi", "maxsi", "minui", "maxui", "shrui", "absi"),
}
_ON_SIZES: dict[str, Callable[[int, int], int]] = {
    "divsi": operator.floordiv,
    "remsi": operator.mod,
    "minsi": min,
    "maxsi": max,
}
_REGROUPING = ("reshape", "reduce", "split", "gather", "dot")


class Motion(IntEnum):
    FIXED = 0  # the same throughout the launch
    DATA = 1  # one number that was loaded, such as a length
    MOVING = 2  # it goes with the program, the iteration or the lane


class Atom(NamedTuple):
    op: str  # a node's, or "lane", or "iteration"
    motion: Motion
    value: int | None = None  # in this launch, where the parameters fix it
    within: frozenset[str] = frozenset()  # the ops of the moving atoms that it is computed from


class Step(NamedTuple):
    """What one step of an index adds to an address."""

    monomial: Monomial
    factor: int


class Algebra:
    def __init__(self, launch: Launch) -> None:
        self.atoms: list[Atom] = []
        self._launch = launch
        self._numbers: dict[object, int] = {}
        self._known: dict[tuple[Node, Axes], Polynomial] = {}

    def of(self, node: Node, axes: Axes = ()) -> Polynomial:
        """A pointer counts in elements. Wrap is left out."""
        key = node, fitted(node, axes)
        if key not in self._known:
            self._known[key] = self._expand(*key)
        return self._known[key]

    def motion(self, monomial: Monomial) -> Motion:
        return max((self.atoms[atom].motion for atom in monomial), default=Motion.FIXED)

    def varying(self, value: Polynomial) -> Polynomial:
        """The terms that move or, where none does, those that were loaded."""
        most = max(Motion.DATA, *map(self.motion, value), Motion.FIXED)
        return {term: factor for term, factor in value.items() if self.motion(term) == most}

    def ops(self, value: Polynomial) -> set[str]:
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

    def _expand(self, node: Node, axes: Axes) -> Polynomial:
        op = node.op
        if op == "const" and node.type.is_int:
            return plus({}, {(): node.attr})
        if op == "make_range":
            lane = {} if axes[0] is None else self._atom(axes, Atom("lane", Motion.MOVING))
            return plus(lane, {(): node.attr})
        if op == "index":
            start, _, step = map(self.of, node.attr.bounds)
            return plus(start, times(step, self._atom(node.attr, Atom("iteration", Motion.MOVING))))
        if op == "carried":
            return self._carried(node.attr, axes)
        if op == "permute" or op in _ELEMENTWISE:
            return self._combine(node, [self.of(*each) for each in operands(node, axes)])
        if op == "param":
            given = self._launch.arguments[node.attr]
            is_size = isinstance(given, Scalar) and node.type.is_int
            value = int(given.value) if isinstance(given, Scalar) and is_size else None
            return self._atom(node, Atom(op, Motion.FIXED, value))
        if op in ("program_id", "num_programs"):
            motion = Motion.MOVING if op == "program_id" else Motion.FIXED
            return self._atom((op, node.attr), Atom(op, motion))
        is_scalar = all(axis is None for axis in axes)
        return self._atom((node, axes), Atom(op, Motion.DATA if is_scalar else Motion.MOVING))

    def _combine(self, node: Node, args: list[Polynomial]) -> Polynomial:
        if node.op == "permute" or node.op in _TRANSPARENT:
            return args[0]
        if node.op in _SIGNS:
            return plus(args[0], args[1], _SIGNS[node.op])
        if node.op == "muli":
            return times(*args)
        motion = max((self.motion(term) for arg in args for term in arg), default=Motion.FIXED)
        key = (node.op, node.attr, *(frozenset(arg.items()) for arg in args))
        inner = [self.atoms[atom] for arg in args for term in arg for atom in term]
        moving = (atom for atom in inner if atom.motion == Motion.MOVING)
        within = frozenset(op for atom in moving for op in (atom.op, *atom.within))
        return self._atom(key, Atom(node.op, motion, self._computed(node.op, args), within))

    def _computed(self, op: str, args: list[Polynomial]) -> int | None:
        numbers = [self.number(arg) for arg in args]
        sizes = [number for number in numbers if number is not None and number > 0]
        return _ON_SIZES[op](*sizes) if op in _ON_SIZES and len(sizes) == 2 else None

    def _carried(self, carry: Carry, axes: Axes) -> Polynomial:
        own = self._atom((carry, axes), Atom("carried", Motion.MOVING))
        if not only_advances(carry):
            return own
        # What one iteration adds is found with the variable itself held as an atom.
        outer, self._known = self._known, {**self._known, (carry.inside, axes): own}
        amount = plus(self.of(carry.next, axes), own, -1)
        self._known = outer
        iteration = self._atom(carry.loop, Atom("iteration", Motion.MOVING))
        if any(self.motion(term) == Motion.MOVING for term in amount):
            return own
        return plus(self.of(carry.initial, axes), times(amount, iteration))

    def _atom(self, key: object, atom: Atom) -> Polynomial:
        if key not in self._numbers:
            self._numbers[key] = len(self.atoms)
            self.atoms.append(atom)
        return {(self._numbers[key],): 1}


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


def fitted(node: Node, axes: Axes) -> Axes:
    """The axes of a tile that a value is broadcast to, cut down to the value's own."""
    shape = node.type.shape
    own = ((None,) * len(shape) + axes)[len(axes) :]
    return tuple(axis if size > 1 else None for axis, size in zip(own, shape, strict=True))


def operands(node: Node, axes: Axes) -> list[tuple[Node, Axes]]:
    if node.op == "permute":
        axes = tuple(axes[axis] for axis in node.attr)
    elif node.op in _REGROUPING:
        axes = ()
    return [(arg, fitted(arg, axes)) for arg in node.args]


def parts(node: Node, axes: Axes, stop: tuple[str, ...] = ()) -> Iterator[tuple[Node, Axes]]:
    """A value and all that it is computed from, not looking behind the ops in `stop`."""
    pending = [(node, fitted(node, axes))]
    seen = set(pending)
    for part in pending:
        yield part
        if part[0].op not in stop:
            new = [each for each in dict.fromkeys(operands(*part)) if each not in seen]
            seen.update(new)
            pending += new
