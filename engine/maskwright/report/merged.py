"""The reports of several files as one. A helper's sites may stand in many of them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from maskwright.report.model import Finding, Kernel, Report, Site, Span

SEVERITIES = ("error", "warning", "info", "hint")
VERDICTS = ("out-of-bounds", "unknown", "safe", "unreached")  # the gravest first

_BOUNDS_CODES = ("out-of-bounds", "offset-overflow")


@dataclass(frozen=True)
class Merged:
    findings: list[Finding]
    sites: list[Site]
    kernels: list[Kernel]
    incomplete: list[str]  # files that could not be checked to the end
    analysis_s: float


def merge(reports: list[Report]) -> Merged:
    sites: dict[tuple[Span, str], dict[Site, None]] = defaultdict(dict)
    for report in reports:
        for site in report.sites:
            sites[site.span, site.op][site] = None  # equal ones come from the same launches
    return Merged(
        findings=distinct_findings(f for report in reports for f in report.findings),
        sites=[_summed(list(sites[key])) for key in sorted(sites)],
        kernels=sorted((k for report in reports for k in report.kernels), key=lambda k: k.span),
        incomplete=sorted(report.path for report in reports if report.incomplete),
        analysis_s=sum(report.analysis_s for report in reports),
    )


def distinct_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Of the same fault at one site, reached from several files, the gravest stands."""
    kept: dict[tuple[Span, str, str], Finding] = {}
    for finding in sorted(findings, key=lambda each: SEVERITIES.index(each.severity)):
        detail = "" if finding.code in _BOUNDS_CODES else finding.message
        kept.setdefault((finding.span, finding.code, detail), finding)
    return sorted(kept.values(), key=lambda finding: finding.span)


def _summed(sites: list[Site]) -> Site:
    return replace(
        min(sites, key=lambda site: VERDICTS.index(site.verdict)),
        lanes=sum(site.lanes for site in sites),
        active_lanes=sum(site.active_lanes for site in sites),
        bytes=sum(site.bytes for site in sites),
        attempted_bytes=sum(site.attempted_bytes for site in sites),
        exact=all(site.exact for site in sites),
    )
