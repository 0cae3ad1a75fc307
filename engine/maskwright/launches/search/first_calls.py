"""Finds one call that works for each wrapper whose kernels have no launch, and counts it."""

import logging
import os
from dataclasses import replace

from maskwright.launches.evidence.first_call import first_call
from maskwright.launches.evidence.parameters import Signature, signature_of
from maskwright.launches.evidence.reader import Reader
from maskwright.launches.examples import suggest_examples
from maskwright.launches.families.demands import Demands
from maskwright.launches.families.family import Family
from maskwright.launches.replay import Replayer, brief
from maskwright.launches.search.blame import blamed, failure_of
from maskwright.launches.search.decisions import Decision
from maskwright.launches.search.entry_points import entries, meant_by_failed_examples
from maskwright.launches.search.rejections import Stage
from maskwright.launches.search.rounds import Rounds
from maskwright.launches.search.tree import Node, Tree
from maskwright.launches.search.trials import STEPS_IN_SECOND, Trials
from maskwright.model.call import Call
from maskwright.model.reasons import Reason, Why
from maskwright.recording.signatures import find
from maskwright.recording.spelling import spell_call
from maskwright.runtime.capture.time_limit import Interrupted, time_limit
from maskwright.workspace.digests import host_digest
from maskwright.workspace.wrappers import Wrapper, returns_a_value

_SHARE_OF_TIMEOUT = 0.7
_MENDS, _MENDS_OF_OUTER = 120, 30  # an outer function has inner ones to fall back on
_IDLE = (Why.NO_WRAPPER, Why.NO_INFERRED_CALL, Why.WRAPPER_UNDEFINED, Why.BEST_CALL_IDLE)
_NONE = Why.NO_WRAPPER()
_log = logging.getLogger(__name__)


