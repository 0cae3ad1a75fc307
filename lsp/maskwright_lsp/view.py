"""What there is to show in a document now: results moved along with its edits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from maskwright.display.merged import SEVERITIES, combined_site, identity_of
from maskwright.model.report import Finding, KernelSummary, Note, Site, Span
from maskwright_lsp.documents import Document, Documents, Result

T = TypeVar("T")


@dataclass(frozen=True)
class Placed(Generic[T]):
    item: T  # with the spans of the text that was checked
    span: Span  # in the document as it is now
    result: Result


def findings(documents: Documents, document: Document) -> list[Placed[Finding]]:
    """The findings to show. One in another file stands on the line that leads there."""
    placed = []
    for result in documents.results_for(document):
        for finding in result.report.findings:
            span: Span | None = finding.span
            if finding.span.path != document.path:
                span = _way_in(finding, document, result) if result is document.result else None
            if span and (now := result.follow(span, document.source)):
                placed.append(Placed(finding, now, result))
    kept: dict[object, Placed[Finding]] = {}
    for each in sorted(placed, key=lambda each: SEVERITIES.index(each.item.severity)):
        here = each.item.span.path == document.path
        kept.setdefault(
            identity_of(replace(each.item, span=each.span) if here else each.item), each
        )
    return sorted(kept.values(), key=lambda each: each.span)


def sites(documents: Documents, document: Document) -> list[Placed[Site]]:
    by_span: dict[Span, list[Placed[Site]]] = {}
    for result in documents.results_for(document):
        for site in result.report.sites:
            if site.span.path == document.path and (
                now := result.follow(site.span, document.source)
            ):
                by_span.setdefault(now, []).append(Placed(site, now, result))
    return [
        replace(group[0], item=combined_site([each.item for each in group]))
        for group in by_span.values()
    ]


def kernels(document: Document) -> Iterator[Placed[KernelSummary]]:
    if result := document.result:
        for kernel in result.report.kernels:
            if now := result.follow(kernel.span, document.source):
                yield Placed(kernel, now, result)


def notes(documents: Documents, document: Document) -> Iterator[Placed[Note]]:
    for result in documents.results_for(document):
        for note in result.report.notes:
            if note.span.path == document.path and (
                now := result.follow(note.span, document.source)
            ):
                yield Placed(note, now, result)


def _way_in(finding: Finding, document: Document, result: Result) -> Span:
    own = [related.span for related in finding.related if related.span.path == document.path]
    # The host's frames come first and the calls of helpers last.
    return own[-1] if own else result.texts[document.path].line_span(1)
