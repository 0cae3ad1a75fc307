"""Appends nodes to a kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from maskwright.ir.induction import find_bounds
from maskwright.ir.nodes import Access, Carry, Kernel, Loop, Node, Step
from maskwright.ir.ops import Op
from maskwright.ir.types import BOOL, I32, Type
from maskwright.model.facts import AccessForm, AccessKind
from maskwright.model.reasons import Reason


class Builder:
    def __init__(self) -> None:
        self.kernel = Kernel()
        self.label = ""
        self.guard: Node | None = None
        self.loops: tuple[Loop, ...] = ()
        self.callers: tuple[str, ...] = ()
        self.constants: dict[tuple[object, Type], Node] = {}
        self._steps = self.kernel.body
        self._serial = 0

    def make(self, op: Op, args: tuple[Node, ...], type_: Type, attr: Any = None) -> Node:
        """A node that no step computes."""
        self._serial += 1
        if len(type_.shape) > self.kernel.rank:
            self.kernel.rank = len(type_.shape)
        return Node(op, args, type_, attr, self.label, self._serial, self.callers)

    def emit(self, op: Op, args: tuple[Node, ...], type_: Type, attr: Any = None) -> Node:
        node = self.make(op, args, type_, attr)
        self._steps.append(node)
        return node

    def constant(self, value: int | float, type_: Type) -> Node:
        key = (repr(value), type_)
        if key not in self.constants:
            self.constants[key] = self.make(Op.CONST, (), type_, value)
            self.constants[key].serial = 0  # constants stand before everything else
        return self.constants[key]

    def opaque(self, type_: Type, reason: Reason) -> Node:
        return self.emit(Op.OPAQUE, (), type_, reason)

    def arange(self, size: int) -> Node:
        return self.emit(Op.MAKE_RANGE, (), Type(I32.element, (size,)), 0)

    def permute(self, value: Node, axes: tuple[int, ...], shape: tuple[int, ...]) -> Node:
        return self.emit(Op.PERMUTE, (value,), value.type._replace(shape=shape), axes)

    def both(self, left: Node | None, right: Node) -> Node:
        return self.emit(Op.ANDI, (left, right), right.type) if left else right

    def negate(self, condition: Node) -> Node:
        return self.emit(Op.XORI, (condition, self.constant(1, BOOL)), condition.type)

    def select(self, condition: Node, chosen: Node, other: Node) -> Node:
        if chosen is other:
            return chosen
        return self.emit(Op.SELECT, (condition, chosen, other), chosen.type)

    def access(
        self,
        kind: AccessKind,
        pointer: Node,
        mask: Node | None,
        values: tuple[Node, ...],
        operation: str = "",
        form: AccessForm = "pointer",
    ) -> Node:
        if mask and mask.op is Op.CONST and mask.attr:
            mask = None
        index = len(self.kernel.accesses)
        access = Access(
            index,
            kind,
            form,
            pointer,
            mask,
            self.guard,
            values,
            operation,
            self.loops,
        )
        element = pointer.type.of(pointer.type.element)
        access.node = self.emit(Op(kind), (*access.inputs, *values), element, access)
        self.kernel.accesses.append(access)
        return access.node

    def assumption(self, op: Op, condition: Node) -> None:
        guard = self.guard or self.constant(1, BOOL)
        self.kernel.assumptions.append(self.emit(op, (condition, guard), BOOL, self.loops))

    def open_loop(self, initial: list[Node]) -> Loop:
        loop = Loop(self.label, self.guard, len(self.loops), self._serial + 1)
        for value in initial:
            carry = Carry(loop, value)
            carry.inside = self.make(Op.CARRIED, (), value.type, carry)
            loop.carries.append(carry)
        return loop

    def close_loop(self, loop: Loop, following: list[Node]) -> list[Node]:
        """Append the loop, and return the values of its variables after it."""
        for carry, value in zip(loop.carries, following, strict=True):
            carry.next = value
            carry.inside.args = (carry.initial, value)
        find_bounds(loop, self._steps)
        self._steps.append(loop)
        self.kernel.loops.append(loop)
        for carry, value in zip(loop.carries, following, strict=True):
            carry.result = self.make(Op.RESULT, (carry.inside, *loop.controls), value.type, carry)
        return [c.initial if c.next is c.inside else c.result for c in loop.carries]

    @contextmanager
    def inside(self, steps: list[Step], loop: Loop | None = None) -> Iterator[None]:
        outer = self._steps, self.guard, self.loops, self.label
        self._steps, self.guard = steps, None
        self.loops += (loop,) if loop else ()
        try:
            yield
        finally:
            self._steps, self.guard, self.loops, self.label = outer

    @contextmanager
    def guarded(self, condition: Node | None) -> Iterator[None]:
        outer, label = self.guard, self.label
        self.guard = self.both(outer, condition) if condition else outer
        try:
            yield
        finally:
            self.guard, self.label = outer, label
