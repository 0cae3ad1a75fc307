"""The mutable state of one check. Sources of launches see it as a `Sink`."""

import time
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from maskwright.analysis.coverage import reached_by, repeated_in
from maskwright.analysis.recall import facts_of
from maskwright.model.cache import Cache
from maskwright.model.facts import Verdict, worst_verdict
from maskwright.model.job import Job
from maskwright.model.launch import Contents, KernelId, Launch, Place, Unavailable
from maskwright.model.mismatch import Dispute, Mismatch
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import Failure, FailureKind, Fix, LaunchSource, Proof, Report, Span
from maskwright.model.resources import ResourceRow
from maskwright.model.results import AnalysedLaunch, Breach, Results, Run, SiteAccess, SiteResult
from maskwright.workspace.files import Workspace
from maskwright.workspace.outline import JitFunction, Outline

_SMALL_BYTES = 1 << 20
_MOST_TRACED = 6  # for each line that launches a kernel
_Fetch = Callable[[], Contents | Unavailable]


class CheckState:
    def __init__(self, job: Job, cache: Cache, workspace: Workspace, outline: Outline) -> None:
        self.job, self.cache, self.workspace, self.outline = job, cache, workspace, outline
        self.on_change: Callable[[bool], None] = lambda urgent: None
        self.report = Report(job.path, "launching")  # all but what `assemble` derives
        self.incomplete = False
        self.dependencies = frozenset[str]()  # files whose change outdates the report
        self.reasons: dict[JitFunction, Reason] = {}  # why a kernel has no launch
        self.examples: dict[tuple[JitFunction, LaunchSource], Fix] = {}
        self.launches_of: dict[JitFunction, list[AnalysedLaunch]] = {}  # launched or called
        self._kept: dict[object, AnalysedLaunch] = {}
        self._forgotten: dict[object, AnalysedLaunch] = {}  # one that returns keeps its fixes
        self._repeats = Counter[AnalysedLaunch]()
        self._sites: dict[Span, list[SiteAccess]] = {}
        self._failures: dict[Failure, None] = {}
        self._proofs: dict[Span, dict[tuple[Place, ...], Proof]] = {}
        self._breaches: list[Breach] = []
        self._runs: list[Run] = []
        self._traced: dict[tuple[KernelId, tuple[Place, ...]], list[AnalysedLaunch]] = {}
        self.disputes: tuple[Dispute, ...] = ()
        self.mismatches: tuple[Mismatch, ...] = ()
        self.resources: dict[Place, tuple[ResourceRow, ...]] = {}  # by the kernel's `def`

    @property
    def results(self) -> Results:
        """A copy, which the publisher's timer may take while launches are added."""
        sites = {span: SiteResult(span, tuple(each)) for span, each in list(self._sites.items())}
        traced = list(self._traced.items())
        return Results(
            self.job.path,
            dict(self._repeats),
            sites,
            tuple(self._failures),
            dict(self._proofs),
            tuple(self._breaches),
            tuple(sorted(self._runs, key=lambda run: run.call is not None)),
            {key: first for key, (first, *_) in traced},
            self.disputes,
            self.mismatches,
            tuple(each for _, launches in traced for each in launches[1:]),
        )

    def kernels(self) -> list[JitFunction]:
        """This file's compiled functions, without those that are only called by the others."""
        launched = {checked.launch.kernel.place for checked in list(self._repeats)}
        return [
            function
            for function in self.outline.functions
            if function not in self.outline.helpers
            or Place(self.job.path, function.node.lineno) in launched
        ]

    def unchecked(self) -> list[JitFunction]:
        return [kernel for kernel in self.kernels() if kernel not in self.launches_of]

    def reached(self) -> list[JitFunction]:
        return list(self.launches_of)

    def analyse(self, launch: Launch, source: LaunchSource, call: str) -> AnalysedLaunch:
        """Analyse a launch without counting it."""
        fetching, started, report = _FetchClock(launch), time.perf_counter(), self.report
        facts, key, fresh = facts_of(launch, self.cache, self.job.settings.analysis_budget_s)
        if report.stage == "launching" or source == "test":
            spent_s = time.perf_counter() - started - fetching.spent + launch.lowering_s
            self.update(
                analysis_s=report.analysis_s + spent_s,
                lowered=report.lowered + (launch.lowering_s > 0),
                analysed=report.analysed + fresh,
            )
        checked = AnalysedLaunch(launch, facts, key, source, call)
        if launch.doubt:
            checked = checked.doubted(dict.fromkeys(range(len(facts.accesses)), launch.doubt))
        if checked.faulty and self.job.fixes:
            _read_small_indices(checked)
        for buffer in {view.buffer for view in launch.views}:
            buffer.freeze()
        return checked

    def keep(self, checked: AnalysedLaunch) -> AnalysedLaunch:
        """Count a launch. Returns the first one that was equal to it."""
        launch = checked.launch
        origin = launch.kernel, launch.stack, launch.config, checked.source, checked.doubts
        key = checked.key, origin
        kept = self._kept.setdefault(key, self._forgotten.get((key, checked.call), checked))
        self._repeats[kept] += 1
        self.on_change(self._repeats[kept] == 1 and self._index(kept))
        return kept

    def keep_searched(self, checked: AnalysedLaunch) -> None:
        """Take from a made-up launch the verdicts that no other gave. It adds to no counts."""
        launch = checked.launch
        if all(each.launch.kernel != launch.kernel for each in self._repeats):
            self.keep(checked)
            return
        for index, access in enumerate(checked.facts.accesses):
            span = self.workspace.span_of(launch, access)
            reached = [v for v in self._sites.get(span, ()) if v.access.verdict != "unreached"]
            is_guessed = not any(v.access.fault or _is_safe_for_the_user(v) for v in reached)
            if access.verdict != "unreached" and (not reached or (access.fault and is_guessed)):
                self._sites.setdefault(span, []).append(SiteAccess(checked, index, access))
                self._repeats[checked] = 0
        if checked in self._repeats:
            for function in self.workspace.functions_in(launch, self.outline):
                self.launches_of.setdefault(function, []).append(checked)
            self.on_change(checked.faulty)

    def prove(self, span: Span, launch: Launch, proof: Proof) -> None:
        self._proofs[span] = {**self._proofs.get(span, {}), launch.stack[:1]: proof}

    def trace(self, checked: AnalysedLaunch) -> None:
        known = self._traced.setdefault(
            (checked.launch.kernel, checked.launch.stack[:1]), [checked]
        )
        if len(known) < _MOST_TRACED and not any(_paths(checked) <= _paths(e) for e in known):
            known.append(checked)

    def breach(self, breach: Breach) -> None:
        self._breaches.append(breach)

    def follow(self, run: Run) -> None:
        if run.launches and all(run.journal is not each.journal for each in self._runs):
            self._runs.append(run)

    def verdict_at(self, span: Span) -> Verdict:
        return worst_verdict(visit.access.verdict for visit in self._sites.get(span, ()))

    def unreached(self) -> int:
        """How many accesses of the file no launch has made."""
        spans = (access.span for each in self.outline.functions for access in each.accesses)
        return sum(self.verdict_at(span) == "unreached" for span in spans)

    def forget(self, launches: Container[AnalysedLaunch]) -> None:
        """Take launches back, as when real ones replace guesses."""
        self._runs = [run for run in self._runs if run.call is None]
        self.drop(launches)

    def drop(self, launches: Container[AnalysedLaunch]) -> None:
        """Take away what some launches showed."""
        self._breaches = [each for each in self._breaches if each.visit.checked not in launches]
        self._forgotten |= {(key, kept.call): kept for key, kept in self._kept.items()}
        self._kept = {key: kept for key, kept in self._kept.items() if kept not in launches}
        self._repeats = Counter({c: n for c, n in self._repeats.items() if c not in launches})
        self._sites = _without(self._sites, lambda visit: visit.checked in launches)
        self.launches_of = _without(self.launches_of, lambda checked: checked in launches)
        left = {(k, each.source) for k, group in self.launches_of.items() for each in group}
        self.examples = {key: fix for key, fix in self.examples.items() if key in left}
        self.on_change(False)

    @contextmanager
    def replacing(self) -> Iterator[None]:
        """Publish nothing inside, so that launches which come back do not flicker."""
        on_change, self.on_change = self.on_change, lambda urgent: None
        try:
            yield
        finally:
            self.on_change = on_change
        on_change(False)

    def fail(self, failure: Failure, stops_file: Reason | None = None) -> None:
        """Add a failure. `stops_file` makes the check incomplete, and explains its kernels."""
        is_new = failure not in self._failures
        self._failures[failure] = None
        if stops_file:
            self.incomplete = True
            for kernel in self.unchecked():
                self.explain(kernel, stops_file)
        if is_new:
            self.on_change(bool(stops_file) or failure.kind is FailureKind.COMPILE)

    def explain(self, kernel: JitFunction, reason: Reason, append: bool = False) -> None:
        """Say why a kernel has no launch. The first reason stands, and may be appended to."""
        if not append:
            self.reasons.setdefault(kernel, reason)
        elif kernel in self.reasons:
            self.reasons[kernel] = Why.BOTH(self.reasons[kernel], reason)

    def suggest_example(self, kernel: JitFunction, source: LaunchSource, fix: Fix) -> None:
        self.examples.setdefault((kernel, source), fix)

    def cut_short(self) -> None:
        self.update(cut_short=True)

    def progress(self, activity: Reason) -> None:
        self.update(activity=activity)
        self.on_change(False)

    def update(self, **changes: Any) -> None:
        self.report = replace(self.report, **changes)

    def _index(self, checked: AnalysedLaunch) -> bool:
        """File a launch under its functions and sites. True if some site's verdict gets worse."""
        for function in self.workspace.functions_in(checked.launch, self.outline):
            self.launches_of.setdefault(function, []).append(checked)
        worse = False
        for index, access in enumerate(checked.facts.accesses):
            visits = self._sites.setdefault(self.workspace.span_of(checked.launch, access), [])
            if access.verdict in ("out-of-bounds", "unknown"):
                worse |= all(
                    v.access.verdict not in (access.verdict, "out-of-bounds") for v in visits
                )
            visits.append(SiteAccess(checked, index, access))
        return worse


def _paths(checked: AnalysedLaunch) -> set[Hashable]:
    return reached_by([checked]) | repeated_in([checked])


def _without(groups: dict[Any, list[Any]], is_gone: Callable[[Any], bool]) -> dict[Any, list[Any]]:
    left = {key: [each for each in group if not is_gone(each)] for key, group in groups.items()}
    return {key: group for key, group in left.items() if group}


def _read_small_indices(checked: AnalysedLaunch) -> None:
    """Keep small integer tensors, since a fix may need a length that no mask has read."""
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


def _is_safe_for_the_user(visit: SiteAccess) -> bool:
    return not visit.checked.is_made_up and visit.access.verdict == "safe"
