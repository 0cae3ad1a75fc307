"""`maskwright.showCompiled`: a kernel as a stage of the compiler leaves it, at a source line."""

import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from maskwright.model.cache import digest
from maskwright_lsp.editor import Editor
from maskwright_lsp.scheduler import Scheduler

SHOW = "maskwright.showCompiled"
_STAGES = ("ttir", "ttgir", "llir", "ptx")
_NOTHING = (
    "there is no checked launch of a kernel at this line; save the file, and let its check end"
)


def register(editor: Editor, scheduler: Scheduler) -> None:
    folder = cache(lambda: tempfile.TemporaryDirectory(prefix="maskwright-"))

    @editor.command(SHOW)
    async def show(*arguments: Any) -> dict[str, object]:
        match arguments:
            case [{"uri": str(uri), "line": int(line)} as given] if (
                given.get("stage", "ptx") in _STAGES
            ):
                document, at = editor.documents.get(uri), types.Position(max(line, 0), 0)
            case _:
                raise JsonRpcInvalidParams(
                    f"{SHOW} takes a uri, a line, and a stage of {', '.join(_STAGES)}"
                )
        listing = document and await scheduler.drafts.listing(
            document,
            given.get("stage", "ptx"),
            document.lines_of(uri, types.Range(at, at)).start,
            str(given.get("config") or ""),
        )
        if not (document and listing and listing.text):
            editor.window_show_message(
                types.ShowMessageParams(types.MessageType.Info, f"Maskwright: {_NOTHING}")
            )
            return {"configs": list(listing.configs) if listing else []}
        file = Path(
            folder().name, digest(listing.text)[:8], f"{Path(document.path).stem}.{listing.stage}"
        )
        file.parent.mkdir(exist_ok=True)
        file.write_text(listing.text, "utf-8", "replace")
        if given.get("open", True) and editor.capability("window.show_document.support"):
            start = types.Position(listing.line - 1, 0)
            editor.window_show_document(
                types.ShowDocumentParams(
                    file.as_uri(), selection=types.Range(start, start), take_focus=True
                )
            )
        return {"configs": list(listing.configs), "uri": file.as_uri(), "line": listing.line - 1}
