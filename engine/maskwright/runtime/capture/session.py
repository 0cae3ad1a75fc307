"""One run of the user's code."""

import builtins
import gc
import io
import itertools
import os
import sys
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cache, partial
from types import FrameType, ModuleType
from typing import Any

from numpy.typing import NDArray

from maskwright import analysis
from maskwright.model.cache import Cache
from maskwright.model.job import Job, Settings
from maskwright.model.journal import Journal, Launched
from maskwright.model.launch import CompileFailure, KernelId, Launch, Place
from maskwright.model.reasons import Reason, Why
from maskwright.runtime.capture.guards import Guard
from maskwright.runtime.capture.importer import Importer
from maskwright.runtime.capture.missing import MissingModules
from maskwright.runtime.capture.rewriting import AFTER_INT, BEFORE_INT
from maskwright.runtime.capture.timing_loops import HOOK, TimingLoops
from maskwright.runtime.capture.top_level import TopLevel
from maskwright.runtime.compat.environment import require_libraries
from maskwright.runtime.fork import Task
from maskwright.runtime.patches import Patches, returning
from maskwright.workspace.origins import frames, is_project_file, real_path
from maskwright.workspace.supervision import unrecorded

# Deferred steps and Triton's frontend make many small objects, and few cycles.
GC_THRESHOLDS = 50_000, 20, 20


class Listener:
    """Told what the user's code does, while that code waits. This one ignores all of it."""

    journal: Journal | None = None  # to be written

    def wants(self, kernel: KernelId, is_further_config: bool) -> bool:
        """Whether launches of this kernel should be lowered and handed over."""
        return True

    def wants_all_configs(self) -> bool:
        """Else an autotuner stops at the first config that compiles."""
        return True

    def launched(self, launch: Launch) -> None:
        """A kernel was launched. Its tensors can be read until this returns."""

    def took_effect(self) -> Launched | None:
        """One of the launches since the last such call has run. None if none was handed over."""
        return None

    def refused(self, kernel: KernelId, failure: CompileFailure, config: str) -> None:
        """The kernel does not compile. The user's code goes on, with its results unknown."""

    def blocked(self, reason: Reason, place: Place | None) -> None:
        """A guard acted, and the attempt raises."""

    def shortened(self, reason: Reason, place: Place | None) -> None:
        """A loop that only repeated the same launches was ended early."""


class Session:
    def __init__(
        self, job: Job, cache: Cache, listener: Listener, patches: Patches, is_check: bool = True
    ) -> None:
        """Only a check has guards, and imports in its own way. Other code just gets the GPU."""
        # Imported late, so that this package can say that torch or Triton is missing.
        from maskwright.runtime.compat.stand_in import standing_in
        from maskwright.runtime.tensors.tracing.numbers import Conversion

        self.missing = MissingModules(self._use_missing)
        self._importer = Importer(job, cache, self.missing)
        self._importer.top_level.outermost = sys._getframe(3)
        self._relay = relay = _Relay(listener, self._importer.top_level)
        if is_check:
            self._importer.install(patches)
        self._stand_in = patches.enter_context(standing_in(relay, job.settings, cache))
        self.computing = self._stand_in.computing
        if not is_check:
            return
        patches.set(builtins, HOOK, partial(relay.loops.passes, self._stand_in.host.distrust))
        conversion = Conversion()
        patches.update(builtins, {BEFORE_INT: conversion.before, AFTER_INT: conversion.after})
        relay.guard.install(
            patches, "rocm-smi" if job.settings.target.startswith("gfx") else "nvidia-smi"
        )
        self.missing.install(patches)

    def load(self, path: str, as_main: bool) -> ModuleType:
        """Import a file the way its project does, or run it as a script.

        Raises what the code raises. A script that exits with success has simply ended.
        """
        top_level = self._importer.top_level
        try:
            return self._importer.load(os.path.realpath(path), as_main)
        except SystemExit as ending:
            if ending.code or not as_main:
                raise
            return sys.modules["__main__"]
        finally:
            mistake, top_level.mistake = top_level.mistake, None
            if mistake:
                raise mistake

    def _use_missing(self, doubt: Reason, decides: bool) -> None:
        host = self._stand_in.host
        inside = frames(sys._getframe(), self._importer.top_level.outermost)
        top = next((each for each in inside if each.f_code.co_name == "<module>"), None)
        is_own = top and self._relay.is_checked(top)
        # What another module sets up with one, such as a logger, is a stand-in in its turn.
        if decides or is_own or not top:
            host.distrust(doubt)
        if decides and is_own:
            host.lasting_doubt = doubt

    def partial_modules(self) -> dict[str, BaseException]:
        """Those with a statement that cannot run on this machine, each with its first error."""
        return dict(self._importer.top_level.partial)

    @property
    def doubt(self) -> Reason | None:
        """Why the code that is running may not be doing what it would on a GPU."""
        return self._stand_in.host.doubt

    def comes_of_machine(self, error: BaseException) -> bool:
        return self._importer.top_level.comes_of_machine(error)

    def project_files(self) -> set[str]:
        """The project's files that have been imported so far."""
        return set(self._importer.files)

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Tell another listener for a while."""
        outer, self._relay.listener = self._relay.listener, listener
        try:
            with self._stand_in.afresh(listener.journal):
                yield
        finally:
            self._relay.listener = outer

    def unguarded(self) -> AbstractContextManager[None]:
        """Lift the accident guards, for this package's own processes."""
        return self._relay.unguarded()

    def each_winner(self) -> Generator[None, None, None]:
        """If the last call used the winner of one autotuner: makes each config win in turn."""
        tuning = self._stand_in.tuning
        for tuner, count in list(tuning.consulted.items()) * (len(tuning.consulted) == 1):
            try:
                for number in range(count):
                    tuning.winners = {tuner: number}
                    yield
            finally:
                tuning.winners = {}

    def fork(self, body: Callable[[Callable[[object], None]], None]) -> Task:
        """Run `body(send)` in a process of its own, under the guards."""

        def guarded(send: Callable[[object], None]) -> None:
            with self._relay.guard.paused(False):
                body(send)

        with self.unguarded():
            return Task(guarded)

    def wrapper_started(self) -> Callable[[Any], None]:
        """Gives a function for what the wrapper returns."""
        return self._stand_in.host.writer.wrapper_started()

    def values(self, tensor: Any) -> NDArray[Any] | None:
        """A copy of a tensor's real values, computed if need be; None if they can't be had."""
        found: NDArray[Any] | None = self._stand_in.host.copied(tensor)
        return found


