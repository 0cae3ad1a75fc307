"""One test that a mask could make, as source text and as IR."""

import ast
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from maskwright.ir.nodes import Node
from maskwright.ir.ops import Op
from maskwright.ir.types import Type
from maskwright.repair.probe import Probed
from maskwright.repair.scope import parse


class Placed(NamedTuple):
    """An expression whose axes are laid along some axes of an access's tile."""

    text: str
    axes: tuple[int, ...]
    rank: int
    on_left: bool = False  # a comparison with a scalar takes the subscript on its left side

    def spelled(self) -> ast.expr:
        if len(self.axes) in (0, self.rank):
            return parse(self.text)
        slices = ", ".join(":" if axis in self.axes else "None" for axis in range(self.rank))
        whole = parse(self.text)
        if self.on_left and isinstance(whole, ast.Compare):
            whole.left = parse(f"({ast.unparse(whole.left)})[{slices}]")
            return whole
        return parse(f"({self.text})[{slices}]")


@dataclass(frozen=True)
class Condition:
    """The author's own boolean, or `subject + shift < product of factors`, or `... >= 0`."""

    subject: Placed
    is_stated: bool = False
    shift: str = ""
    factors: tuple[str, ...] = ()
    counts_down: bool = False  # written as `subject < bound - shift`

    @property
    def probes(self) -> list[str]:
        return [text for text in (self.subject.text, self.shift, *self.factors) if text]

    @property
    def tests_sign(self) -> bool:
        return not (self.is_stated or self.factors)

    def spelled(self) -> ast.expr:
        index = self.subject.spelled()
        if self.is_stated:
            return index
        if self.shift and not (self.counts_down and self.factors):
            pair = (
                (index, parse(self.shift)) if self.shift.isdigit() else (parse(self.shift), index)
            )
            index = ast.BinOp(pair[0], ast.Add(), pair[1])
        if not self.factors:
            return ast.Compare(index, [ast.GtE()], [ast.Constant(0)])
        bound = reduce(lambda a, b: ast.BinOp(a, ast.Mult(), b), map(parse, self.factors))
        if self.counts_down:
            bound = ast.BinOp(bound, ast.Sub(), parse(self.shift))
        return ast.Compare(index, [ast.Lt()], [bound])

    def nodes(self, probed: Probed) -> list[Node]:
        """New nodes that compute it, itself last; none where it has no meaning at this access."""
        values, shape = probed.values, probed.access.pointer.type.shape
        if not all(text in values for text in self.probes) or len(shape) != self.subject.rank:
            return []
        subject, *scalars = (values[text] for text in self.probes)
        own = subject.type.shape
        if len(own) != len(self.subject.axes) or any(each.type.shape for each in scalars):
            return []
        if any(
            size not in (1, shape[axis]) for size, axis in zip(own, self.subject.axes, strict=True)
        ):
            return []
        made = _Maker(probed.access.node)
        sizes = dict(zip(self.subject.axes, own, strict=True))
        placed = Type(subject.type.element, tuple(sizes.get(axis, 1) for axis in range(len(shape))))
        index = made.node(
            Op.PERMUTE if own else Op.BROADCAST,
            (subject,),
            placed,
            self.subject.axes if own else None,
        )
        if not self.is_stated:
            if self.shift:
                index = made.arithmetic(Op.ADDI, index, values[self.shift])
            factors = [values[text] for text in self.factors]
            factors = factors or [made.node(Op.CONST, (), Type(index.type.element), 0)]
            bound = reduce(lambda a, b: made.arithmetic(Op.MULI, a, b), factors)
            test = "slt" if self.factors else "sge"
            made.node(Op.CMPI, made.alike(index, bound), placed.of("i1"), test)
        return made.nodes


class _Maker:
    def __init__(self, place: Node) -> None:
        self.nodes: list[Node] = []
        self._place = place

    def node(self, op: Op, args: tuple[Node, ...], type_: Type, attr: object = None) -> Node:
        self.nodes.append(replace(self._place, op=op, args=args, type=type_, attr=attr))
        return self.nodes[-1]

    def arithmetic(self, op: Op, left: Node, right: Node) -> Node:
        args = self.alike(left, right)
        return self.node(op, args, args[0].type)

    def alike(self, *args: Node) -> tuple[Node, ...]:
        bits = max(arg.type.bits for arg in args)
        return tuple(
            arg if arg.type.bits == bits else self.node(Op.EXTSI, (arg,), arg.type.of(f"i{bits}"))
            for arg in args
        )


def conjunction(tests: list[ast.expr]) -> str:
    return ast.unparse(reduce(lambda a, b: ast.BinOp(a, ast.BitAnd(), b), tests))
