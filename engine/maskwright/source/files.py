"""The source files of one check, each read and parsed once."""

import ast
import os

from maskwright.ir.locations import Position
from maskwright.launch import Place
from maskwright.report.model import Span
from maskwright.source.outline import AccessOp, Outline
from maskwright.source.text import SourceText

_OPERATORS = {ast.Add: "addi", ast.Sub: "subi", ast.Mult: "muli", ast.LShift: "shli"}


class Files:
    def __init__(self, *known: Outline) -> None:
        self._outlines: dict[str, Outline | None] = {o.source.path: o for o in known}
        self._texts: dict[str, SourceText | None] = {o.source.path: o.source for o in known}
        self._accesses: dict[tuple[Position, AccessOp], Span] = {}

    def text(self, path: str) -> SourceText | None:
        if path not in self._texts:
            try:
                real = os.path.realpath(path)
                self._texts[path] = self.text(real) if real != path else SourceText.read(path)
            except (OSError, SyntaxError, ValueError):
                self._texts[path] = None
        return self._texts[path]

    def outline(self, path: str) -> Outline | None:
        source = self.text(path)
        if source is None:
            return None
        if source.path not in self._outlines:
            try:
                self._outlines[source.path] = Outline(source)
            except (SyntaxError, ValueError):
                self._outlines[source.path] = None
        return self._outlines[source.path]

    def line_span(self, where: Place | Position) -> Span:
        source = self.text(where.path)
        if source is None:
            return Span(where.path, where.line, 1, where.line, 1)
        return source.line_span(where.line)

    def access_span(self, position: Position, op: AccessOp) -> Span:
        """The call expression of the access that the IR places at a position."""
        if (position, op) not in self._accesses:
            self._accesses[position, op] = self._find_access(position, op)
        return self._accesses[position, op]

    def arithmetic_at(self, position: Position, op: str) -> str:
        """The text of the innermost operation, such as a `muli`, that the IR places there."""
        outline = self.outline(position.path)
        function = outline and outline.function_at(position.line)
        if not outline or not function:
            return ""
        around = [
            node
            for node in ast.walk(function.node)
            if isinstance(node, ast.BinOp | ast.AugAssign)
            and _OPERATORS.get(type(node.op)) == op
            and _is_inside(position, node)
        ]
        return (
            " ".join(outline.source.excerpt(outline.source.span(around[-1])).split())
            if around
            else ""
        )

    def _find_access(self, position: Position, op: AccessOp) -> Span:
        outline = self.outline(position.path)
        function = outline and outline.adopt(position.line)
        if not outline or not function:
            return self.line_span(position)
        on_line = [
            access
            for access in function.accesses
            if access.op == op and access.span.line <= position.line <= access.span.end_line
        ]
        around = [access for access in on_line if _is_inside(position, access.node)]
        if around or on_line:
            return (around[-1] if around else on_line[0]).span
        # An access under a name that the outline does not know, as Gluon has many.
        calls = (node for node in ast.walk(function.node) if isinstance(node, ast.Call))
        holding = [call for call in calls if _is_inside(position, call)]
        return outline.source.span(holding[-1]) if holding else self.line_span(position)


def _is_inside(position: Position, node: ast.expr | ast.stmt) -> bool:
    # Newer Tritons give an expression's own start, from 1. Older ones give the start, from 0,
    # of its last operand, which may be of the same kind: so a node's own start is left out.
    end = (node.end_lineno or 0, node.end_col_offset or 0)
    return (node.lineno, node.col_offset) < (position.line, position.column) < end
