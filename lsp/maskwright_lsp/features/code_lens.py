"""Above each kernel: what it was checked with, or why it was not."""

import os

from lsprotocol import types

from maskwright.display.phrases import byte_size, estimated, plural
from maskwright.model.report import KernelSummary, Report
from maskwright.workspace.files import Workspace
from maskwright_lsp import markdown, view
from maskwright_lsp.documents import Document
from maskwright_lsp.editor import Editor
from maskwright_lsp.features.commands import CANCEL, CHECK

_SOURCES = {
    "script": "this file",
    "example": "its example",
    "test": "tests",
    "recorded": "a recording",
    "inferred": "inferred calls",
}
_REASONS = {
    "cancelled": "the check was cancelled",
    "untrusted": "this folder is not trusted",
    "excluded": "excluded by [tool.maskwright]",
}
_TITLE_LENGTH = 160


def register(editor: Editor) -> None:
    @editor.feature(types.TEXT_DOCUMENT_CODE_LENS)
    def code_lens(params: types.CodeLensParams) -> list[types.CodeLens]:
        document = editor.documents.get(params.text_document.uri)
        if document is None or not editor.preferences.codeLens:
            return []
        command = CANCEL if document.state == "checking" else CHECK
        return [
            types.CodeLens(
                editor.range_of(kernel.span, document.source),
                types.Command(_title(editor, document, kernel), command, arguments=[document.uri]),
            )
            for kernel in view.kernels(document)
            if document.uri_at(kernel.span) == params.text_document.uri
        ]


def summary(editor: Editor, document: Document, placed: view.Placed[KernelSummary]) -> str:
    kernel = placed.item
    if not kernel.launches:
        results = editor.documents.results_for(document)
        if callers := [r.report.path for r in results if _reaches(r.report, document, placed)]:
            return f"Checked as part of the kernels in {', '.join(map(os.path.basename, callers))}"
        if document.state == "checking":
            return f"Being checked: {document.activity}" if document.activity else "Being checked"
        return f"Not checked: {_REASONS.get(document.state, kernel.reason)}"
    read, written = (
        estimated(byte_size(count), kernel.exact)
        for count in (kernel.bytes_read, kernel.bytes_written)
    )
    launches = f"{plural(kernel.launches, 'launch')} from {_SOURCES[kernel.source]}"
    ending = "s" * (kernel.launches == 1)
    unfinished = ". The last check was cancelled" if document.state == "cancelled" else ""
    traffic = f"read{ending} {read} and write{ending} {written}"
    return f"Checked with {launches}, which {traffic}{unfinished}"


def _reaches(report: Report, document: Document, helper: view.Placed[KernelSummary]) -> bool:
    """Whether another file's check has run an access of a function."""
    outline = (
        Workspace(document.source).outline(document.path) if report.path != document.path else None
    )
    function = outline and outline.function_at(helper.span.line)
    lines = range(function.node.lineno, (function.node.end_lineno or 0) + 1) if function else ()
    return any(
        s.span.path == document.path and s.span.line in lines and s.lanes for s in report.sites
    )


def _title(editor: Editor, document: Document, kernel: view.Placed[KernelSummary]) -> str:
    title = markdown.without_backticks(summary(editor, document, kernel).partition("\n")[0])
    title = title.replace("$(", "$ (")  # an icon in VS Code
    return title if len(title) <= _TITLE_LENGTH else title[: _TITLE_LENGTH - 1] + "…"
