"""Chooses calls: a first one for each wrapper that has none, and then others around all known."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import replace

from maskwright.analysis.coverage import covering, reached_by
from maskwright.launches.evidence.first_call import with_evidence
from maskwright.launches.families.family import Family
from maskwright.launches.replay import Replayer
from maskwright.launches.search.entry_points import (
    bare_kernels,
    meant_by_failed_examples,
    own_wrappers,
)
from maskwright.launches.search.explorer import Explorer
from maskwright.launches.search.first_calls import FirstCalls
from maskwright.launches.search.proving import Examiner
from maskwright.launches.search.rounds import Rounds
from maskwright.launches.search.tree import Tree
from maskwright.launches.search.trials import STEPS_IN_SECOND, Trials
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import COMPILE_ERRORS, FailureKind
from maskwright.model.results import AnalysedLaunch
from maskwright.recording.signatures import find
from maskwright.runtime.capture.time_limit import Interrupted, time_limit
from maskwright.workspace.wrappers import Wrapper

_SHARE_OF_TIMEOUT = 0.9
_SHARE_OF_KNOWN = 0.5  # of the steps; then what no known call reaches comes first
_STEPS_TO_VERDICTS = 3  # of a call from scratch
_SEEDS, _MOST_SEEDS = 2, 3  # of each wrapper
_Turns = dict[Iterator[Reason], float]  # with the steps that each has had
_log = logging.getLogger(__name__)


class Search:
    def __init__(self, replayer: Replayer) -> None:
        self._replayer, self._check = replayer, replayer.check
        self._rounds = Rounds(self._check, "searched")
        self.first_calls = FirstCalls(replayer, self._rounds)

    def go_on(self) -> None:
        """Each known call gets an equal share of the work, until nothing is left or it is spent."""
        check, seconds = self._check, self._rounds.seconds(_SHARE_OF_TIMEOUT)
        examiner = Examiner(trials := Trials(self._replayer, seconds * STEPS_IN_SECOND))
        seeds, unseeded = self._seeds()
        turns: _Turns = {self._around(examiner, family, True): 0 for family in seeds}
        self._take_turns(trials, turns, _SHARE_OF_KNOWN)
        kernels = sorted(check.kernels(), key=check.reached().__contains__)
        wrappers = itertools.chain(own_wrappers(check), bare_kernels(check, kernels))
        for wrapper in wrappers if check.job.settings.infer else ():
            if self._is_due(wrapper, unseeded):
                steps = self._from_scratch(examiner, wrapper, not unseeded & wrapper.kernels)
                unseeded -= wrapper.kernels
                self._take_turns(trials, {itertools.islice(steps, _STEPS_TO_VERDICTS): 0})
                turns[steps] = 0
                self._take_turns(trials, turns, _SHARE_OF_KNOWN)
        self._take_turns(trials, turns)
        if turns or trials.was_interrupted or self.first_calls.is_cut_short:
            self._rounds.cut_short()

    def _take_turns(self, trials: Trials, turns: _Turns, share: float = 1) -> None:
        while turns and not trials.is_spent and trials.steps < share * trials.allowed:
            earlier = turns.pop(steps := min(turns, key=turns.__getitem__)) - trials.steps
            try:
                with time_limit(self._check.job.settings.timeout_s, processor=True):
                    activity = next(steps, None)
                if activity:
                    self._check.progress(activity)
                    turns[steps] = earlier + trials.steps
            except Interrupted:
                trials.was_interrupted = True
            except Exception:  # the other calls are still worth trying
                _log.exception("the search failed")

    def _around(self, examiner: Examiner, family: Family, is_counted: bool) -> Iterator[Reason]:
        signature = self.first_calls.signature(family.call)
        if family.is_real:
            family = with_evidence(signature, family)
            if examiner.trials.run(family, "none").attempt.error:  # it is not as other callers'
                signature.reading.preconditions.clear()
                family = with_evidence(signature, family)
        yield from Explorer(examiner, Tree(examiner.trials, signature)).steps(family, is_counted)

    def _is_due(self, wrapper: Wrapper, unseeded: set[str]) -> bool:
        """Whether it may reach what no known call does, or kernels whose calls cannot be varied."""
        check = self._check
        launched = wrapper.kernels if wrapper.is_kernel else wrapper.launches
        kernels = [each for each in check.kernels() if each.name in launched]
        verdicts = (check.verdict_at(access.span) for each in kernels for access in each.accesses)
        is_defined = find(self._replayer.namespaces.get(wrapper.path, {}), wrapper.function)
        is_barred = wrapper.kernels <= dict(meant_by_failed_examples(check)).keys()
        if is_defined is None or is_barred or wrapper.function in self.first_calls.tried:
            return False
        if wrapper.is_kernel:
            is_reported = check.results.failed(FailureKind.CALL, *COMPILE_ERRORS)
            is_open = "unreached" in verdicts if kernels[0] in check.reached() else True
            return is_open and not (is_reported or wrapper.function in self.first_calls.uncompiled)
        return not unseeded.isdisjoint(wrapper.kernels) or "unreached" in verdicts

    def _from_scratch(
        self, examiner: Examiner, wrapper: Wrapper, is_reached: bool
    ) -> Iterator[Reason]:
        """`is_reached` says that the search has been through the kernels by another way."""
        yield Why.INFERRING(wrapper.function)
        best, _ = self.first_calls.found(examiner.trials, wrapper)
        is_inner = wrapper.is_kernel or (is_reached and best.family.evidence.has_callers)
        sites = self._check.results.sites.items() if is_inner else ()
        settled = frozenset(span for span, site in sites if site.verdict != "unreached")
        family = replace(best.family, evidence=best.family.evidence._replace(settled=settled))
        if best.failure:
            return
        if wrapper.is_kernel and wrapper.function in {each.name for each in self._check.reached()}:
            tree = Tree(examiner.trials, self.first_calls.signature(family.call))
            yield from Explorer(examiner, tree).towards_unreached(family)
        else:
            yield from self._around(examiner, family, False)

    def _seeds(self) -> tuple[list[Family], set[str]]:
        """A few calls of each wrapper, and the kernels that have launches but no such call."""
        found: dict[str, dict[str, tuple[Family, list[AnalysedLaunch]]]] = {}
        kernels = self._check.results.kernels
        unseeded = {kernel.name for kernel in kernels}
        for checked in itertools.chain(*kernels.values()):
            if family := self._replayer.family_behind(checked):
                unseeded.discard(checked.launch.kernel.name)
                known = found.setdefault(family.call.function, {})
                known.setdefault(family.call.identity, (family, []))[1].append(checked)
        self.first_calls.tried |= found.keys()
        turns = itertools.zip_longest(*map(_unlike, found.values()))
        return [each for turn in turns for each in turn if each], unseeded


def _unlike(calls: dict[str, tuple[Family, list[AnalysedLaunch]]]) -> list[Family]:
    """The first call, and those that reach other accesses."""
    first = next(iter(calls))
    known = reached_by(calls[first][1])
    others = list(covering(calls, lambda each: reached_by(calls[each][1]) - known))
    chosen = list(dict.fromkeys((first, *others, *calls)))
    return [calls[each][0] for each in chosen[: _MOST_SEEDS if others[1:] else _SEEDS]]
