"""Spans count code points from 1; the protocol counts the client's code units from 0."""

from lsprotocol import types

from maskwright.model.report import Span
from maskwright.workspace.text import SourceText

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def to_position(source: SourceText, line: int, column: int, encoding: str) -> types.Position:
    codec, unit = _CODECS[encoding]
    before = source.line(line)[: max(column - 1, 0)]
    return types.Position(max(line - 1, 0), len(before.encode(codec, "surrogatepass")) // unit)


def to_range(source: SourceText, span: Span, encoding: str) -> types.Range:
    return types.Range(
        to_position(source, span.line, span.column, encoding),
        to_position(source, span.end_line, span.end_column, encoding),
    )


def contains(outer: types.Range, position: types.Position) -> bool:
    return bool(outer.start <= position < outer.end)
