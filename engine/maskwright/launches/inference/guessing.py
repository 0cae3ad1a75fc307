"""Works out one call of a wrapper, and counts its launches."""

import time
from dataclasses import replace
from functools import cached_property

from maskwright.launches.examples import suggest_examples
from maskwright.launches.families.demands import Demands
from maskwright.launches.families.trials import Trials
from maskwright.launches.family import Family
from maskwright.launches.inference import conventions
from maskwright.launches.inference.accepting import Acceptor, Outcome
from maskwright.launches.inference.first_guess import Signature, first_guess, signature_in
from maskwright.launches.inference.reader import Reader
from maskwright.launches.inference.repairs import with_backward, without_backward
from maskwright.launches.replay import Replayer, brief
from maskwright.model.budget import Budget
from maskwright.model.cache import digest
from maskwright.model.call import Call
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import COMPILE_ERRORS
from maskwright.recording.spelling import spell_call
from maskwright.workspace.digests import host_digest, state_of
from maskwright.workspace.wrappers import Wrapper

_STEP_S = 2.0  # of processor time, for each of finding a call and fitting it
_FIRST_TRIALS, _BACKWARD_TRIALS = 300, 20


class Guesser:
    def __init__(
        self, replayer: Replayer, reader: Reader, wrapper: Wrapper, deadline: float, hurry: bool
    ) -> None:
        self.is_provisional = False  # its call was found for an earlier text
        self.reason = Why.NO_INFERRED_CALL(wrapper.function)
        self._hurry, self._deadline = hurry, deadline
        self._replayer, self._reader, self._wrapper = replayer, reader, wrapper
        self._check = replayer.check
        self._trials = Trials(replayer, Budget(_STEP_S), deadline)
        self._kept: Family | None = None

    def run(self) -> None:
        outline, cache = self._check.workspace.outline(self._wrapper.path), self._check.cache
        assert outline is not None
        key = f"inferred:{self._wrapper.path}:{self._wrapper.function}:{host_digest(outline)}"
        # Any file may steer the search, so its result stands only while none changes.
        others = state_of(self._replayer.session.project_files() - {self._check.job.path})
        unchecked = [kernel.name for kernel in self._check.unchecked()]
        exact_key = f"{key}:{digest(self._check.outline.source.digest, others, unchecked)}"
        if (known := cache.load(exact_key)) and self._repeat(*known):
            return
        if self._hurry and (known := cache.load(key)) and self._repeat(*known):
            self.is_provisional = True
            return
        self._search()
        if self._check.results.failed(*COMPILE_ERRORS):
            return  # the search may find more once that is mended
        if time.monotonic() > self._deadline:
            return  # likewise with more time
        for each in (exact_key, key) if self._kept else (exact_key,):
            cache.store(each, (self._kept, self.reason))

    @cached_property
    def _signature(self) -> Signature:
        return signature_in(
            self._replayer.namespace(self._wrapper.path), self._wrapper, self._reader
        )

    def _repeat(self, family: Family | None, reason: Reason) -> bool:
        if family:
            demands = self._with_all_configs(family)
            if demands.attempt.error or demands.attempt.refused:
                return False
            self._count(demands)
        self.reason = reason
        return True

    def _with_all_configs(self, family: Family) -> Demands:
        self._check.progress(Why.CHECKING_GUESS(family.call.function))
        return self._trials.run(family, "all")

    def seed(self) -> Family | None:
        """A call for the search to start from. Its launches do not count."""
        acceptor, _, outcome = self._accepted()
        self._trials.budget.renew()
        return None if outcome.failure else acceptor.fitted(outcome.demands).family

    def _accepted(self) -> tuple[Acceptor, Outcome, Outcome]:
        """What came of the first guess with its repairs, and of the best."""
        acceptor, family = Acceptor(self._trials, self._signature), first_guess(self._signature)
        outcome = first = acceptor.repaired(family, _FIRST_TRIALS)
        failed = first.demands.attempt
        if (
            first.failure
            and failed.call.gradients is not None
            and failed.kernels
            and not failed.refused
        ):
            outcome = self._forward_first(acceptor, first)
        return acceptor, first, outcome

    def _search(self) -> None:
        acceptor, first, outcome = self._accepted()
        failed = first.demands.attempt
        if outcome.failure or outcome.demands.family.call.gradients != failed.call.gradients:
            self._explain(first)
        if outcome.failure is None:
            self._trials.budget.renew()
            self._count(self._with_all_configs(acceptor.fitted(outcome.demands).family))
        elif any(kernel.name in self._wrapper.kernels for kernel in failed.kernels):
            # The launches before a failure are real ones, and still worth checking.
            partial = self._with_all_configs(first.demands.family)
            if partial.attempt.checked and not any(c.faulty for c in partial.attempt.checked):
                self._count(partial)

    def _forward_first(self, acceptor: Acceptor, failed: Outcome) -> Outcome:
        """A backward pass may fail only because the tensors do not fit each other yet."""
        self._trials.budget.renew()
        family = failed.demands.family
        forward = acceptor.repaired(
            replace(family, call=without_backward(family.call)), _FIRST_TRIALS
        )
        if forward.failure:
            return failed
        family = acceptor.fitted(forward.demands).family
        self._trials.budget.renew()
        both = acceptor.repaired(replace(family, call=with_backward(family.call)), _BACKWARD_TRIALS)
        return forward if both.failure else both

    def _explain(self, outcome: Outcome) -> None:
        attempt = outcome.demands.attempt
        call = _short(attempt.call)
        assert outcome.failure is not None
        if attempt.refused:
            self.reason = Why.BEST_CALL_UNCOMPILED(call, outcome.failure.message.splitlines()[0])
            if outcome.failure.is_the_kernels:
                self._replayer.keep_refusals(attempt)
        elif attempt.error:
            self.reason = Why.BEST_CALL_RAISES(call, brief(attempt.error))
        else:
            self.reason = Why.BEST_CALL_IDLE(call)

    def _count(self, demands: Demands) -> None:
        self._kept, attempt = demands.family, demands.attempt
        is_faulty = any(checked.faulty for checked in attempt.checked)
        only_round = is_faulty and conventions.states_alignment(self._signature.reading.prose)
        launches = self._trials.blamed(demands, only_round) if is_faulty else attempt.checked
        self._replayer.keep(attempt.call, launches, demands.family)
        suggest_examples(self._replayer, attempt)


def _short(call: Call) -> str:
    text = spell_call(call)
    return text if len(text) <= 140 else f"{text[:138]}…)"
