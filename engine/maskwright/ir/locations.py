"""The source positions behind the location labels of printed IR."""

import hashlib
import re
from functools import lru_cache
from typing import NamedTuple

_DEFINITION = re.compile(r"^(#loc\d*) = loc\((.*)\)\n?", re.MULTILINE)
_POSITION = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+):(\d+)')
_LABEL = re.compile(r"#loc\d*")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")


class Position(NamedTuple):
    path: str
    line: int
    column: int  # as Triton gives it: at or inside the expression, depending on the version


@lru_cache(maxsize=256)
def positions(ir: str) -> dict[str, Position]:
    """The position of each label that has one."""
    definitions = dict(_DEFINITION.findall(ir))
    found: dict[str, Position] = {}

    def resolve(label: str) -> Position | None:
        if label in found:
            return found[label]
        text = definitions.get(label, "")
        if direct := _POSITION.match(text):
            return Position(unescape(direct[1]), int(direct[2]), int(direct[3]))
        # A named or call-site location wraps another; the callee comes first.
        inner = _LABEL.search(text)
        return resolve(inner[0]) if inner and inner[0] != label else None

    for label in definitions:
        if position := resolve(label):
            found[label] = position
    return found


@lru_cache(maxsize=256)
def code_digest(ir: str) -> str:
    """Equal for two modules that differ only in where their source stands."""
    return hashlib.sha256(_DEFINITION.sub("", ir).encode()).hexdigest()


def unescape(text: str) -> str:
    """MLIR prints the bytes outside ASCII as two hex digits after a backslash."""
    if "\\" not in text:
        return text
    raw = _ESCAPE.sub(
        lambda m: bytes.fromhex(m[1].decode()) if len(m[1]) == 2 else m[1], text.encode()
    )
    return raw.decode(errors="surrogateescape")