class _Relay:
    """Passes events on to the listener, whose own work is not guarded."""

    def __init__(self, listener: Listener, top_level: TopLevel) -> None:
        self.listener = listener
        self._top_level = top_level
        self._checked = top_level.checked
        self.guard = Guard(self._blocked)
        self.loops = TimingLoops(self._cut_short)

    def is_checked(self, frame: FrameType) -> bool:
        return bool(real_path(frame.f_code.co_filename) == self._checked)

    def stack(self) -> tuple[Place, ...]:
        return tuple(
            Place(real_path(name), frame.f_lineno)
            for frame in frames(sys._getframe(), self._top_level.outermost)
            if is_project_file(name := frame.f_code.co_filename) or name == self._checked
        )

    def unguarded(self) -> AbstractContextManager[None]:
        return self.guard.paused()

    def wants(self, kernel: KernelId, is_further_config: bool) -> bool:
        if mistake := self._top_level.mistake:  # the code went on only to define its kernels
            raise mistake
        return self.listener.wants(kernel, is_further_config)

    def wants_all_configs(self) -> bool:
        return self.listener.wants_all_configs()

    def launched(self, launch: Launch) -> None:
        with self.guard.paused():
            self.listener.launched(launch)
        self._top_level.launches += 1
        self.loops.note(launch)

    def refused(self, kernel: KernelId, failure: CompileFailure, config: str) -> None:
        with self.guard.paused():
            self.listener.refused(kernel, failure, config)

    def took_effect(self) -> Launched | None:
        return self.listener.took_effect()

    def _blocked(self, what: str) -> None:
        reason, place = Why.BLOCKED(what), next(iter(self.stack()), None)
        if place and place.path != self._checked:
            reason = Why.TRIED_AT(reason, place.path, place.line)
        self.listener.blocked(reason, place)

    def _cut_short(self, done: int, due: int) -> None:
        place = next((at for at in self.stack() if at.path == self._checked), None)
        with self.guard.paused():
            self.listener.shortened(Why.LOOP_SHORTENED(done, due), place)


@contextmanager
def capturing(listener: Listener, job: Job, cache: Cache) -> Iterator[Session]:
    """Inside, code written for a GPU runs on the CPU. Raises Unusable."""
    _require_libraries()
    with Patches() as patches:
        _isolate(patches)
        yield Session(job, cache, listener, patches)


@contextmanager
def lending_gpu(job: Job, cache: Cache) -> Iterator[Session]:
    """For a process of the user's own, in which only the GPU is changed. Raises Unusable."""
    _require_libraries()
    with Patches() as patches:
        yield Session(job, cache, Listener(), patches, is_check=False)


def importing(settings: Settings | None = None) -> AbstractContextManager[Session]:
    """A session for preloading libraries, with the GPU that a check will show them."""
    job = Job(__file__, os.path.dirname(__file__), settings or Settings())
    return capturing(Listener(), job, Cache())


def rehearse() -> None:
    """Take the common paths. In a fork that waits for work, this copies the pages they touch."""
    with capturing(_Analyser(), Job(__file__, os.path.dirname(__file__)), Cache()):
        from maskwright.runtime.compat import warm_up_script

        warm_up_script.rehearse()


_require_libraries = cache(require_libraries)
_rehearsals = itertools.count()


def _isolate(patches: Patches) -> None:
    """Take away the terminal, and undo the user's changes to the process afterwards."""
    patches.set(sys, "stdin", io.StringIO())
    patches.set(sys, "breakpointhook", returning(None))
    patches.enter_context(warnings.catch_warnings(action="ignore"))
    with unrecorded():
        patches.callback(_restore_environment, dict(os.environ))
    patches.callback(os.chdir, os.getcwd())
    patches.callback(gc.set_threshold, *gc.get_threshold())
    gc.set_threshold(*GC_THRESHOLDS)
    os.environ["MPLBACKEND"] = "Agg"


@unrecorded()
def _restore_environment(before: dict[str, str]) -> None:
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update({name: v for name, v in before.items() if os.environ.get(name) != v})


class _Analyser(Listener):
    def launched(self, launch: Launch) -> None:
        # A text that no cache has seen, so that parsing is rehearsed too.
        analysis.analyse(replace(launch, ir=launch.ir + "\n" * next(_rehearsals)), budget_s=1.0)
