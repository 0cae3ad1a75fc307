"""Ends a long loop that ignores its counter, once its passes only repeat the same launches."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from maskwright.model.launch import Contents, Launch
from maskwright.model.reasons import Reason, Why

HOOK = "__maskwright_passes__"  # the builtin through which such loops take their range
# A loop over a range: its indentation, its counter, and the lines of its body.
_LOOP = re.compile(rb"^([ \t]*)for (\w+) in range\((?=(.*(?:\n+\1[ \t].*)*))", re.MULTILINE)
_PROSE = re.compile(rb"#.*|'.*'|\".*\"")
_ALIKE_PASSES = 3
_MOST_LAUNCHES = 2000  # a loop with fewer to come runs to its end, and its counts are whole


def may_have_one(source: bytes) -> bool:
    """A quick test, which spares most files a parse."""
    loops = _LOOP.findall(source.replace(b"\r", b"\n"))
    return not all(_seems_read(counter, body) for _, counter, body in loops)


def is_one(loop: ast.For) -> bool:
    match loop:
        case ast.For(ast.Name(counter), ast.Call(ast.Name("range"))):
            names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
            return not any(n.id == counter and isinstance(n.ctx, ast.Load) for n in names)
    return False


def _seems_read(counter: bytes, body: bytes) -> bool:
    code = _PROSE.sub(b"", body)
    is_set = re.search(rb"\b%s\s*(?:=[^=]|in\b)" % counter, code)
    return counter != b"_" and not is_set and bool(re.search(rb"(?<![\w.])%s\b" % counter, code))


class TimingLoops:
    def __init__(self, on_cut: Callable[[int, int], None]) -> None:
        """`on_cut` is told how many passes ran, and how many were due."""
        self._on_cut = on_cut
        self._passes: dict[object, list[object]] = {}  # the current one of each running loop

    def note(self, launch: Launch) -> None:
        """Add a launch to the running loops' passes, once analysis has read what it needs."""
        if self._passes:
            read = [_checksum(view.buffer.fetched) for view in launch.views]
            outline = launch.ir, launch.grid, launch.arguments, launch.stack, read
            for current in self._passes.values():
                current.append(outline)

    def passes(self, distrust: Callable[[Reason], None], counter: Iterable[Any]) -> Iterable[Any]:
        return self._watched(distrust, counter) if isinstance(counter, range) else counter

    def _watched(self, distrust: Callable[[Reason], None], counter: range) -> Iterator[int]:
        loop, alike = object(), 0
        previous: list[object] = []
        try:
            for done, value in enumerate(counter, 1):
                current = self._passes[loop] = []
                yield value
                alike = alike + 1 if current == previous else 1
                previous = current
                if alike >= _ALIKE_PASSES and (len(counter) - done) * len(current) > _MOST_LAUNCHES:
                    distrust(Why.SKIPPED_PASSES())
                    yield counter[-1]  # it stands for all those in between
                    return self._on_cut(done + 1, len(counter))
        finally:
            self._passes.pop(loop, None)


def _checksum(fetched: object) -> object:
    return fetched.digest if isinstance(fetched, Contents) else fetched
