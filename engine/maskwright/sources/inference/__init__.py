"""Calls a file's wrappers with arguments worked out from their text and by trial and repair."""

import logging
import os
import time
from collections.abc import Iterator

from maskwright.pipeline.run import Run
from maskwright.recording.signatures import find
from maskwright.sources.inference.callers import outer_wrappers
from maskwright.sources.inference.guessing import IDLE, Guesser
from maskwright.sources.inference.reader import Reader
from maskwright.sources.replay import Replayer, brief
from maskwright.sources.wrappers import Wrapper, returns_a_value, wrappers_of

_SHARE_OF_TIMEOUT = 0.7
_NO_WRAPPER = "no function here or in its package launches it; add an example comment"
_NO_CALLER = "it is a helper, and is checked with the files whose kernels call it"
_log = logging.getLogger(__name__)


def infer(replayer: Replayer) -> None:
    run = replayer.run
    if not run.unchecked():
        return
    deadline = time.monotonic() + run.job.settings.timeout_s * _SHARE_OF_TIMEOUT
    reader = Reader(run.files)
    reasons: dict[str, str] = {}
    for wrapper in _wrappers(run):
        if not wrapper.kernels & _unchecked(run):
            continue
        reason = "inference ran out of time (`timeout_s`)"
        if time.monotonic() < deadline:
            run.progress(f"inferring a call of {wrapper.function}")
            reason = _guess(replayer, reader, wrapper, deadline)
        for name in wrapper.kernels:
            if name not in reasons or reasons[name].endswith(IDLE):  # a failure tells more
                reasons[name] = reason
    for kernel in run.unchecked():
        lonely = _NO_CALLER if returns_a_value(kernel) else _NO_WRAPPER
        run.explain(kernel, reasons.get(kernel.name, lonely))


def _guess(replayer: Replayer, reader: Reader, wrapper: Wrapper, deadline: float) -> str:
    """Returns the reason for any kernels that it leaves."""
    try:
        namespace = replayer.namespace(wrapper.path)
    except (Exception, SystemExit) as error:
        return (
            f"importing {os.path.basename(wrapper.path)}, which launches it, raises {brief(error)}"
        )
    if find(namespace, wrapper.function) is None:
        return f"`{wrapper.function}` is not defined on this set-up, and so {IDLE}"
    guesser = Guesser(replayer, reader, wrapper, deadline)
    try:
        guesser.run()
    except Exception as error:  # the other wrappers are still worth trying
        _log.exception("inference failed")
        return f"Maskwright's inference failed on `{wrapper.function}`: {brief(error)}"
    return guesser.reason


def _unchecked(run: Run) -> set[str]:
    return {kernel.name for kernel in run.unchecked()}


def _wrappers(run: Run) -> Iterator[Wrapper]:
    """Those of the file, and then those of its package for what these did not get to run."""
    own = wrappers_of(run.outline, {kernel.name for kernel in run.kernels()})
    yield from own
    left = _unchecked(run)
    orphans = left - {kernel for wrapper in own for kernel in wrapper.kernels}
    entries = {kernel: frozenset([kernel]) for kernel in orphans}
    if not any(finding.code == "compile-error" for finding in run.findings):
        failed = (wrapper for wrapper in own if wrapper.kernels <= left)
        entries |= {each.function.removesuffix(".apply"): each.kernels for each in failed}
    yield from outer_wrappers(run, entries)
