"""Puts questions to the process that last checked a file, one at a time."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from maskwright.model.job import FollowUp, Job
from maskwright.model.report import Listing, Report
from maskwright.worker.client import Worker
from maskwright.workspace.text import SourceText
from maskwright_lsp.documents import Document, Documents, Result

_PAUSE_S = 0.3  # in typing


class Drafts:
    def __init__(
        self, documents: Documents, worker: Worker, on_change: Callable[[Document], None]
    ) -> None:
        self._documents, self._worker, self._on_change = documents, worker, on_change
        self._jobs: dict[Document, tuple[Job, asyncio.Lock]] = {}
        self._waiting: dict[Document, asyncio.TimerHandle] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def checked(self, document: Document, job: Job) -> None:
        self._jobs[document] = job, self._jobs.get(document, (job, asyncio.Lock()))[1]

    def forget(self, document: Document) -> None:
        self._jobs.pop(document, None)
        if waiting := self._waiting.pop(document, None):
            waiting.cancel()

    def recheck(self, document: Document, at_once: bool = False) -> None:
        """Check the edited kernels against the known launches."""

        def start() -> None:
            self._tasks.add(task := asyncio.create_task(self._recheck(document)))
            task.add_done_callback(self._tasks.discard)

        if waiting := self._waiting.pop(document, None):
            waiting.cancel()
        if document in self._jobs:
            self._waiting[document] = asyncio.get_running_loop().call_later(
                0 if at_once else _PAUSE_S, start
            )

    async def listing(
        self, document: Document, stage: str, line: int, config: str
    ) -> Listing | None:
        if document not in self._jobs:
            return None
        job, turn = self._jobs[document]
        async with turn:
            question = FollowUp(document.source.text, stage, line, config)
            return (await self._worker.check(replace(job, follow_up=question))).listing

    async def _recheck(self, document: Document) -> None:
        if document not in self._jobs:
            return
        job, turn = self._jobs[document]
        async with turn:
            source = document.source

            def accept(report: Report) -> None:
                is_answer = report.rechecked and not report.incomplete
                if is_answer and not is_about(document.result, source):
                    document.draft = self._documents.result_of(report, [source])
                    self._on_change(document)

            if is_about(document.result, source) and document.draft:  # the edit was undone
                document.draft = None
                self._on_change(document)
            elif is_about(document.draft, source):
                self._on_change(document)
            elif not is_about(document.result, source):
                accept(
                    await self._worker.check(replace(job, follow_up=FollowUp(source.text)), accept)
                )


def is_about(result: Result | None, source: SourceText) -> bool:
    """Whether a result has the verdicts for a text."""
    report = result and result.report
    return bool(
        report and report.stage != "launching" and report.digests.get(source.path) == source.digest
    )
