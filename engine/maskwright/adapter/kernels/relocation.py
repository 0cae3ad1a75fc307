"""Moves the locations in printed IR to where its functions stand now."""

import re
from collections.abc import Sequence

from maskwright.adapter.kernels.functions import Function, def_line

_LOCATION = re.compile(r'"([^"\n]*)":(\d+):')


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
    """MLIR escapes every byte that is not printable ASCII."""
    return "".join(
        "\\\\"
        if byte == 0x5C
        else chr(byte)
        if 32 <= byte < 127 and byte != 0x22
        else f"\\{byte:02X}"
        for byte in path.encode(errors="surrogateescape")
    )
