"""Notes the launches of a running program, each with the call behind it."""

import linecache
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from functools import cache
from types import FrameType
from typing import Any

import torch

from maskwright.model.call import Call, Value
from maskwright.recording.describe import Describer, Indescribable, Reader
from maskwright.recording.entries import Entry, KernelLaunch, Recording, Stamp
from maskwright.recording.watch import (
    Watcher,
    WrapperCall,
    launching_frame,
    unwatched,
    users_frames,
    visit_behind,
)
from maskwright.runtime.compat import launch_spy
from maskwright.runtime.compat.launch_spy import Seen
from maskwright.workspace.digests import host_digest
from maskwright.workspace.origins import is_installed, real_path
from maskwright.workspace.outline import Outline
from maskwright.workspace.text import SourceText

_LAYOUTS = 16  # for each function; past that, only calls of twice the size are read
_REPEATS = 2  # of one layout, since its indices may differ
_CONFIGS = 4  # launches of one kernel that are kept in full behind one call


class Recorder:
    """Notes launches and their calls. It keeps a varied few, so long runs cost little."""

    def __init__(
        self, sink: Callable[[Recording], None], read: Reader, *, testing: bool, cpu_is_gpu: bool
    ) -> None:
        """In `testing`, entries are stamped with their whole stack and calls stand alone."""
        self.watcher = Watcher(self._describe)
        self._sink = sink
        self._read = read
        self._testing = testing
        self._cpu_is_gpu = cpu_is_gpu
        self._stamps: dict[tuple[str, str], Stamp] = {}
        self.begin("")

    def begin(self, origin: str) -> None:
        """Credit what follows to a command or a test."""
        self._origin = origin
        self._layouts: dict[str, Counter[str]] = defaultdict(Counter)
        self._largest: dict[str, int] = defaultdict(int)
        self._sent: set[object] = set()
        self._in_full: Counter[object] = Counter()

    @contextmanager
    def around(self, seen: Seen) -> Iterator[None]:
        """The note goes out before the launch, which may well end the process."""
        with unwatched():
            # Recording must never change what the program does.
            with suppress(Exception):
                self._note(seen, sys._getframe())
            yield

    def _note(self, seen: Seen, frame: FrameType) -> None:
        path, name = real_path(seen.code.co_filename), seen.code.co_name
        traits = _traits(seen)
        visit = visit_behind(seen.code, frame)
        if visit and not self._is_new(visit, (path, name, traits)):
            return
        launch = KernelLaunch(name, traits)
        if visit is None or not self._testing:
            with suppress(Indescribable):
                launch = self._in_detail(launch, seen, frame, visit)
        if visit or launch.call:
            files = {each.f_code.co_filename for each in users_frames(frame) if self._testing}
            stamps = tuple(self._stamp(f, "") for f in sorted(files) if not is_installed(f))
            entry = Entry(self._origin, visit.call if visit else None, (launch,), stamps)
            self._sink(Recording(path, (entry,)))

    def _is_new(self, visit: WrapperCall, launch: object) -> bool:
        if visit.with_contents:
            key: object = (repr(visit.call), *(t.data for t in visit.call.tensors()), launch)
        elif any(tensor.holds_indices for tensor in visit.call.tensors()):
            return False
        else:
            key = launch
        known = key in self._sent
        self._sent |= {key, launch}
        return not known

    def _in_detail(
        self, launch: KernelLaunch, seen: Seen, frame: FrameType, visit: WrapperCall | None
    ) -> KernelLaunch:
        self._in_full[visit, launch.kernel] += 1
        if visit and self._in_full[visit, launch.kernel] > _CONFIGS:
            return launch
        path = real_path(seen.code.co_filename)
        arguments, with_contents = self._describe(f"{path}:{launch.kernel}", seen.arguments)
        launcher = launching_frame(seen.code, frame)
        if not with_contents or launcher is None:
            return launch
        grid = seen.grid(dict(seen.arguments)) if callable(seen.grid) else seen.grid
        call = Call(path, launch.kernel, {**arguments, **seen.options}, grid=tuple(map(int, grid)))
        function = launcher.f_code.co_qualname.partition(".<")[0].replace("<module>", "")
        stamp = self._stamp(launcher.f_code.co_filename, function)
        return KernelLaunch(launch.kernel, launch.traits, call, stamp)

    def _describe(self, function: str, values: dict[str, Any]) -> tuple[dict[str, Value], bool]:
        """A call's arguments. Contents are read only for calls to keep: that waits for the GPU."""
        outline = Describer(None, self._cpu_is_gpu).arguments(values)
        layout = repr([value for value in outline.values() if not isinstance(value, float)])
        size = max((tensor.span for tensor in Call("", function, outline).tensors()), default=0)
        layouts = self._layouts[function]
        has_room = layout in layouts or len(layouts) < _LAYOUTS
        if layouts[layout] >= _REPEATS or not (has_room or size >= 2 * self._largest[function] > 0):
            return outline, False
        layouts[layout] += 1
        self._largest[function] = max(size, self._largest[function])
        return Describer(self._read, self._cpu_is_gpu).arguments(values), True

    def _stamp(self, file: str, function: str) -> Stamp:
        path = real_path(file)
        if (path, function) not in self._stamps:
            try:
                digest = host_digest(Outline(SourceText.read(path)), function)
            except (OSError, SyntaxError, ValueError):
                digest = ""
            self._stamps[path, function] = Stamp(path, function, digest)
        return self._stamps[path, function]


def _traits(seen: Seen) -> frozenset[str]:
    """The choices that select code in a kernel, and the sizes that leave a tile partly full."""
    traits, modes = set(), _compared_in(seen.code.co_filename)
    for name, wrapped in seen.arguments.items():
        value = launch_spy.unwrap_constant(wrapped)
        if isinstance(value, torch.Tensor):
            traits.add(f"{name} given")
        elif value is None or isinstance(value, bool | str | Enum):
            traits.add(f"{name}={value}")
        elif type(value) is int and name in seen.constants and (value < 4 or name in modes):
            traits.add(f"{name}={max(value, -2)}")
        elif type(value) is int and value & (value - 1) and "stride" not in name.lower():
            traits.add(f"{name} ragged" if value % 16 else f"{name} no power of two")
    return frozenset(traits)


@cache
def _compared_in(file: str) -> set[str]:
    """The names that a file's branches test for equality."""
    text = "".join(linecache.getlines(file))
    return set(re.findall(r"\b(?:if|elif|or|and) \(?(\w+) [=!]= ", text))
