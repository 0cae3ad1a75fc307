"""The server's commands. Each takes the addresses of documents; with none, all open ones."""

from maskwright_lsp.documents import Document
from maskwright_lsp.editor import Editor
from maskwright_lsp.scheduler import Scheduler

CHECK = "maskwright.check"
CANCEL = "maskwright.cancel"


def register(editor: Editor, scheduler: Scheduler) -> None:
    def chosen(uris: tuple[str, ...]) -> list[Document]:
        return [
            document
            for document in editor.documents
            if not uris or {document.uri, *document.cells} & {*uris}
        ]

    @editor.command(CHECK)
    def check(*uris: str) -> None:
        for document in chosen(uris):
            scheduler.check(document, urgent=bool(uris), ask_again=True)

    @editor.command(CANCEL)
    def cancel(*uris: str) -> None:
        for document in chosen(uris):
            scheduler.cancel(document)
