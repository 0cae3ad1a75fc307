"""Builds the report from the state of a check."""

import os
from collections.abc import Iterator
from dataclasses import replace

from maskwright.checks import OFF_BY_DEFAULT
from maskwright.checks.bounds import bounds_finding
from maskwright.checks.promises import promise_findings
from maskwright.pipeline.checked import Checked, Tally, Visit, gravest
from maskwright.pipeline.run import Run
from maskwright.report.model import Finding, Kernel, LaunchSource, Report, Site, SiteRow
from maskwright.report.wording import launch_phrase, tensor_phrase
from maskwright.source.outline import JitFunction
from maskwright.source.suppression import is_suppressed

_ROWS = 8
_CALLS = 3
_PREFERRED: tuple[LaunchSource, ...] = ("example", "script", "recorded", "test", "inferred")


def assemble(run: Run) -> Report:
    # The publisher's timer may call this while launches are added, hence the copies.
    tallies = [replace(tally, visits=list(tally.visits)) for tally in list(run.tallies.values())]
    findings = [*run.findings, *promise_findings(run)]
    findings += [bounds_finding(run, tally) for tally in tallies if tally.faults]
    sites = [*map(_site, tallies), *_sites_without_launch(run)]
    paths = {run.job.path, *run.dependencies, *(site.span.path for site in sites)}
    return Report(
        path=run.job.path,
        stage=run.stage,
        findings=tuple(sorted((f for f in findings if _is_shown(run, f)), key=lambda f: f.span)),
        sites=tuple(sorted(sites, key=lambda site: site.span)),
        kernels=tuple(_kernel(run, kernel) for kernel in run.kernels()),
        notes=tuple(run.notes),
        digests={text.path: text.digest for path in paths if (text := run.files.text(path))},
        incomplete=run.incomplete,
        activity=run.activity,
        analysis_s=run.analysis_s,
        lowered=run.lowered,
        analysed=run.analysed,
    )


def _is_shown(run: Run, finding: Finding) -> bool:
    settings = run.job.settings
    if finding.code in settings.ignore or finding.code in OFF_BY_DEFAULT - set(settings.enable):
        return False
    source = run.files.text(finding.span.path)
    return not (source and is_suppressed(finding, source))


def _site(tally: Tally) -> Site:
    visits, verdict = tally.visits, tally.verdict
    by_launch: dict[Checked, list[Visit]] = {}
    for visit in sorted(visits, key=lambda each: each.access.verdict != verdict):
        if visit.access.verdict != "unreached":
            by_launch.setdefault(visit.checked, []).append(visit)
    shown = list(by_launch.values())[:_ROWS]
    telling = [v.access for v in visits if verdict != "unknown" or v.access.verdict == verdict]
    reason = next((access.reason for access in telling if access.reason), "")
    return Site(
        span=tally.span,
        kernel=visits[0].checked.launch.kernel.name if visits else "",
        op=tally.op,
        verdict=verdict,
        reason="no program of any launch gets here" if verdict == "unreached" else reason,
        lanes=sum(v.access.lanes * v.checked.repeats for v in visits),
        active_lanes=sum(v.access.active_lanes * v.checked.repeats for v in visits),
        bytes=sum(v.access.active_lanes * v.access.width * v.checked.repeats for v in visits),
        attempted_bytes=sum(v.access.lanes * v.access.width * v.checked.repeats for v in visits),
        exact=all(visit.access.exact for visit in visits),
        rows=tuple(dict.fromkeys(map(_row, shown))),
        more_rows=len(by_launch) - len(shown),
        edge=next((v.access.edge for group in shown for v in group if v.access.edge), ()),
    )


def _row(visits: list[Visit]) -> SiteRow:
    launch = visits[0].checked.launch
    accesses = [visit.access for visit in visits]
    touched = [each for access in accesses for each in access.touched]
    views = [launch.views[index] for index in sorted({each.view for each in touched})]
    reach = None
    if len(views) == 1:
        size = views[0].itemsize
        reach = (min(t.low for t in touched) // size, max(t.high for t in touched) // size)
    return SiteRow(
        launch=launch_phrase(launch),
        verdict=gravest([access.verdict for access in accesses]),
        tensor=", ".join(map(tensor_phrase, views[:3])) + (", …" if len(views) > 3 else ""),
        tile=accesses[0].tile,
        lanes=sum(access.lanes for access in accesses),
        active_lanes=sum(access.active_lanes for access in accesses),
        bytes=sum(access.active_lanes * access.width for access in accesses),
        exact=all(access.exact for access in accesses),
        touched=reach,
    )


def _sites_without_launch(run: Run) -> Iterator[Site]:
    for function in list(run.outline.functions):
        if function in run.reached:
            reason = "compiled out for the constants of every launch"
        else:
            reason = f"not checked: {_why_unchecked(run, function)}"
        for access in function.accesses:
            if access.span not in run.tallies and (access.certain or function not in run.reached):
                yield Site(access.span, function.name, access.op, "unreached", reason)


def _why_unchecked(run: Run, function: JitFunction) -> str:
    if function in run.outline.helpers:
        return "no checked launch calls this helper"
    if function in run.reasons:
        return run.reasons[function]
    return "no launch was found" if run.stage == "done" else "no launch has been found yet"


def _kernel(run: Run, kernel: JitFunction) -> Kernel:
    launches = list(run.reached.get(kernel, ()))
    example = run.examples.get(kernel)
    if not launches:
        return Kernel(kernel.span, kernel.name, reason=_why_unchecked(run, kernel), example=example)
    launches.sort(key=lambda checked: _PREFERRED.index(checked.source))
    accesses = [(access, each.repeats) for each in launches for access in each.facts.accesses]
    return Kernel(
        kernel.span,
        kernel.name,
        launches=sum(checked.repeats for checked in launches),
        source=launches[0].source,
        calls=tuple(dict.fromkeys(map(_call_phrase, launches)))[:_CALLS],
        bytes_read=sum(a.active_lanes * a.width * n for a, n in accesses if a.kind != "store"),
        bytes_written=sum(a.active_lanes * a.width * n for a, n in accesses if a.kind != "load"),
        exact=all(access.exact for access, _ in accesses),
        example=example,
    )


def _call_phrase(checked: Checked) -> str:
    if checked.call or not checked.launch.stack:
        return checked.call or launch_phrase(checked.launch)
    outermost = checked.launch.stack[-1]
    return f"{os.path.basename(outermost.path)}:{outermost.line}"
