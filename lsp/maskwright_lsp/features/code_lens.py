"""Above each kernel: what it was checked with, or why it was not. Likewise above each wrapper."""

import os

from lsprotocol import types

from maskwright.display.phrases import byte_size, estimated, plural
from maskwright.model.mismatch import Oracle
from maskwright.model.report import KernelSummary, WrapperSummary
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
_ORACLES = {
    Oracle.DIFFERENCE: "finite differences",
    Oracle.LAYOUT: "other layouts",
    Oracle.CONFIG: "other configs",
    Oracle.SPLIT: "other splits",
    Oracle.UNUSED: "NaN in caches",
    Oracle.REPEAT: "a second run",
    Oracle.RANGE: "large values",
}
_NOT_COMPARED = "Not compared since the latest edits"
_TITLE_LENGTH = 160


def register(editor: Editor) -> None:
    @editor.feature(types.TEXT_DOCUMENT_CODE_LENS)
    def code_lens(params: types.CodeLensParams) -> list[types.CodeLens]:
        document = editor.documents.get(params.text_document.uri)
        if document is None or not editor.preferences.codeLens:
            return []
        command = CANCEL if document.state == "checking" else CHECK
        titles = [(each.span, summary(editor, document, each)) for each in view.kernels(document)]
        titles += (
            (each.span, _judged(each.item) if document.edits == "none" else _NOT_COMPARED)
            for each in view.wrappers(document)
        )
        return [
            types.CodeLens(
                editor.range_of(span, document.source),
                types.Command(_title(text), command, arguments=[document.uri]),
            )
            for span, text in titles
            if document.uri_at(span) == params.text_document.uri
        ]


def summary(editor: Editor, document: Document, placed: view.Placed[KernelSummary]) -> str:
    kernel, is_edited = placed.item, document.edits == "unchecked"
    if not kernel.launches or is_edited:
        if callers := not is_edited and view.callers(editor.documents, document, placed.span):
            return f"Checked as part of the kernels in {', '.join(map(os.path.basename, callers))}"
        if document.state == "checking" and not kernel.launches:
            return f"Being checked: {document.activity}" if document.activity else "Being checked"
        if is_edited and document.state not in ("untrusted", "excluded"):
            return "Not checked since the latest edits"
        return f"Not checked: {_REASONS.get(document.state, kernel.reason)}"
    read, written = (
        estimated(byte_size(count), kernel.exact)
        for count in (kernel.bytes_read, kernel.bytes_written)
    )
    launches = f"{plural(kernel.launches, 'launch')} from {_SOURCES[kernel.source]}"
    ending = "s" * (kernel.launches == 1)
    unfinished = ". The last check was cancelled" if document.state == "cancelled" else ""
    traffic = f"read{ending} {read} and write{ending} {written}"
    checked = "Bounds checked" if placed.result is document.draft else "Checked"
    return f"{checked} with {launches}, which {traffic}{unfinished}"


def _judged(wrapper: WrapperSummary) -> str:
    passed = {Oracle(name): count for name, count in wrapper.calls}
    parts = []
    if count := passed.get(Oracle.COMMITTED):
        parts.append(f"same results as HEAD on {plural(count, 'call')}")
    if count := passed.get(Oracle.TEST):
        test = wrapper.test.rpartition("::")[2]
        parts.append(f"agrees with tests such as `{test}` on {plural(count, 'run')}")
    if count := passed.get(Oracle.REFERENCE):
        gradients = ", gradients too" * (Oracle.GRADIENT in passed)
        parts.append(f"agrees with `{wrapper.reference}` on {plural(count, 'call')}{gradients}")
    elif wrapper.gap:
        parts.append(f"{'not fully' if passed else 'not'} compared: {wrapper.gap}")
    elif Oracle.TEST not in passed:
        parts.append("no reference")
    if others := [words for oracle, words in _ORACLES.items() if oracle in passed]:
        parts.append(f"passes with {', '.join(others)}")
    text = "; ".join(parts)
    text = "its results fail a comparison: see the warning" if wrapper.is_disputed else text
    return f"`{wrapper.name}`: {text}" if wrapper.kernel else text[0].upper() + text[1:]


def _title(text: str) -> str:
    title = markdown.without_backticks(text.partition("\n")[0])
    title = title.replace("$(", "$ (")  # an icon in VS Code
    return title if len(title) <= _TITLE_LENGTH else title[: _TITLE_LENGTH - 1] + "…"
