"""Above each kernel: what it was checked with, or why it was not."""

from lsprotocol import types

from maskwright.display.phrases import byte_size, estimated, plural
from maskwright.model.report import KernelSummary
from maskwright_lsp import view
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
        if document is None:
            return []
        command = CANCEL if document.state == "checking" else CHECK
        return [
            types.CodeLens(
                editor.range_of(kernel.span, document.source),
                types.Command(_title(document, kernel.item), command, arguments=[document.uri]),
            )
            for kernel in view.kernels(document)
        ]


def summary(document: Document, kernel: KernelSummary) -> str:
    if not kernel.launches:
        if document.state == "checking":
            return f"Checking… {document.activity}".rstrip()
        return f"Not checked: {_REASONS.get(document.state, kernel.reason)}"
    read, written = (
        estimated(byte_size(count), kernel.exact)
        for count in (kernel.bytes_read, kernel.bytes_written)
    )
    launches = f"{plural(kernel.launches, 'launch')} from {_SOURCES[kernel.source]}"
    unfinished = " · the last check was cancelled" if document.state == "cancelled" else ""
    return f"Checked with {launches} · reads {read} · writes {written}{unfinished}"


def _title(document: Document, kernel: KernelSummary) -> str:
    title = summary(document, kernel).partition("\n")[0].replace("$(", "$ (")  # an icon in VS Code
    return title if len(title) <= _TITLE_LENGTH else title[: _TITLE_LENGTH - 1] + "…"
