"""One run of the user's code."""

import builtins
import gc
import io
import itertools
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cache
from types import FrameType, ModuleType
from typing import Any

from numpy.typing import NDArray

from maskwright import analysis
from maskwright.adapter.environment import require_libraries
from maskwright.adapter.patches import Patches, returning
from maskwright.capture.guards import Guard
from maskwright.capture.importer import Importer
from maskwright.capture.listener import CheckListener, Listener
from maskwright.capture.origins import user_stack
from maskwright.capture.timing_loops import HOOK, TimingLoops
from maskwright.job import Job
from maskwright.launch import CompileFailure, KernelId, Launch, Place
from maskwright.memo import Memo
from maskwright.settings import Settings


class Session:
    def __init__(self, importer: Importer, relay: "_Relay", values: Callable[[Any], Any]) -> None:
        self._importer = importer
        self._relay = relay
        self._values = values

    def load(self, path: str, as_main: bool) -> ModuleType:
        """Import a file the way its project does, or run it as a script.

        Raises what the code raises. A script that exits with success has simply ended.
        """
        try:
            return self._importer.load(os.path.realpath(path), as_main)
        except SystemExit as ending:
            if ending.code or not as_main:
                raise
            return sys.modules["__main__"]

    def failed_packages(self) -> dict[str, BaseException]:
        """Packages around a loaded file whose `__init__.py` raised, and were used as they stood."""
        return dict(self._importer.failed_packages)

    def project_files(self) -> set[str]:
        """The project's files that have been imported so far."""
        return set(self._importer.files)

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Tell another listener for a while."""
        outer, self._relay.listener = self._relay.listener, listener
        try:
            yield
        finally:
            self._relay.listener = outer

    def unguarded(self) -> AbstractContextManager[None]:
        """Lift the accident guards, for this package's own files and processes."""
        return self._relay.guard.paused()

    def guarded(self) -> AbstractContextManager[None]:
        """Put the guards back inside `unguarded`, as in a forked child."""
        return self._relay.guard.paused(False)

    def values(self, tensor: Any) -> NDArray[Any] | None:
        """A copy of a tensor's real values, computed if need be; None if they can't be had."""
        found: NDArray[Any] | None = self._values(tensor)
        return found


class _Relay:
    """Passes events on to the listener, whose own work is not guarded."""

    def __init__(self, listener: CheckListener, checked: str, outermost: FrameType) -> None:
        self.listener: Listener = listener
        self._checked = checked
        self._outermost = outermost
        self._first_listener = listener
        self.guard = Guard(self._blocked)
        self.loops = TimingLoops(self._cut_short)

    def stack(self) -> tuple[Place, ...]:
        return user_stack(self._checked, self._outermost)

    def wants(self, kernel: KernelId) -> bool:
        return self.listener.wants(kernel)

    def launched(self, launch: Launch) -> None:
        with self.guard.paused():
            self.listener.launched(launch)
        self.loops.note(launch)

    def refused(self, kernel: KernelId, failure: CompileFailure, config: str) -> None:
        with self.guard.paused():
            self.listener.refused(kernel, failure, config)

    def _blocked(self, what: str) -> None:
        message = f"Blocked {what}: a check has no effects outside itself."
        place = next(iter(self.stack()), None)
        if place and place.path != self._checked:
            message += f"\nTried at {place.path}:{place.line}."
        self.listener.blocked(message, place)

    def _cut_short(self, done: int, due: int) -> None:
        message = (
            f"This loop was ended after {done:,} of its {due:,} passes, since each made the same "
            "launches. Counts cover the passes that ran."
        )
        with self.guard.paused():
            self._first_listener.shortened(message, self._place())

    def _place(self) -> Place | None:
        """The innermost line in the checked file, or else in the project."""
        stack = self.stack()
        return next((at for at in stack if at.path == self._checked), stack[0] if stack else None)


@contextmanager
def capturing(listener: CheckListener, job: Job, memo: Memo) -> Iterator[Session]:
    """Inside, code written for a GPU runs on the CPU. Raises Unusable."""
    _require_libraries()
    # Imported late, so that this package can say that torch or Triton is missing.
    from maskwright.adapter.kernels.call import Semantics
    from maskwright.adapter.stand_in import standing_in

    relay = _Relay(listener, job.path, outermost=sys._getframe(2))
    importer = Importer(job.root, memo, relay.guard)
    semantics = Semantics(analysis.written_views, analysis.execute)
    with Patches() as patches:
        _isolate(patches)
        importer.install(patches)
        patches.set(builtins, HOOK, relay.loops.passes)
        host = patches.enter_context(standing_in(relay, job.settings, memo, semantics))
        relay.guard.install(
            patches, "rocm-smi" if job.settings.target.startswith("gfx") else "nvidia-smi"
        )
        yield Session(importer, relay, host.copied)


def importing(settings: Settings | None = None) -> AbstractContextManager[Session]:
    """For importing libraries ahead of a check: they see the GPU that the check will show them."""
    job = Job(__file__, os.path.dirname(__file__), settings or Settings())
    return capturing(_Audience(), job, Memo())


@cache
def warm_up() -> None:
    """Pay once for the imports and first uses that every check needs. Raises Unusable."""
    rehearse()


def rehearse() -> None:
    """Take the common paths. In a fork that waits for work, this copies the pages they touch."""
    with capturing(_Analyser(), Job(__file__, os.path.dirname(__file__)), Memo()):
        from maskwright.adapter import rehearsal

        rehearsal.rehearse()


_require_libraries = cache(require_libraries)
_rehearsals = itertools.count()


def _isolate(patches: Patches) -> None:
    """The user's code gets no terminal, and its changes to the process do not outlast it."""
    patches.set(sys, "stdin", io.StringIO())
    patches.set(sys, "breakpointhook", returning(None))
    patches.enter_context(warnings.catch_warnings(action="ignore"))
    patches.callback(_restore_environment, dict(os.environ))
    patches.callback(os.chdir, os.getcwd())
    # Deferred steps and Triton's frontend make many small objects, and few cycles.
    patches.callback(gc.set_threshold, *gc.get_threshold())
    gc.set_threshold(50_000, 20, 20)
    os.environ["MPLBACKEND"] = "Agg"


def _restore_environment(before: dict[str, str]) -> None:
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update({name: v for name, v in before.items() if os.environ.get(name) != v})


class _Audience:
    """Listens where no check is under way."""

    def wants(self, kernel: KernelId) -> bool:
        return True

    def launched(self, launch: Launch) -> None:
        pass

    def refused(self, kernel: KernelId, failure: CompileFailure, config: str) -> None:
        pass

    def blocked(self, what: str, place: Place | None) -> None:
        pass

    def shortened(self, message: str, place: Place | None) -> None:
        pass


class _Analyser(_Audience):
    def launched(self, launch: Launch) -> None:
        # A text that no cache has seen, so that parsing is rehearsed too.
        analysis.analyse(replace(launch, ir=launch.ir + "\n" * next(_rehearsals)), budget_s=1.0)
