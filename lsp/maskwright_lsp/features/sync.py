"""Opening, editing, saving and closing files, and changes on disk."""

import os
from collections.abc import Callable

from lsprotocol import types
from pygls.uris import to_fs_path

from maskwright_lsp.documents import Document
from maskwright_lsp.editor import Editor
from maskwright_lsp.features.diagnostics import Diagnostics
from maskwright_lsp.scheduler import Scheduler

_WATCHED = ("**/*.py", "**/pyproject.toml", "**/.maskwright/**/*.json")


def register(
    editor: Editor,
    scheduler: Scheduler,
    diagnostics: Diagnostics,
    show: Callable[[Document, bool], None],
) -> None:
    @editor.feature(types.INITIALIZED)
    def watch_files(_: types.InitializedParams) -> None:
        if editor.capability("workspace.did_change_watched_files.dynamic_registration"):
            watchers = [types.FileSystemWatcher(pattern) for pattern in _WATCHED]
            options = types.DidChangeWatchedFilesRegistrationOptions(watchers)
            method = types.WORKSPACE_DID_CHANGE_WATCHED_FILES
            registration = types.Registration("files", method, options)
            editor.client_register_capability(types.RegistrationParams([registration]))

    @editor.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def did_open(params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        path = to_fs_path(item.uri)
        if path and (item.language_id == "python" or path.endswith(".py")):
            close(item.uri)
            document = editor.documents.open(item.uri, path, item.text, item.version)
            scheduler.check(document, urgent=False)

    @editor.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def did_change(params: types.DidChangeTextDocumentParams) -> None:
        if document := editor.documents.get(params.text_document.uri):
            text = editor.workspace.get_text_document(document.uri).source
            document.edit(text, params.text_document.version)
            diagnostics.publish()

    @editor.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def did_save(params: types.DidSaveTextDocumentParams) -> None:
        if document := editor.documents.get(params.text_document.uri):
            scheduler.check(document)
        changed_on_disk(params.text_document.uri)

    @editor.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def did_close(params: types.DidCloseTextDocumentParams) -> None:
        close(params.text_document.uri)

    @editor.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def did_change_files(params: types.DidChangeWatchedFilesParams) -> None:
        for change in params.changes:
            changed_on_disk(change.uri)

    def changed_on_disk(uri: str) -> None:
        if path := to_fs_path(uri):
            scheduler.file_changed(os.path.realpath(path))

    def close(uri: str) -> None:
        if document := editor.documents.close(uri):
            scheduler.forget(document)
            document.state = "idle"
            show(document, False)
