"""Runs calls under capture, and remembers the call behind each launch."""

from __future__ import annotations

import math
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from maskwright.adapter import launch_spy
from maskwright.capture import Interrupted, Session, time_limit
from maskwright.launch import CompileFailure, KernelId, Launch, Place
from maskwright.pipeline.checked import Checked
from maskwright.pipeline.run import Batch, Run
from maskwright.recording.calls import Call, Value
from maskwright.recording.describe import Describer
from maskwright.recording.rebuild import Unfit, invoke
from maskwright.recording.spelling import spell_call
from maskwright.recording.stamps import definition
from maskwright.recording.watch import Visit, Watcher, unwatched, visit_behind
from maskwright.report.model import LaunchSource

# How many of a kernel's autotune configs are lowered and analysed.
Configs = Literal["all", "first", "none"]


@dataclass
class Attempt:
    """What came of one call. Its launches do not count until they are kept."""

    call: Call
    source: LaunchSource
    checked: list[Checked] = field(default_factory=list)
    refused: list[tuple[KernelId, CompileFailure]] = field(default_factory=list)
    kernels: list[KernelId] = field(default_factory=list)  # all that it launched, in order
    error: BaseException | None = None
    arguments: dict[str, Any] = field(default_factory=dict)  # the live ones


class Replayer:
    _of_runs: ClassVar[weakref.WeakKeyDictionary[Run, Replayer]] = weakref.WeakKeyDictionary()

    def __init__(self, run: Run, session: Session) -> None:
        self.run = run
        self.session = session
        self.namespaces: dict[str, dict[str, Any]] = {}  # of the files that have been run
        self._behind: dict[Checked, Call | Visit] = {}
        self._of_runs[run] = self

    @classmethod
    def of(cls, run: Run) -> Replayer:
        """The one that `gather` made."""
        return cls._of_runs[run]

    def call_behind(self, checked: Checked) -> Call | None:
        """The outermost call into the wrapper's file that takes a tensor and is plain data."""
        found = self._behind.get(checked)
        return found.call if isinstance(found, Visit) else found

    def namespace(self, path: str) -> dict[str, Any]:
        """Raises what importing the file raises."""
        if path not in self.namespaces:
            with self.muted():
                self.namespaces[path] = vars(self.session.load(path, as_main=False))
        return self.namespaces[path]

    def concerns_file(self, kernel: KernelId) -> bool:
        """Whether the kernel is in the checked file, or may call a helper there."""
        with self.run.launches_from("inferred"):
            return self.run.wants(kernel)

    def muted(self) -> AbstractContextManager[object]:
        """Launches made inside are neither lowered nor counted."""
        return self.session.listening(_Filter(self.run, "none", []))

    def attempt(
        self,
        call: Call,
        source: LaunchSource = "inferred",
        configs: Configs = "all",
        label: str = "",
        patience_s: float = math.inf,
        limit_s: float = math.inf,
    ) -> Attempt:
        """Make a call. Whatever it raises is returned in the attempt.

        Past `patience_s` of processor time, only the first config of each kernel is analysed.
        Past `limit_s` by the wall clock, the call is interrupted.
        """
        attempt = Attempt(call, source)
        label = label or ("" if configs == "none" else spell_call(call))
        with (
            self.run.launches_from(source, label, hold=True) as batch,
            self.session.listening(_Filter(self.run, configs, attempt.kernels, patience_s)),
        ):
            try:
                self._require_defined(call)
                with time_limit(limit_s):
                    invoke(call, self.namespace(call.path), attempt.arguments)
            except (Exception, SystemExit, Interrupted) as error:
                attempt.error = error
        attempt.checked, attempt.refused = batch.checked, batch.refused
        return attempt

    def keep(self, attempt: Attempt, doubt: str = "") -> None:
        for checked in attempt.checked:
            wrapped = attempt.call.grid is None
            kept = self.run.keep(checked, doubt if checked.faulty else "")
            if wrapped:
                self._behind.setdefault(kept, attempt.call)

    def keep_refusals(self, attempt: Attempt) -> None:
        with self.run.launches_from(attempt.source):
            for kernel, failure in attempt.refused:
                self.run.keep_refusal(kernel, failure)

    @contextmanager
    def running(self, source: LaunchSource, label: str = "", watch: bool = True) -> Iterator[Batch]:
        """Count the launches of the user's own code, and note the calls behind them."""
        with self.run.launches_from(source, label) as batch:
            if not (watch and self.run.job.advice):  # only advice asks for those calls
                yield batch
                return

            @contextmanager
            def around(seen: launch_spy.Seen) -> Iterator[None]:
                with unwatched():
                    visit, before = visit_behind(seen.code, sys._getframe()), len(batch.checked)
                    yield
                    for checked in batch.checked[before:] if visit else ():
                        assert visit is not None
                        self._behind.setdefault(checked, visit)

            undo = launch_spy.spy_on_launches(around)
            try:
                with Watcher(self._describe, only=self.run.job.path).watching():
                    yield batch
            finally:
                undo()

    def _describe(self, function: str, values: dict[str, Any]) -> tuple[dict[str, Value], bool]:
        return Describer(self.session.values).arguments(values), True

    def _require_defined(self, call: Call) -> None:
        """A recording may name the project's own functions, and nothing that they import."""
        job = self.run.job
        inside = call.path == job.path or call.path.startswith(job.root.rstrip("/") + "/")
        outline = self.run.files.outline(call.path) if inside else None
        name = call.function.removesuffix(".apply")
        if outline is None:
            raise Unfit(f"the file of `{name}` is no longer in the project")
        if definition(outline.tree, name) is None:
            raise Unfit(f"`{name}` is no longer defined")


class _Filter:
    """Passes some launches on to the run, and notes the kernels of all."""

    def __init__(
        self, run: Run, configs: Configs, kernels: list[KernelId], patience_s: float = math.inf
    ) -> None:
        self._run = run
        self._deadline = time.process_time() + patience_s
        self._configs = configs
        self._kernels = kernels

    def wants(self, kernel: KernelId) -> bool:
        again = self._kernels[-1:] == [kernel]
        if not again:
            self._kernels.append(kernel)
        only_first = self._configs == "first" or time.process_time() > self._deadline
        skipped = self._configs == "none" or (only_first and again)
        return not skipped and self._run.wants(kernel)

    def launched(self, launch: Launch) -> None:
        self._run.launched(launch)

    def refused(self, kernel: KernelId, failure: CompileFailure, config: str) -> None:
        self._run.refused(kernel, failure, config)

    def blocked(self, what: str, place: Place | None) -> None:
        pass  # the calls that come through here are ours, not the user's


def brief(error: BaseException) -> str:
    """An exception in one short line."""
    text = next(iter(str(error).strip().splitlines()), "")
    if not isinstance(error, Unfit):
        text = f"{type(error).__name__}: {text}".rstrip(": ")
    return text if len(text) <= 160 else f"{text[:159]}…"
