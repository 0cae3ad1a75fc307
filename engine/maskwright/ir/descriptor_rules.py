"""The copy engine's rules for a tensor descriptor, as conditions that nothing else reads."""

from collections.abc import Iterator, Sequence
from typing import Any

from maskwright.ir.block_pointers import BlockPointer, widen
from maskwright.ir.builder import Builder
from maskwright.ir.nodes import Node, Requirement
from maskwright.ir.ops import Op
from maskwright.ir.types import BOOL, I64

UNIT = 16  # bytes


def require(build: Builder, window: BlockPointer, starts: Sequence[Node]) -> None:
    """Adds those of the latest access."""
    access, guard = build.kernel.accesses[-1], build.guard or build.constant(1, BOOL)
    for kind, axis, condition, number in _conditions(build, window, starts, access.kind != "load"):
        node = build.emit(Op.ASSUME, (condition, guard, number), BOOL, build.loops)
        build.kernel.requirements.append(Requirement(kind, axis, access, node))


def _conditions(
    build: Builder, window: BlockPointer, starts: Sequence[Node], writes: bool
) -> Iterator[tuple[Any, int, Node, Node]]:
    def wide(value: Node | int) -> Node:
        return build.constant(value, I64) if isinstance(value, int) else widen(build, value)

    def apply(op: Op, left: Node, right: Node | int) -> Node:
        return build.emit(op, (wide(left), wide(right)), I64)

    def compare(left: Node, predicate: str, right: Node | int) -> Node:
        return build.emit(Op.CMPI, (wide(left), wide(right)), BOOL, predicate)

    def either(left: Node, right: Node) -> Node:
        return build.emit(Op.ORI, (left, right), BOOL)

    def in_bytes(count: Node) -> Node:
        return apply(Op.MULI, count, window.base.type.itemsize)

    def is_whole(size: Node) -> Node:
        return compare(apply(Op.ANDI, size, UNIT - 1), "eq", 0)

    last = len(window.block) - 1
    excess = apply(Op.ANDI, build.emit(Op.PTR_TO_INT, (window.base,), I64), UNIT - 1)
    yield "base", 0, compare(excess, "eq", 0), excess
    box = in_bytes(wide(window.block[last]))
    yield "box", last, compare(box, "sge", UNIT), box
    for axis, (size, start) in enumerate(zip(window.shape, starts, strict=True)):
        yield "extent", axis, compare(size, "sgt", 0), size
        if axis < last:
            stride = in_bytes(window.strides[axis])
            yield "stride", axis, either(is_whole(stride), compare(size, "sle", 1)), stride
        if writes and not start.type.shape:
            yield "sign", axis, compare(start, "sge", 0), start
    start, size = starts[last], window.shape[last]
    yield "offset", last, is_whole(offset := in_bytes(start)), offset
    if writes:
        ends_inside = compare(apply(Op.ADDI, start, window.block[last]), "sle", size)
        misses_end = either(ends_inside, compare(start, "sge", size))
        yield "tail", last, either(misses_end, is_whole(row := in_bytes(size))), row
