"""Long checks show progress, and can be cancelled from it."""

import asyncio
import contextlib
import os
import uuid

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from maskwright_lsp.documents import Document
from maskwright_lsp.editor import Editor
from maskwright_lsp.markdown import without_backticks
from maskwright_lsp.scheduler import Scheduler

_QUIET_S = 0.5  # a check that ends sooner shows nothing


class Progress:
    def __init__(self, editor: Editor, scheduler: Scheduler) -> None:
        self._editor = editor
        self._scheduler = scheduler
        self._shown: dict[Document, tuple[asyncio.Task[None], asyncio.Event]] = {}

    def update(self, document: Document) -> None:
        if document.state != "checking":
            if shown := self._shown.pop(document, None):
                shown[0].cancel()
        elif document in self._shown:
            self._shown[document][1].set()
        elif self._editor.capability("window.work_done_progress"):
            changed = asyncio.Event()
            self._shown[document] = asyncio.create_task(self._show(document, changed)), changed

    def close(self) -> None:
        while self._shown:
            self._shown.popitem()[1][0].cancel()

    async def _show(self, document: Document, changed: asyncio.Event) -> None:
        await asyncio.sleep(_QUIET_S)
        bar, token = self._editor.work_done_progress, str(uuid.uuid4())
        created = self._editor.window_work_done_progress_create_async(
            types.WorkDoneProgressCreateParams(token)
        )
        with contextlib.suppress(JsonRpcException):
            await asyncio.shield(created)  # a token is used only once the editor has taken it
            message = _message(document)
            begin = types.WorkDoneProgressBegin("Maskwright", cancellable=True, message=message)
            bar.begin(token, begin)
            bar.tokens[token].add_done_callback(lambda _: self._scheduler.cancel(document))
            try:
                while await changed.wait():
                    changed.clear()
                    if message != _message(document):
                        message = _message(document)
                        bar.report(token, types.WorkDoneProgressReport(message=message))
            finally:
                del bar.tokens[token]  # a late cancellation must not reach the next check
                with contextlib.suppress(OSError, ValueError):  # the editor may have gone
                    bar.end(token, types.WorkDoneProgressEnd())


def _message(document: Document) -> str:
    message = f"{os.path.basename(document.path)}: {document.activity or 'checking'}"
    return without_backticks(message).replace("](", "] (")  # VS Code would make a link of it
