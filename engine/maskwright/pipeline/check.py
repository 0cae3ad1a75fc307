"""The stages of checking one file, in order."""

from collections.abc import Callable
from functools import partial

from maskwright import analysis, capture, checks, fixes, sources
from maskwright.job import Job
from maskwright.memo import Memo
from maskwright.pipeline.assemble import assemble
from maskwright.pipeline.publisher import Publisher
from maskwright.pipeline.run import Run
from maskwright.report.model import Report
from maskwright.source.opening import open_file


def warm_up() -> None:
    """Pay for imports and first uses once, before forking. Raises `capture.Unusable`."""
    capture.warm_up()
    analysis.warm_up()
    sources.warm_up()


def check_file(job: Job, memo: Memo, publish: Callable[[Report], None]) -> Report:
    """Run the file's code. Earlier reports go to `publish`; the last one is returned."""
    outline = open_file(job.path)
    if isinstance(outline, Report):
        return outline
    run = Run(job, memo, outline)
    publisher = Publisher(partial(assemble, run), publish)
    run.on_change = publisher.changed
    with capture.capturing(run, job, memo) as session:
        sources.gather(run, session)
        run.dependencies |= session.project_files()
        run.stage = "bounds"
        publisher.flush()
        if job.fixes:
            fixes.propose(run)
            publisher.changed(bool(run.fixes))
        launches = list(run.checked)
        sources.gather_later(run, session)
        if job.fixes and run.checked != launches:
            fixes.propose(run)  # a fix must hold on every known launch
        if job.advice:
            checks.advise(run, session)
    run.stage, run.activity = "done", ""
    return publisher.finish()
