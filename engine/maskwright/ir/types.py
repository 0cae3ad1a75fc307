"""The types of IR values."""

import re
from functools import lru_cache
from typing import NamedTuple

_TYPE = re.compile(
    r"(?P<window>!tt\w*\.tensordesc\w*<(?:tensor<)?|!tt\.ptr<tensor<|<(?:tensor<)?)?(?:tensor<)?"
    r"(?P<shape>(?:\d+x)*)(?P<pointer>!tt\.ptr<)?(?:[su](?=i\d))?(?P<element>[a-z]\w*)"
)
_BITS = re.compile(r"(?:i|f|bf)(\d+)")


class Type(NamedTuple):
    element: str  # such as "i32" or "bf16"; for a pointer, what it points to
    shape: tuple[int, ...] = ()
    pointer: bool = False
    window: bool = False  # a block pointer or a descriptor; `shape` is its block

    @property
    def bits(self) -> int:
        return _bits(self.element)

    @property
    def itemsize(self) -> int:
        return (self.bits + 7) // 8

    @property
    def is_int(self) -> bool:
        return self.element[0] == "i" and not self.pointer

    @property
    def is_bool(self) -> bool:
        return self.element == "i1" and not self.pointer

    def of(self, element: str) -> "Type":
        return Type(element, self.shape)


UNKNOWN = Type("?")
BOOL = Type("i1")
I32 = Type("i32")
I64 = Type("i64")


@lru_cache(maxsize=4096)
def parse_type(text: str) -> Type:
    """The type at the start of a text."""
    match = _TYPE.match(text.lstrip(" ("))
    if not match:
        return UNKNOWN
    shape = tuple(map(int, match["shape"].split("x")[:-1]))
    return Type(match["element"], shape, bool(match["pointer"]), bool(match["window"]))


def split_types(text: str) -> list[str]:
    """Split a list of types at the commas that stand outside all brackets."""
    parts, depth, start = [], 0, 0
    text = text.strip().removeprefix("(")
    for bracket in re.finditer(r"[<>,]", text):
        depth += {"<": 1, ">": -1, ",": 0}[bracket[0]]
        if bracket[0] == "," and depth == 0:
            parts.append(text[start : bracket.start()])
            start = bracket.end()
    return [*parts, text[start:]]


@lru_cache(maxsize=64)
def _bits(element: str) -> int:
    match = _BITS.match(element)
    return int(match[1]) if match else 64
