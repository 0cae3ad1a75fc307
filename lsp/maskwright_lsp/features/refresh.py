"""Editors show hints and lenses that arrive late only when they are told to ask again."""

from concurrent.futures import Future
from functools import partial
from typing import Any

from lsprotocol import types

from maskwright_lsp.editor import Editor

_REQUESTS = {
    types.WORKSPACE_INLAY_HINT_REFRESH: "workspace.inlay_hint.refresh_support",
    types.WORKSPACE_CODE_LENS_REFRESH: "workspace.code_lens.refresh_support",
}


class Refresher:
    """Asks the editor to refresh, with at most one request of each kind under way."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._under_way: dict[str, bool] = {}  # whether another must follow

    def refresh(self) -> None:
        for method, capability in _REQUESTS.items():
            if method in self._under_way:
                self._under_way[method] = True
            elif self._editor.capability(capability):
                self._send(method)

    def _send(self, method: str) -> None:
        self._under_way[method] = False
        self._editor.protocol.send_request(method).add_done_callback(partial(self._done, method))

    def _done(self, method: str, request: Future[Any]) -> None:
        if self._under_way.pop(method) and not request.cancelled():
            self._send(method)