class FirstCalls:
    def __init__(self, replayer: Replayer, rounds: Rounds) -> None:
        self._replayer, self._check = replayer, replayer.check
        self._seconds = rounds.seconds(_SHARE_OF_TIMEOUT)
        self._reader = Reader(self._check.workspace)
        self._signatures: dict[tuple[str, str], Signature] = {}
        self.tried: set[str] = set()  # the functions
        self.is_cut_short = False
        self.uncompiled: set[str] = set()  # the kernels that no call gets to compile
        self._covered: set[str] = set()  # those to which a call that works may lead
        self._doubted: list[tuple[Demands, Wrapper]] = []  # they count if no inner call does

    def count(self, hurry: bool) -> bool:
        """In a `hurry`, calls that were found for an earlier text are made again; then False."""
        check, is_final = self._check, True
        trials = Trials(self._replayer, self._seconds * STEPS_IN_SECOND)
        reasons = dict(meant_by_failed_examples(check))
        barred, self.tried, self.is_cut_short = set(reasons), set(), False
        left_alone = self._covered = set(barred)
        self._doubted = []
        for wrapper in entries(check) if check.unchecked() else ():
            if wrapper.kernels.isdisjoint({each.name for each in check.unchecked()} - left_alone):
                continue
            check.progress(Why.INFERRING(wrapper.function))
            if hurry and self._repeat(trials, wrapper):
                is_final = False
                continue
            reason = Why.INFERENCE_BUDGET() if trials.is_spent else self._count(trials, wrapper)
            self.is_cut_short |= trials.is_spent or trials.was_interrupted
            for name in wrapper.kernels:
                # A failure tells more than idleness, and most that of a kernel's own launcher.
                is_nearer = name in wrapper.launches and reason.why not in _IDLE
                if name not in barred and (reasons.get(name, _NONE).why in _IDLE or is_nearer):
                    reasons[name] = reason
        for demands, wrapper in self._doubted:
            if not wrapper.kernels.isdisjoint(each.name for each in check.unchecked()):
                self._keep(trials, demands, wrapper)
        for kernel in check.unchecked():
            lonely = Why.SHARED_HELPER() if returns_a_value(kernel) else _NONE
            check.explain(kernel, reasons.get(kernel.name, lonely))
        return is_final

    def signature(self, call: Call) -> Signature:
        if (key := (call.path, call.function)) not in self._signatures:
            namespace = self._replayer.namespace(call.path)
            self._signatures[key] = signature_of(call, namespace, self._check.job, self._reader)
        return self._signatures[key]

    def found(self, trials: Trials, wrapper: Wrapper) -> tuple[Node, Node]:
        """The best call of a wrapper, and the best with all its passes, which may fail."""
        self.tried.add(wrapper.function)
        empty = Call(wrapper.path, wrapper.function, {}, () if wrapper.has_backward else None)
        empty = replace(empty, grid=()) if wrapper.is_kernel else empty
        tree = Tree(trials, self.signature(empty))
        most = (
            _MENDS if wrapper.launches >= wrapper.kernels or wrapper.is_kernel else _MENDS_OF_OUTER
        )
        root = tree.node(first_call(tree.signature, empty))
        best = whole = tree.mended(root, most)
        if whole.failure and whole.failure.place is None and root.family.evidence.preconditions:
            # Its callers may ask for what no call can give, such as another vendor's GPU.
            tree.signature.reading.preconditions.clear()
            return self.found(trials, wrapper)
        if whole.failure and not wrapper.is_kernel and (failure := failure_of(tree, root, whole)):
            self._check.fail(failure)
        self.uncompiled |= {kernel.name for kernel, _ in whole.demands.attempt.refused}
        if whole.failure and whole.demands.attempt.kernels and wrapper.has_backward:
            forward = Decision("gradient", "", whole.family.call.without_backward())
            best = tree.mended(tree.child(whole, forward) or whole, _MENDS_OF_OUTER)
        return (whole if best.failure else tree.fitted(best)), whole

    def _count(self, trials: Trials, wrapper: Wrapper) -> Reason:
        """Returns the reason for any kernels that it leaves."""
        try:
            namespace = self._replayer.namespace(wrapper.path)
        except (Exception, SystemExit) as error:
            return Why.WRAPPER_IMPORT(os.path.basename(wrapper.path), brief(error))
        if find(namespace, wrapper.function) is None:
            return Why.WRAPPER_UNDEFINED(wrapper.function)
        try:
            with time_limit(self._seconds, processor=True):
                best, whole = self.found(trials, wrapper)
            # The launches before a failure are still worth checking, if nothing else makes them.
            is_begun = any(each.name in wrapper.launches for each in best.demands.attempt.kernels)
            if not best.failure or is_begun:
                demands = trials.run(best.family, "all")
                launches = demands.attempt.checked
                if not wrapper.launches and launches and all(e.launch.doubt for e in launches):
                    self._doubted.append((demands, wrapper))
                elif not (best.failure and any(each.faulty for each in launches)):
                    self._keep(trials, demands, wrapper)
        except Interrupted:
            trials.was_interrupted = True
            return Why.INFERENCE_BUDGET()
        except Exception as error:  # the other wrappers are still worth trying
            _log.exception("inference failed")
            return Why.INFERENCE_FAILED(wrapper.function, brief(error))
        return _reason(whole)

    def _repeat(self, trials: Trials, wrapper: Wrapper) -> bool:
        family: Family | None = self._check.cache.load(self._key(wrapper))
        demands = family and trials.run(family, "all")
        if not demands or demands.attempt.error or demands.attempt.refused:
            return False
        self._keep(trials, demands, wrapper)
        return True

    def _keep(self, trials: Trials, demands: Demands, wrapper: Wrapper) -> None:
        self._covered |= (
            set() if demands.attempt.error or demands.attempt.refused else wrapper.kernels
        )
        self._replayer.keep(demands.attempt.call, blamed(trials, demands), demands.family)
        self._check.cache.store(self._key(wrapper), demands.family)
        suggest_examples(self._replayer, demands.attempt)

    def _key(self, wrapper: Wrapper) -> str:
        outline = self._check.workspace.outline(wrapper.path)
        return f"inferred:{wrapper.path}:{wrapper.function}:{outline and host_digest(outline)}"


def _reason(node: Node) -> Reason:
    text = spell_call(node.family.call)
    call = text if len(text) <= 140 else f"{text[:138]}…)"
    if node.failure is None:
        return Why.NO_INFERRED_CALL(node.family.call.function)
    if node.failure.stage is Stage.KERNEL:
        return Why.BEST_CALL_UNCOMPILED(call, node.failure.message.splitlines()[0])
    if node.failure.stage is Stage.HOST:
        return Why.BEST_CALL_RAISES(call, node.failure.message)
    return Why.BEST_CALL_IDLE(call)
