"""Checking runs a project's code, so the user is asked first."""

import asyncio
import contextlib
import os
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.uris import to_fs_path

from maskwright.workspace.trusted_folders import store_answer, stored_answers
from maskwright_lsp.editor import Editor, log

YES, NO = "Trust", "Don't trust"


class Trust:
    def __init__(self, editor: Editor) -> None:
        self.everywhere = False  # the client has its own notion of trust, and vouches
        self._editor = editor
        self._questions: dict[str, asyncio.Task[bool]] = {}  # kept, so that each is asked once

    def is_granted(self, root: str) -> bool:
        return self.everywhere or any(
            stored_answers().get(each) is True for each in (self._folder(root), root)
        )

    async def request(self, root: str, ask_again: bool = False) -> bool:
        folder = self._folder(root)
        question = self._questions.get(folder)
        if question is None and not ask_again and stored_answers().get(folder) is False:
            return False
        if question is None or (ask_again and question.done() and not question.result()):
            question = self._questions[folder] = asyncio.create_task(self._ask(folder))
        return await asyncio.shield(question)  # it outlives a check that a newer save cancels

    def _folder(self, root: str) -> str:
        """The editor's folder around the project, so that its subprojects share one answer."""
        workspace = self._editor.workspace
        uris = [*workspace.folders, *filter(None, [workspace.root_uri])]
        folders = [os.path.realpath(path) for uri in uris if (path := to_fs_path(uri))]
        return max((f for f in folders if Path(root).is_relative_to(f)), key=len, default=root)

    async def _ask(self, folder: str) -> bool:
        shown = "".join(c if c.isprintable() and c not in "[]" else "?" for c in folder)  # no links
        question = types.ShowMessageRequestParams(
            types.MessageType.Warning,
            f"Maskwright checks Triton kernels by running their code. Do you trust {shown}?",
            [types.MessageActionItem(YES), types.MessageActionItem(NO)],
        )
        answer = None
        with contextlib.suppress(JsonRpcException):
            answer = await self._editor.window_show_message_request_async(question)
        self._editor.cannot_ask = answer is None
        if answer is None:  # dismissed, or not supported: ask again in the next session
            return False
        try:
            store_answer(folder, answer.title == YES)
        except OSError as error:
            log.warning("the answer holds for this session only: %s", error)
        return answer.title == YES
