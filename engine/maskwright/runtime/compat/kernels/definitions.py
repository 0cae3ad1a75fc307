"""Finds where a function's source ends without tokenizing it.

`triton.jit` asks for the source of every kernel, which is most of the cost of importing a library.
"""

import inspect
import re
from collections.abc import Callable

from maskwright.runtime.patches import Patches

COMMENT_OR_STRING = re.compile(
    r"""#.*|"{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^"\\\n])+"|'(?:\\.|[^'\\\n])+'"""
)


def install(patches: Patches) -> None:
    patches.wrap(inspect, "getblock", first_block)


def first_block(tokenizing: Callable[[list[str]], list[str]], lines: list[str]) -> list[str]:
    """The function that starts at the first line. Odd layouts are left to `tokenizing`."""
    block = lines[: _end_by_indentation(lines)]
    code = COMMENT_OR_STRING.sub("", "".join(block))
    closed = sum(map(code.count, "([{")) == sum(map(code.count, ")]}"))
    plain = '"' not in code and "'" not in code and not code.rstrip().endswith(("\\", ":"))
    return block if block and closed and plain else tokenizing(lines)


def _end_by_indentation(lines: list[str]) -> int:
    """The number of lines of the function at the start, or zero if there is none."""
    end, indent = 0, -1
    for number, line in enumerate(lines, 1):
        text = line.lstrip()
        if not text or text[0] == "#":
            continue
        depth = len(line) - len(text)
        if end and depth <= indent and text[0] not in ")]":
            break
        if not end and text.startswith("def "):
            indent = depth
        elif not end and (text.startswith("class ") or (number == 1 and text[0] != "@")):
            return 0
        if indent >= 0:
            end = number
    return end
