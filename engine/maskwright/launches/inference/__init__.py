"""Calls a file's wrappers with arguments worked out from their text and by trial and repair."""

import ast
import logging
import os
import re
import time
from collections.abc import Iterator

from maskwright.launches.collector import Sink
from maskwright.launches.family import Family
from maskwright.launches.inference.callers import outer_wrappers
from maskwright.launches.inference.guessing import Guesser
from maskwright.launches.inference.reader import Reader
from maskwright.launches.replay import Replayer, brief
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import COMPILE_ERRORS, FailureKind
from maskwright.recording.signatures import find
from maskwright.workspace.outline import JitFunction
from maskwright.workspace.wrappers import Wrapper, returns_a_value, wrappers_of

_SHARE_OF_TIMEOUT = 0.7
_IDLE = (Why.WRAPPER_UNDEFINED, Why.BEST_CALL_IDLE)
_log = logging.getLogger(__name__)


def infer(replayer: Replayer, hurry: bool) -> bool:
    """In a `hurry`, calls that were found for an earlier text are made again; then it is False."""
    check = replayer.check
    if not check.unchecked():
        return True
    guessers: list[Guesser] = []
    deadline = time.monotonic() + check.job.settings.timeout_s * _SHARE_OF_TIMEOUT
    reader = Reader(check.workspace)
    reasons = dict(_meant_by_failed_examples(check))
    barred = set(reasons)
    for wrapper in _wrappers(check):
        if not wrapper.kernels & _unchecked(check) - barred:
            continue
        reason = Why.INFERENCE_BUDGET()
        if time.monotonic() < deadline:
            check.progress(Why.INFERRING(wrapper.function))
            guessers.append(Guesser(replayer, reader, wrapper, deadline, hurry))
            reason = _guess(replayer, wrapper, guessers[-1])
        for name in wrapper.kernels:
            if name not in reasons or reasons[name].why in _IDLE:  # a failure tells more
                reasons[name] = reason
    for kernel in check.unchecked():
        lonely = Why.SHARED_HELPER() if returns_a_value(kernel) else Why.NO_WRAPPER()
        check.explain(kernel, reasons.get(kernel.name, lonely))
    return not any(guesser.is_provisional for guesser in guessers)


def seeds_for(replayer: Replayer, kernels: set[str], deadline: float) -> Iterator[Family]:
    """Guessed calls for kernels whose real calls could not be described, and so not varied."""
    check, reader = replayer.check, Reader(replayer.check.workspace)
    for wrapper in wrappers_of(check.outline, {kernel.name for kernel in check.kernels()}):
        is_defined = find(replayer.namespaces.get(wrapper.path, {}), wrapper.function) is not None
        is_due = wrapper.kernels & kernels and is_defined and time.monotonic() < deadline
        if is_due and (family := Guesser(replayer, reader, wrapper, deadline, False).seed()):
            kernels = kernels - wrapper.kernels
            yield family


def _guess(replayer: Replayer, wrapper: Wrapper, guesser: Guesser) -> Reason:
    """Returns the reason for any kernels that it leaves."""
    try:
        namespace = replayer.namespace(wrapper.path)
    except (Exception, SystemExit) as error:
        return Why.WRAPPER_IMPORT(os.path.basename(wrapper.path), brief(error))
    if find(namespace, wrapper.function) is None:
        return Why.WRAPPER_UNDEFINED(wrapper.function)
    try:
        guesser.run()
    except Exception as error:  # the other wrappers are still worth trying
        _log.exception("inference failed")
        return Why.INFERENCE_FAILED(wrapper.function, brief(error))
    return guesser.reason


def _meant_by_failed_examples(check: Sink) -> Iterator[tuple[str, Reason]]:
    kernels, source = {kernel.name for kernel in check.kernels()}, check.outline.source
    for failure in check.results.failed(FailureKind.EXAMPLE):
        words = set(re.findall(r"\w+", source.line(failure.where.line).partition("example")[2]))
        wrappers = wrappers_of(check.outline, kernels)
        named = (each.kernels for each in wrappers if each.function.partition(".")[0] in words)
        for kernel in (kernels & words).union(*named):
            yield kernel, Why.EXAMPLE_FAILED(failure.where.line)


def _unchecked(check: Sink) -> set[str]:
    return {kernel.name for kernel in check.unchecked()}


def _wrappers(check: Sink) -> Iterator[Wrapper]:
    """The file's wrappers, then its package's, and then the kernels that have none."""
    own = wrappers_of(check.outline, {kernel.name for kernel in check.kernels()})
    yield from own
    left = _unchecked(check)
    orphans = left - {kernel for wrapper in own for kernel in wrapper.kernels}
    entries = {kernel: frozenset([kernel]) for kernel in orphans}
    if not check.results.failed(*COMPILE_ERRORS):
        failed = (wrapper for wrapper in own if wrapper.kernels <= left)
        entries |= {each.function.removesuffix(".apply"): each.kernels for each in failed}
    for wrapper in outer_wrappers(check, entries):
        orphans -= wrapper.kernels
        yield wrapper
    for kernel in check.unchecked():
        if kernel.name in orphans and _asks_for_its_program(kernel):
            yield Wrapper(check.job.path, kernel.name, frozenset([kernel.name]), True, False, True)


def _asks_for_its_program(kernel: JitFunction) -> bool:
    """As a kernel does, and a helper of another file's kernels seldom."""
    names = (node.attr for node in ast.walk(kernel.node) if isinstance(node, ast.Attribute))
    return "program_id" in names and not returns_a_value(kernel)
