"""The author's own expressions that a mask at a site could be written with."""

import ast
from collections.abc import Iterable, Iterator

from maskwright.repair.scope import Scope, called_name, names_in, parse

_LONGEST = 80  # characters; nobody would repeat more in a mask


class Vocabulary:
    def __init__(self, scope: Scope, pointer: ast.expr) -> None:
        self.scope = scope
        self.in_address = scope.names_behind(pointer)
        self.ranges = self.ranges_behind(pointer)
        body = [node for statement in scope.function.body for node in ast.walk(statement)]
        compared = [n for n in body if isinstance(n, ast.Compare) and _is_numeric(n)]
        calls = [node for node in body if isinstance(node, ast.Call)]
        self.ceilings = [
            call.args for call in calls if called_name(call) == "cdiv" and len(call.args) == 2
        ]
        self.names = [*scope.names, *scope.globals]
        self.pieces = self._usable(p for each in scope.sources(pointer) for p in _pieces(each))
        self.tests = self._usable(map(scope.written_out, compared))
        self.bounds = self._usable(
            [
                *(side for test in compared for side in test.comparators),
                *(args[0] for args in self.ceilings),
                *(stop for loop in scope.loops if (stop := loop_stop(loop))),
            ]
        )
        counters = [loop.target.id for loop in scope.loops if isinstance(loop.target, ast.Name)]
        self.counters = counters
        # How far a loop has moved a pointer that it advances by a tile at a time.
        sizes = [name for call in calls if called_name(call) == "arange" for name in names_in(call)]
        self.tiles = set(sizes)
        tiles = dict.fromkeys(
            name for name in sizes if name in self.in_address and name in self.names
        )
        products = (_multiplied(each) for each in scope.sources(pointer))
        steps = [
            " * ".join(factors) for factors in products if not tiles.keys().isdisjoint(factors)
        ]
        steps = self._usable(map(parse, [*tiles, *steps]))
        self.strides_done = [f"{counter} * {step}" for counter in counters for step in steps]
        self.literals = ["1", *self._usable(_factors(body))]

    @property
    def everything(self) -> list[str]:
        groups = self.names, self.pieces, self.tests, self.bounds, self.strides_done, self.literals
        return [text for group in groups for text in group]

    def ranges_behind(self, expression: ast.expr) -> set[str]:
        """The ends of the `arange`s that an expression is made from."""
        nodes = (node for each in self.scope.sources(expression) for node in ast.walk(each))
        ranges = (n for n in nodes if isinstance(n, ast.Call) and called_name(n) == "arange")
        return {ast.unparse(end) for call in ranges for end in call.args[1:]}

    def _usable(self, expressions: Iterable[ast.expr]) -> list[str]:
        texts = (ast.unparse(each) for each in expressions if self.scope.can_repeat(each))
        return [text for text in dict.fromkeys(texts) if len(text) <= _LONGEST]


def loop_stop(loop: ast.For) -> ast.expr | None:
    args = loop.iter.args if isinstance(loop.iter, ast.Call) else []
    return args[min(1, len(args) - 1)] if args else None


def _is_numeric(test: ast.Compare) -> bool:
    return len(test.ops) == 1 and isinstance(
        test.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.NotEq
    )


def _pieces(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.BinOp):
        yield node
        yield from (*_pieces(node.left), *_pieces(node.right))
    elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Tuple | ast.Slice):
        yield from _pieces(node.value)
    elif isinstance(node, ast.Call) and called_name(node) == "to":
        yield from _pieces(getattr(node.func, "value", node.func))
    elif isinstance(node, ast.Call | ast.Name | ast.Subscript):
        yield node


def _multiplied(node: ast.expr) -> list[str]:
    """The factors of a product of names, less its strides."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return [*_multiplied(node.left), *_multiplied(node.right)]
    text = ast.unparse(node) if isinstance(node, ast.Name | ast.Constant) else ""
    return [text] if text and "stride" not in text.lower() else []


def _factors(nodes: Iterable[ast.AST]) -> Iterator[ast.expr]:
    """The numbers that a kernel multiplies by, such as the 2 of a tensor of pairs."""
    for node in nodes:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            for side in (node.left, node.right):
                if isinstance(side, ast.Constant) and type(side.value) is int:
                    yield side
