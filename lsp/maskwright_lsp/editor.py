"""The connection to the editor, and the state that all features share."""

import logging
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from maskwright.model.report import Span
from maskwright.workspace.text import SourceText
from maskwright_lsp import positions
from maskwright_lsp.documents import Documents

log = logging.getLogger("maskwright")


class Editor(LanguageServer):
    def __init__(self) -> None:
        # Full sync, since pygls applies incremental edits to lines split at form feeds too.
        super().__init__("maskwright", version("maskwright"), types.TextDocumentSyncKind.Full)
        self.documents = Documents()

    def capability(self, dotted: str) -> Any:
        """A client capability such as "window.work_done_progress", or None."""
        value: Any = self.client_capabilities
        for name in dotted.split("."):
            value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
        return value

    def range_of(self, span: Span, source: SourceText) -> types.Range:
        encoding = self.workspace.position_encoding or types.PositionEncodingKind.Utf16
        return positions.to_range(source, span, types.PositionEncodingKind(encoding).value)

    def uri_of(self, path: str) -> str:
        """An open file keeps the address that the editor knows it by, which may be a link."""
        document = self.documents.at(path)
        return document.uri if document else Path(path).as_uri()

    def report_server_error(self, error: Exception, source: object) -> None:
        log.error("%s", error, exc_info=error)  # in the log; pygls would show a popup
