"""Findings as squiggles."""

import os

from lsprotocol import types

from maskwright.model.report import Finding, Related
from maskwright.rules.rule import page_of
from maskwright_lsp import view
from maskwright_lsp.documents import Document, Result
from maskwright_lsp.editor import Editor

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "info": types.DiagnosticSeverity.Information,
    "hint": types.DiagnosticSeverity.Hint,
}


class Diagnostics:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._published: dict[str, list[types.Diagnostic]] = {}

    def publish(self, answered: Document | None = None) -> None:
        """Send what has changed. A document whose check has answered is told in any case."""
        editor, before = self._editor, self._published
        self._published = {}
        for document in sorted(editor.documents, key=lambda each: each is not answered):
            placed = view.findings(editor.documents, document)
            now = self._published[document.uri] = [diagnostic(editor, document, p) for p in placed]
            if now != before.pop(document.uri, []) or document is answered:
                params = types.PublishDiagnosticsParams(document.uri, now, document.version)
                editor.text_document_publish_diagnostics(params)
        for closed in (uri for uri, shown in before.items() if shown):
            editor.text_document_publish_diagnostics(types.PublishDiagnosticsParams(closed, []))


def diagnostic(
    editor: Editor, document: Document, placed: view.Placed[Finding]
) -> types.Diagnostic:
    finding = placed.item
    message, related = finding.message, finding.related
    if finding.span.path != document.path:
        message = f"in {os.path.basename(finding.span.path)}:{finding.span.line}: {message}"
        related = (Related(finding.span, "the fault is here"), *related)
    page = page_of(finding.code)
    information = (_information(editor, each, placed.result) for each in related)
    return types.Diagnostic(
        range=editor.range_of(placed.span, document.source),
        message=message,
        severity=_SEVERITIES[finding.severity],
        code=finding.code,
        code_description=types.CodeDescription(page.as_uri()) if page else None,
        source="maskwright",
        related_information=[each for each in information if each] or None,
    )


def _information(
    editor: Editor, related: Related, result: Result
) -> types.DiagnosticRelatedInformation | None:
    path = related.span.path
    document = editor.documents.at(path)
    source = document.source if document else result.texts.get(path)
    if source is None or (span := result.follow(related.span, source)) is None:
        return None
    location = types.Location(editor.uri_of(path), editor.range_of(span, source))
    return types.DiagnosticRelatedInformation(location, related.message)
