"""Words the end of a check that was killed or crashed, at the user's line."""

import os
import re
from dataclasses import replace

from maskwright.job import Job
from maskwright.report.model import Finding, Kernel, Related, Report, Span
from maskwright.report.wording import TIMED_OUT, reason_from
from maskwright.source.opening import open_file
from maskwright.source.text import SourceText
from maskwright.worker.wire import Stop

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.MULTILINE)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")

_WORDING = {
    "timeout": ("timeout", TIMED_OUT),
    "memory": (
        "memory-limit",
        "the code had used more than {} MB here, and was stopped\n"
        "if it needs more, raise `memory_mb` in [tool.maskwright]",
    ),
    "signal": ("crash", "the process crashed here: {}"),
    "exit": ("crash", "the code ended its process here, with status {}"),
    "internal": ("internal-error", "Maskwright itself failed on this file\n{}"),
    "unusable": ("environment", "{}"),
}


def stopped_report(last: Report, stop: Stop, job: Job) -> Report:
    """The last report that a check published, with a finding that says why no more came."""
    code, template = _WORDING[stop.cause]
    message = template.format(stop.detail.rstrip())
    frames = _frames(stop.stack)
    here = next((line for path, line in frames if path == job.path), 0)
    related = tuple(
        Related(_line_span(path, line), "it was running this line")
        for path, line in [frame for frame in frames if _is_project_file(frame[0], job)][:1]
        if path != job.path
    )
    if not here and code in ("timeout", "memory-limit", "crash"):
        doing = f" ({last.activity})" if last.activity else ""
        message = message.replace(" here", doing, 1)
    last = _with_kernels(last, reason_from(message))
    span = _line_span(job.path, here or 1) if here or not last.kernels else last.kernels[0].span
    finding = Finding(span, code, "error", message, related)
    findings = (*last.findings, finding)
    return replace(last, findings=findings, stage="done", incomplete=True, activity="")


def _with_kernels(report: Report, reason: str) -> Report:
    """Every kernel says why it was not checked, also where nothing was published."""
    if report.stage != "launching":
        return report
    if not report.kernels and not isinstance(outline := open_file(report.path), Report):
        kernels = [Kernel(f.span, f.name) for f in outline.functions if f not in outline.helpers]
        digests = {report.path: outline.source.digest}
        report = replace(report, kernels=tuple(kernels), digests=digests)
    explained = (k if k.launches else replace(k, reason=reason) for k in report.kernels)
    return replace(report, kernels=tuple(explained))


def _frames(stack: str) -> list[tuple[str, int]]:
    """Innermost first, starting with the thread that died."""
    others, _, current = stack.partition("Current thread")
    return [
        (os.path.realpath(_ESCAPE.sub(lambda m: chr(int(m[1][1:], 16)), path)), int(line))
        for path, line in _FRAME.findall(current + "\n" + others)
        if not path.startswith("<")
    ]


def _is_project_file(path: str, job: Job) -> bool:
    ours = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    inside = path.startswith(os.path.join(job.root, "")) and not path.startswith(ours)
    return path == job.path or (inside and "site-packages" not in path)


def _line_span(path: str, line: int) -> Span:
    try:
        return SourceText.read(path).line_span(line)
    except (OSError, SyntaxError, ValueError):
        return Span(path, line, 1, line, 1)
