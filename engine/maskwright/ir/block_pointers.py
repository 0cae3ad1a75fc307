"""Block pointers and tensor descriptors, rewritten as plain pointers with masks."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace

from maskwright.ir.builder import Builder
from maskwright.ir.nodes import Node
from maskwright.ir.ops import Op
from maskwright.ir.types import I64, Type


@dataclass(frozen=True)
class BlockPointer:
    base: Node
    shape: tuple[Node, ...]
    strides: tuple[Node, ...]
    offsets: tuple[Node, ...]  # a descriptor has none
    block: tuple[int, ...]
    pads_zero: bool = False  # a descriptor that is known not to pad with NaN


Operand = Node | BlockPointer


def nodes_of(operands: Sequence[Operand]) -> list[Node]:
    nodes: list[Node] = []
    for each in operands:
        if isinstance(each, BlockPointer):
            nodes += (each.base, *each.shape, *each.strides, *each.offsets)
        else:
            nodes.append(each)
    return nodes


def regroup(nodes: Sequence[Node], like: Sequence[Operand]) -> list[Operand]:
    """The inverse of `nodes_of`."""
    remaining = iter(nodes)
    return [
        _refill(each, remaining) if isinstance(each, BlockPointer) else next(remaining)
        for each in like
    ]


def advanced(build: Builder, window: BlockPointer, steps: Sequence[Node]) -> BlockPointer:
    moved = zip(window.offsets, steps, strict=True)
    offsets = tuple(build.emit(Op.ADDI, (at, widen(build, by)), I64) for at, by in moved)
    return replace(window, offsets=offsets)


def block_pointer(build: Builder, operands: Sequence[Node], block: tuple[int, ...]) -> BlockPointer:
    """A BlockPointer from a base, a shape, strides and, if there are any, offsets."""
    rank = len(block)
    base, *rest = operands
    offsets = tuple(widen(build, offset) for offset in rest[2 * rank :])
    return BlockPointer(base, tuple(rest[:rank]), tuple(rest[rank : 2 * rank]), offsets, block)


def tile(
    build: Builder, window: BlockPointer, starts: Sequence[Node], checked: Container[int]
) -> tuple[Node, Node | None]:
    """The pointers and the mask of the block at `starts`; a tensor there lists rows to gather."""
    block = tuple(
        start.type.shape[0] if start.type.shape else size
        for start, size in zip(starts, window.block, strict=True)
    )
    wide, flags = Type("i64", block), Type("i1", block)
    pointer: Node = window.base
    mask = None
    for axis, start in enumerate(starts):
        index = widen(build, start)
        if not start.type.shape:
            lanes = widen(build, build.arange(block[axis]))
            index = build.emit(Op.ADDI, (index, lanes), lanes.type)
        index = build.permute(index, (axis,), block)
        offset = build.emit(Op.MULI, (index, widen(build, window.strides[axis])), wide)
        pointer = build.emit(Op.ADDPTR, (pointer, offset), pointer.type._replace(shape=block))
        if axis in checked:
            size = widen(build, window.shape[axis])
            mask = build.both(
                mask, build.emit(Op.CMPI, (index, build.constant(0, I64)), flags, "sge")
            )
            mask = build.both(mask, build.emit(Op.CMPI, (index, size), flags, "slt"))
    return pointer, mask


def widen(build: Builder, value: Node) -> Node:
    return value if value.type.bits == 64 else build.emit(Op.EXTSI, (value,), value.type.of("i64"))


def _refill(window: BlockPointer, nodes: Iterator[Node]) -> BlockPointer:
    base = next(nodes)
    shape, strides, offsets = (
        tuple(next(nodes) for _ in part) for part in (window.shape, window.strides, window.offsets)
    )
    return replace(window, base=base, shape=shape, strides=strides, offsets=offsets)
