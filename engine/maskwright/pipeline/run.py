"""The state of one check: it hears of launches, has them analysed and keeps the results."""

import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from maskwright.analysis.facts import AccessFacts
from maskwright.ir.locations import Position, positions
from maskwright.job import Job
from maskwright.launch import CompileFailure, Contents, KernelId, Launch, Place, Unavailable
from maskwright.memo import Memo
from maskwright.pipeline.checked import Checked, Tally, Visit
from maskwright.pipeline.recall import facts_of
from maskwright.report.model import Finding, Fix, LaunchSource, Note, Severity, Span, Stage
from maskwright.source.files import Files
from maskwright.source.outline import JitFunction, Outline

_SMALL_BYTES = 1 << 20
_Fetch = Callable[[], Contents | Unavailable]


@dataclass
class Batch:
    """What came of one attempt to cause launches."""

    source: LaunchSource
    call: str
    hold: bool
    checked: list[Checked] = field(default_factory=list)
    refused: list[tuple[KernelId, CompileFailure]] = field(default_factory=list)
    launched_at: float = -math.inf  # the latest launch, on the monotonic clock


class Run:
    def __init__(self, job: Job, memo: Memo, outline: Outline) -> None:
        self.job = job
        self.memo = memo
        self.outline = outline
        self.files = Files(outline)
        # Called with True when a verdict other than "safe" is new, else with False.
        self.on_change: Callable[[bool], None] = lambda urgent: None
        self.stage: Stage = "launching"
        self.activity = ""
        self.incomplete = False
        self.checked: list[Checked] = []
        self.tallies: dict[Span, Tally] = {}
        self.reached: dict[JitFunction, list[Checked]] = {}  # launched or called
        self.findings: list[Finding] = []  # all but those about bounds
        self.notes: list[Note] = []
        self.fixes: dict[Span, tuple[Fix, ...]] = {}  # for the bounds finding at a site
        self.causes: dict[Span, str] = {}  # one more line for the bounds finding at a site
        self.reasons: dict[JitFunction, str] = {}  # why a kernel has no launch
        self.examples: dict[JitFunction, Fix] = {}
        self.dependencies: set[str] = set()  # files whose change outdates the report
        self.analysis_s = 0.0
        self.lowered = 0
        self.analysed = 0
        self._batch = Batch("script", "", hold=False)
        self._kept: dict[tuple[object, ...], Checked] = {}
        self._wanted: dict[KernelId, bool] = {}

    # The listener of capture.

    def wants(self, kernel: KernelId) -> bool:
        """A script's launches are all checked; otherwise only those that may reach this file."""
        if self._batch.source == "script" or kernel.place.path == self.job.path:
            return True
        if kernel not in self._wanted:
            self._wanted[kernel] = self._may_call_into_file(kernel)
        return self._wanted[kernel]

    def launched(self, launch: Launch) -> None:
        checked = self.analyse(launch, self._batch.source, self._batch.call)
        self._batch.checked.append(checked if self._batch.hold else self.keep(checked))
        self._batch.launched_at = time.monotonic()

    def refused(self, kernel: KernelId, failure: CompileFailure, config: str) -> None:
        self._batch.refused.append((kernel, failure))
        if not self._batch.hold:
            self.keep_refusal(kernel, failure, config)

    def blocked(self, what: str, place: Place | None) -> None:
        if self._batch.hold:
            return
        if here := self._in_file(place):
            self.report("blocked", "warning", what, here)
        elif not any(f.code == "blocked" and f.severity == "info" for f in self.findings):
            # Once, since every file of a package may get it.
            self.report("blocked", "info", what, None)

    def shortened(self, message: str, place: Place | None) -> None:
        if not self._batch.hold:
            self.report("loop-shortened", "info", message, self._in_file(place))

    # For the sources of launches.

    @contextmanager
    def launches_from(
        self, source: LaunchSource, call: str = "", hold: bool = False
    ) -> Iterator[Batch]:
        """Credit launches to a source. Held ones are analysed, but count only after `keep`."""
        outer, self._batch = self._batch, Batch(source, call, hold)
        try:
            yield self._batch
        finally:
            self._batch = outer

    def analyse(self, launch: Launch, source: LaunchSource, call: str = "") -> Checked:
        """Analyse a launch without counting it."""
        fetching = _FetchClock(launch)
        started = time.perf_counter()
        facts, key, fresh = facts_of(launch, self.memo, self.job.settings.analysis_budget_s)
        if self.stage == "launching" or source == "test":
            self.analysis_s += time.perf_counter() - started - fetching.spent + launch.lowering_s
            self.lowered += launch.lowering_s > 0
            self.analysed += fresh
        checked = Checked(launch, facts, key, source, call)
        if checked.faulty and self.job.fixes:
            _read_small_indices(checked)
        for buffer in {view.buffer for view in launch.views}:
            buffer.freeze()
        return checked

    def keep(self, checked: Checked, doubt: str = "") -> Checked:
        """Count a launch. With a doubt, its faulty sites become `unknown` for that reason."""
        launch = checked.launch
        identity = (checked.key, launch.kernel, launch.stack, launch.config, checked.source, doubt)
        if earlier := self._kept.get(identity):
            earlier.repeats += 1
            self.on_change(False)
            return earlier
        self._kept[identity] = checked
        self.checked.append(checked)
        for function in self._functions_in(launch):
            self.reached.setdefault(function, []).append(checked)
        urgent = False
        for index, access in enumerate(checked.facts.accesses):
            if doubt and access.fault:
                access = replace(access, verdict="unknown", reason=doubt, fault=None)
            span = self.span_of(launch, access)
            tally = self.tallies.setdefault(span, Tally(span, access.kind))
            grave = access.verdict in ("out-of-bounds", "unknown")
            urgent |= grave and tally.verdict not in (access.verdict, "out-of-bounds")
            tally.visits.append(Visit(checked, index, access))
        self.on_change(urgent)
        return checked

    def forget(self, launches: set[Checked]) -> None:
        """Take launches back, as when real ones replace guesses."""
        self.checked = [checked for checked in self.checked if checked not in launches]
        self._kept = {key: kept for key, kept in self._kept.items() if kept not in launches}
        self.reached = {
            function: left
            for function, earlier in self.reached.items()
            if (left := [checked for checked in earlier if checked not in launches])
        }
        self.tallies = {
            span: replace(tally, visits=visits)
            for span, tally in self.tallies.items()
            if (visits := [visit for visit in tally.visits if visit.checked not in launches])
        }
        self.on_change(False)

    def keep_refusal(self, kernel: KernelId, failure: CompileFailure, config: str = "") -> None:
        message = failure.message + (f"\nconfig: {config}" if config else "")
        span = self.files.line_span(failure.place)
        if not any(f.span.line == span.line and f.code == "compile-error" for f in self.findings):
            severity: Severity = "warning" if self._batch.source == "inferred" else "error"
            self.report("compile-error", severity, message, failure.place, failure.column)
        if kernel.place.path == self.job.path and (own := self.outline.adopt(kernel.place.line)):
            self.explain(own, f"it does not compile: {failure.message.splitlines()[0]}")

    def kernels(self) -> list[JitFunction]:
        """This file's compiled functions, without those that are only called by the others."""
        launched = {c.launch.kernel.place for c in self.checked}
        return [
            function
            for function in self.outline.functions
            if function not in self.outline.helpers
            or Place(self.job.path, function.node.lineno) in launched
        ]

    def unchecked(self) -> list[JitFunction]:
        return [kernel for kernel in self.kernels() if kernel not in self.reached]

    def explain(self, kernel: JitFunction, reason: str) -> None:
        """Say why a kernel has no launch. The first reason stands."""
        self.reasons.setdefault(kernel, reason)

    def suggest_example(self, kernel: JitFunction, fix: Fix) -> None:
        self.examples.setdefault(kernel, fix)

    def progress(self, activity: str) -> None:
        self.activity = activity
        self.on_change(False)

    def report(
        self, code: str, severity: Severity, message: str, place: Place | None, column: int = 0
    ) -> None:
        """Add a finding from a byte column to the end of a line; by default, the first line."""
        place = place or Place(self.job.path, 1)
        span = self.files.line_span(place)
        if column and (source := self.files.text(place.path)):
            span = replace(span, column=min(source.column(place.line, column), span.end_column))
        self.add(Finding(span, code, severity, message))

    def add(self, finding: Finding) -> None:
        if finding not in self.findings:
            self.findings.append(finding)
            self.on_change(finding.severity == "error")

    # Positions.

    def span_of(self, launch: Launch, access: AccessFacts) -> Span:
        """The call expression of an access."""
        return self.files.access_span(self.position(launch, access.label), access.kind)

    def position(self, launch: Launch, label: str) -> Position:
        place = launch.kernel.place
        return positions(launch.ir).get(label) or Position(place.path, place.line, 0)

    def _in_file(self, place: Place | None) -> Place | None:
        return place if place and place.path == self.job.path else None

    def _functions_in(self, launch: Launch) -> Iterable[JitFunction]:
        place = launch.kernel.place
        lines = {place.line} if place.path == self.job.path else set()
        for position in positions(launch.ir).values():
            if self.files.text(position.path) is self.outline.source:
                lines.add(position.line)
        return {function for line in lines if (function := self.outline.adopt(line))}

    def _may_call_into_file(self, kernel: KernelId) -> bool:
        outline = self.files.outline(kernel.place.path)
        if outline is None:
            return False
        imported = {name.rpartition(".")[2] for name in outline.imports.values()}
        return any(
            function.name in imported or f".{function.name}(" in outline.source.text
            for function in self.outline.functions
            if not re.search(rf"\b{function.name}\[", outline.source.text)
        )


def _read_small_indices(checked: Checked) -> None:
    """A fix may bound an access by a loaded length that no mask has read yet."""
    for index, view in enumerate(checked.launch.views):
        is_index = "int" in view.dtype or view.dtype == "bool"
        if is_index and view.buffer.nbytes <= _SMALL_BYTES and index not in checked.facts.written:
            view.buffer.contents()


class _FetchClock:
    """Times the computing of skipped tensor values, which is host work and not analysis."""

    def __init__(self, launch: Launch) -> None:
        self.spent = 0.0
        for buffer in {view.buffer for view in launch.views}:
            buffer.fetch = self._timed(buffer.fetch)

    def _timed(self, fetch: _Fetch) -> _Fetch:
        def timed() -> Contents | Unavailable:
            started = time.perf_counter()
            try:
                return fetch()
            finally:
                self.spent += time.perf_counter() - started

        return timed
