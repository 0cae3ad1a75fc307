"""What `maskwright.check` returns, and `--format json` prints. `docs/cli.md` has each key."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Literal

from maskwright.display.merged import Merged
from maskwright.display.phrases import assumptions_of, excess_phrase
from maskwright.model import report
from maskwright.model.facts import AccessKind, Verdict
from maskwright.model.resources import ResourceRow
from maskwright.workspace import notebooks
from maskwright.workspace.files import Workspace


@dataclass(frozen=True)
class Span:
    """Lines and code points count from 1, and the end is exclusive."""

    path: str
    cell: int | None  # of a notebook, from 1; its lines count within that cell
    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(frozen=True)
class Related(Span):
    message: str


@dataclass(frozen=True)
class Edit(Span):
    text: str


@dataclass(frozen=True)
class Fix:
    title: str
    applicability: Literal["safe", "unsafe"]
    reason: str  # why it is unsafe
    edits: list[Edit]


@dataclass(frozen=True)
class Finding(Span):
    code: str
    severity: report.Severity
    message: str
    related: list[Related]
    fixes: list[Fix]


@dataclass(frozen=True)
class Site(Span):
    """One load, store or atomic of the source."""

    kernel: str
    op: AccessKind
    verdict: Verdict
    scope: Literal["all-sizes", "launches"]
    assumptions: list[str]
    requires: list[str]
    call: str
    reason: str
    lanes: int
    active_lanes: int
    bytes: int
    attempted_bytes: int
    exact: bool


@dataclass(frozen=True)
class Resources:
    """What one config needs on one target."""

    target: str
    config: str
    outcome: str
    reason: str
    threads: int | None
    shared_bytes: int | None
    tensor_memory_columns: int | None
    registers: int | None
    spilled_bytes: int | None
    occupancy: float | None
    tensor_cores: bool | None
    vector_bytes: int | None


@dataclass(frozen=True)
class Kernel:
    path: str
    cell: int | None
    line: int
    name: str
    launches: int
    source: report.LaunchSource
    reason: str  # why it was not checked
    resources: list[Resources]


@dataclass(frozen=True)
class Wrapper(Span):
    """A host function whose results were judged."""

    name: str
    reference: str
    test: str
    passed: dict[str, int]  # the number of calls, by kind of comparison
    disputed: bool
    reason: str  # why some result was not compared


@dataclass(frozen=True)
class Timing:
    analysis_s: float


@dataclass(frozen=True)
class Result:
    """The outcome of a check, with the keys of the JSON report as attributes."""

    version: int
    findings: list[Finding]
    sites: list[Site]
    kernels: list[Kernel]
    wrappers: list[Wrapper]
    incomplete: list[str]  # the files that could not be checked to the end
    cut_short: list[str]  # the files whose search ended at a limit
    timing: Timing


def render_json(merged: Merged) -> str:
    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in pairs if key != "cell" or value}

    return json.dumps(asdict(result_of(merged), dict_factory=members), indent=1) + "\n"


def result_of(merged: Merged) -> Result:
    plain = _Converter()
    return Result(
        1,
        list(map(plain.finding, merged.findings)),
        list(map(plain.site, merged.sites)),
        list(map(plain.kernel, merged.kernels)),
        list(map(plain.wrapper, merged.wrappers)),
        merged.incomplete,
        merged.cut_short,
        Timing(round(merged.analysis_s, 6)),
    )


class _Converter:
    def __init__(self) -> None:
        self._text = Workspace().text

    def finding(self, found: report.Finding) -> Finding:
        related = [Related(*self._span(each.span), each.message) for each in found.related]
        words = found.code, found.severity, found.message
        return Finding(*self._span(found.span), *words, related, list(map(self._fix, found.fixes)))

    def _fix(self, fix: report.Fix) -> Fix:
        edits = [Edit(*self._span(edit.span), edit.text) for edit in fix.edits]
        return Fix(fix.title, "unsafe" if fix.unsafe else "safe", str(fix.unsafe or ""), edits)

    def site(self, site: report.Site) -> Site:
        return Site(
            *self._span(site.span),
            kernel=site.kernel,
            op=site.op,
            verdict=site.verdict,
            scope="all-sizes" if site.proof and not site.proof.wraps else "launches",
            assumptions=assumptions_of(site.proof) if site.proof else [],
            requires=list(site.proof.requires) if site.proof else [],
            call=site.proof.call if site.proof else "",
            reason=str(site.reason or ""),
            lanes=site.lanes,
            active_lanes=site.active_lanes,
            bytes=site.bytes,
            attempted_bytes=site.attempted_bytes,
            exact=site.exact,
        )

    def kernel(self, kernel: report.KernelSummary) -> Kernel:
        return Kernel(
            *self._span(kernel.span)[:3],
            name=kernel.name,
            launches=kernel.launches,
            source=kernel.source,
            reason=str(kernel.reason or ""),
            resources=list(map(_resources, kernel.resources)),
        )

    def wrapper(self, wrapper: report.WrapperSummary) -> Wrapper:
        return Wrapper(
            *self._span(wrapper.span),
            name=wrapper.name,
            reference=wrapper.reference,
            test=wrapper.test,
            passed=dict(wrapper.calls),
            disputed=wrapper.is_disputed,
            reason=str(wrapper.gap or ""),
        )

    def _span(self, span: report.Span) -> tuple[str, int | None, int, int, int, int]:
        cell = None
        if span.path.endswith(notebooks.SUFFIX) and (source := self._text(span.path)):
            index, span = source.in_cell(span)
            cell = index + 1
        return span.path, cell, span.line, span.column, span.end_line, span.end_column


def _resources(row: ResourceRow) -> Resources:
    binary = row.binary
    return Resources(
        target=row.target,
        config=row.config,
        outcome=row.outcome,
        reason=f"it needs {excess_phrase(row.excess)}" if row.excess else binary.error,
        threads=binary.threads or None,
        shared_bytes=binary.shared_bytes,
        tensor_memory_columns=binary.tensor_columns,
        registers=binary.registers,
        spilled_bytes=binary.spilled_bytes,
        occupancy=row.occupancy,
        tensor_cores=binary.tensor_cores,
        vector_bytes=binary.vector_bytes,
    )
