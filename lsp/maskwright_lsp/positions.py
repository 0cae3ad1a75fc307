"""Spans count code points from 1; the protocol counts the client's code units from 0."""

from lsprotocol import types

from maskwright.model.report import Span
from maskwright.workspace.text import SourceText

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def to_range(source: SourceText, span: Span, encoding: str) -> types.Range:
    codec, unit = _CODECS[encoding]
    above = span.line - source.in_cell(span)[1].line

    def position(line: int, column: int) -> types.Position:
        before = source.line(line)[: max(column - 1, 0)].encode(codec, "surrogatepass")
        return types.Position(max(line - above - 1, 0), len(before) // unit)

    return types.Range(position(span.line, span.column), position(span.end_line, span.end_column))


def contains(outer: types.Range, position: types.Position) -> bool:
    return bool(outer.start <= position < outer.end)
