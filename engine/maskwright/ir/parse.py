"""Reads MLIR's printed form line by line.

The text is the one interface that every supported Triton has in full: the Python bindings of
older versions give neither constants nor the location of an op without results.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from maskwright.ir.types import Type, parse_type, split_types

VALUE = re.compile(r"%[\w.$-]+(?:#\d+)?")
SYMBOL = re.compile(r'@("(?:[^"\\]|\\.)*"|[\w.$-]+)')
_OP = re.compile(r'(?:(%[^=]*) = )?"?([\w.]+)"?(.*)')
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_PARAMETER = re.compile(r"(%[\w.$-]+): ([^ ]+)")
_FUNCTION = re.compile(r"^ *tt\.func ", re.MULTILINE)


@dataclass(slots=True)
class Operation:
    name: str
    results: list[str]
    text: str  # all that follows the name, and what follows its regions
    label: str
    regions: list[list["Block"]] = field(default_factory=list)

    @property
    def operands(self) -> list[str]:
        return VALUE.findall(_STRING.sub("", self.text) if '"' in self.text else self.text)

    @property
    def signature(self) -> str:
        return self.text.rpartition(" : ")[2]

    @property
    def result_type(self) -> Type:
        """The result's type, for ops that print `-> T` or `to T`, or that type first."""
        return parse_type(self._results_text())

    @property
    def result_types(self) -> list[Type]:
        return [parse_type(text) for text in split_types(self._results_text())]

    @property
    def keyword(self) -> str:
        """The bare word after the name, such as a predicate."""
        return self.text.split(None, 1)[0].rstrip(",")

    def attribute(self, name: str) -> str:
        found = re.search(rf'\b{name} = (array<[^>]*>|"[^"]*"|[\w.-]+)', self.text)
        return found[1].strip('"') if found else ""

    def integers(self, name: str) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"-?\d+", self.attribute(name).partition(":")[2])))

    def _results_text(self) -> str:
        signature = self.signature
        if " -> " in signature:
            return signature.rpartition(" -> ")[2]
        return signature.rpartition(" to ")[2]


@dataclass(slots=True)
class Block:
    name: str
    parameters: list[tuple[str, Type]]
    ops: list[Operation] = field(default_factory=list)


class IrModule:
    """A printed module. Each function is parsed when it is first asked for."""

    def __init__(self, text: str) -> None:
        self._texts: dict[str, str] = {}
        self._parsed: dict[str, list[Block]] = {}
        self.entry = ""
        for function in _FUNCTION.split(text)[1:]:
            symbol = SYMBOL.search(function)
            if symbol:
                self._texts[symbol[1]] = function[symbol.end() :]
                if not self.entry or function.startswith("public"):
                    self.entry = symbol[1]
        if not self.entry:
            raise ValueError("the IR has no function")

    def function(self, name: str) -> list[Block]:
        if name not in self._parsed:
            lines = iter(self._texts[name].split("\n"))
            self._parsed[name] = _region(lines, parameters(next(lines)))[0]
        return self._parsed[name]


def parameters(text: str) -> list[tuple[str, Type]]:
    return [(name, parse_type(type_text)) for name, type_text in _PARAMETER.findall(text)]


def _region(lines: Iterator[str], entry: list[tuple[str, Type]]) -> tuple[list[Block], str]:
    """The blocks up to the closing brace, and the line that holds it."""
    blocks = [Block("^bb0", entry)]
    for raw in lines:
        line = raw.strip()
        if line.startswith("}"):
            return blocks, line
        if line.startswith("^"):
            block = Block(re.split(r"[(:]", line, maxsplit=1)[0], parameters(line))
            if blocks[-1].ops:
                blocks.append(block)
            else:
                blocks[-1] = block
        elif match := _OP.match(line):
            blocks[-1].ops.append(_op(match, lines))
    raise ValueError("the IR ends inside a region")


def _op(match: re.Match[str], lines: Iterator[str]) -> Operation:
    results, name, text = match.groups()
    regions = []
    last = text
    while last.endswith("{"):
        blocks, last = _region(lines, [])
        regions.append(blocks)
    if regions:
        text += last
    body, marker, location = text.rpartition(" loc(")
    label = location[:-1] if location.startswith("#") else ""
    return Operation(name, _results(results), body if marker else text, label, regions)


def _results(text: str | None) -> list[str]:
    names: list[str] = []
    for part in text.split(", ") if text else ():
        name, _, count = part.partition(":")
        names += [f"{name}#{index}" for index in range(int(count))] if count else [name]
    return names
