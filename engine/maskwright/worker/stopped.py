"""The report of a check that was killed or crashed."""

import os
import re
from dataclasses import replace
from pathlib import Path

from maskwright.driver.opening import open_file
from maskwright.model.job import Job
from maskwright.model.launch import Place
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import Failure, FailureKind, KernelSummary, Related, Report
from maskwright.rules.failures import finding_of
from maskwright.worker.wire import Stop
from maskwright.workspace.files import Workspace
from maskwright.workspace.origins import is_project_file

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.MULTILINE)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")

# By the cause of a stop: its kind, what happened, and what to do about it.
_FAILURES = {
    "timeout": (FailureKind.TIMEOUT, Why.STILL_RUNNING, Why.RAISE_TIMEOUT),
    "memory": (FailureKind.MEMORY, Why.OVER_MEMORY, Why.RAISE_MEMORY),
    "signal": (FailureKind.CRASH, Why.CRASHED, Why.QUOTED),
    "exit": (FailureKind.CRASH, Why.EXITED, Why.QUOTED),
}


def stopped_report(last: Report, stop: Stop, job: Job) -> Report:
    """The last report that a check published, with a finding that says why no more came."""
    workspace, places, detail = Workspace(), _frames(stop.stack), stop.detail.rstrip()
    here = next((place for place in places if place.path == job.path), None)
    if stop.cause in _FAILURES:
        kind, what, advice = _FAILURES[stop.cause]
        reason = what(Why.DURING(last.activity) if last.activity and not here else "", detail)
        message = advice(what(Why.HERE(), detail) if here else reason)
    elif stop.cause == "internal":
        kind, reason = FailureKind.INTERNAL, Why.INTERNAL()
        message = Why.WITH_DETAIL(reason, detail)
    else:
        kind, message = FailureKind.ENVIRONMENT, Why.QUOTED(detail)
        reason = Why.QUOTED(detail.partition("\n")[0])
    last = _with_kernels(last, reason)
    where = here or (last.kernels[0].span if last.kernels else Place(job.path, 1))
    finding = finding_of(Failure(kind, message, where), workspace)
    inside = (
        p for p in places if Path(p.path).is_relative_to(job.root) and is_project_file(p.path)
    )
    if (innermost := next(inside, None)) and innermost.path != job.path:
        running = Related(workspace.line_span(innermost), "it was running this line")
        finding = replace(finding, related=(running,))
    findings = (*last.findings, finding)
    return replace(last, findings=findings, stage="done", incomplete=True, activity=None)


def _with_kernels(report: Report, reason: Reason) -> Report:
    """The report with a reason for each unchecked kernel, even if none was published."""
    if report.stage != "launching":
        return report
    if not report.kernels and not isinstance(outline := open_file(report.path), Report):
        kernels = [
            KernelSummary(f.span, f.name) for f in outline.functions if f not in outline.helpers
        ]
        digests = {report.path: outline.source.digest}
        report = replace(report, kernels=tuple(kernels), digests=digests)
    explained = (k if k.launches else replace(k, reason=reason) for k in report.kernels)
    return replace(report, kernels=tuple(explained))


def _frames(stack: str) -> list[Place]:
    """The places in a dumped stack, innermost first, starting with the thread that died."""
    others, _, current = stack.partition("Current thread")
    return [
        Place(os.path.realpath(_ESCAPE.sub(lambda m: chr(int(m[1][1:], 16)), path)), int(line))
        for path, line in _FRAME.findall(current + "\n" + others)
        if not path.startswith("<")
    ]
