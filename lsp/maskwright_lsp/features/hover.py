"""The hover of an access, a kernel or a loop."""

from collections.abc import Iterator

from lsprotocol import types

from maskwright.model.report import KernelSummary, Span
from maskwright_lsp import markdown, view
from maskwright_lsp.documents import Document, Result
from maskwright_lsp.editor import Editor
from maskwright_lsp.features.code_lens import summary
from maskwright_lsp.features.site_hover import site_paragraphs
from maskwright_lsp.positions import contains


def register(editor: Editor) -> None:
    @editor.feature(types.TEXT_DOCUMENT_HOVER)
    def hover(params: types.HoverParams) -> types.Hover | None:
        document = editor.documents.get(params.text_document.uri)
        if document is None:
            return None
        sites = view.sites(editor.documents, document)
        kernels = list(view.kernels(document))
        notes = list(view.notes(editor.documents, document))
        results = {each.span: each.result for group in (notes, kernels, sites) for each in group}
        ranges = {span: editor.range_of(span, document.source) for span in results}
        around = [span for span in ranges if contains(ranges[span], params.position)]
        if not around:
            return None
        span = max(around, key=_depth)
        paragraphs = [
            *(text for s in sites if s.span == span for text in site_paragraphs(s.item)),
            *(text for k in kernels if k.span == span for text in _kernel(document, k.item)),
            *dict.fromkeys(markdown.prose(note.item.text) for note in notes if note.span == span),
        ]
        if _is_outdated(document, results[span]):
            paragraphs.append("*From before the latest edits.*")
        content = types.MarkupContent(types.MarkupKind.Markdown, "\n\n".join(paragraphs))
        return types.Hover(content, ranges[span])


def _depth(span: Span) -> tuple[int, ...]:
    """Sort key for spans around one position; the innermost has the greatest."""
    return span.line, span.column, -span.end_line, -span.end_column


def _kernel(document: Document, kernel: KernelSummary) -> Iterator[str]:
    yield markdown.prose(summary(document, kernel))
    if kernel.calls:
        yield markdown.block(list(kernel.calls))


def _is_outdated(document: Document, result: Result) -> bool:
    return result.report.digests.get(document.path) != document.source.digest
