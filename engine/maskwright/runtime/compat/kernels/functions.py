"""Where compiled functions stand in their files, and printed IR moved to match."""

import os
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from maskwright.model.launch import KernelId, Place

Function = Any  # a JITFunction, or another JITCallable

_real_path = cache(os.path.realpath)
_LOCATION = re.compile(r'"([^"\n]*)":(\d+):')


def path_of(function: Function) -> str:
    return str(_real_path(function.fn.__code__.co_filename))


def def_line(function: Function) -> int:
    """The line of `def`, below any decorators."""
    lines = enumerate(function.raw_src, function.starting_line_number)
    return int(next(number for number, text in lines if text.lstrip().startswith("def ")))


def indent_of(function: Function) -> int:
    text = function.raw_src[def_line(function) - function.starting_line_number]
    return len(text) - len(text.lstrip())


def identify(function: Function) -> KernelId:
    return KernelId(function.fn.__code__.co_name, Place(path_of(function), def_line(function)))


def def_lines(functions: Sequence[Function]) -> list[int]:
    return [def_line(function) for function in functions]


def relocated(text: str, functions: Sequence[Function], lines_then: Sequence[int]) -> str:
    moves: dict[tuple[str, str], int] = {}
    for function, then, now in zip(functions, lines_then, def_lines(functions), strict=True):
        if then != now:
            path = _as_printed(function.fn.__code__.co_filename)
            for offset in range(function.src.rstrip("\n").count("\n") + 1):
                moves[path, str(then + offset)] = now + offset
    if not moves:
        return text
    return _LOCATION.sub(lambda at: f'"{at[1]}":{moves.get((at[1], at[2]), at[2])}:', text)


def _as_printed(path: str) -> str:
    """A path as MLIR prints it, with every byte but printable ASCII escaped."""
    return "".join(
        "\\\\"
        if byte == 0x5C
        else chr(byte)
        if 32 <= byte < 127 and byte != 0x22
        else f"\\{byte:02X}"
        for byte in path.encode(errors="surrogateescape")
    )
