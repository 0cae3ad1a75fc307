"""Works out the calls of one wrapper, and counts their launches."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from maskwright.launches.examples import suggest_examples
from maskwright.launches.inference import reach, variants
from maskwright.launches.inference.attribution import Attribution
from maskwright.launches.inference.first_guess import first_guess, signature_of
from maskwright.launches.inference.fitting import fitted
from maskwright.launches.inference.reader import Reader
from maskwright.launches.inference.repairs import without_backward
from maskwright.launches.inference.search import Outcome, Trials
from maskwright.launches.inference.usage import Reading
from maskwright.launches.replay import Replayer, brief
from maskwright.model.cache import digest
from maskwright.model.call import Call
from maskwright.model.launch import KernelId
from maskwright.model.reasons import Reason, Why
from maskwright.model.report import COMPILE_ERRORS
from maskwright.model.results import AnalysedLaunch, CallAttempt, Configs
from maskwright.recording.signatures import find, parameters_of
from maskwright.recording.spelling import spell_call
from maskwright.workspace.digests import host_digest, state_of
from maskwright.workspace.wrappers import Wrapper

_STEP_S = 1.5  # of processor time, for each of searching, fitting and blaming
_CONFIGS_S = 4.0  # likewise, for the autotune configs of one call
_SHARE_OF_ONE = 0.8  # of `timeout_s`, for one call with its configs
_FIRST_TRIALS = 300
_BRANCH_TRIALS = 12


class _Guess(NamedTuple):
    call: Call
    is_plain: bool  # it leaves every option at its default
    configs: Configs = "all"


class Guesser:
    def __init__(
        self, replayer: Replayer, reader: Reader, wrapper: Wrapper, deadline: float, hurry: bool
    ) -> None:
        self.is_provisional = False  # its calls were found for an earlier text
        self._hurry = hurry
        self._deadline = deadline
        self.reason = Why.NO_INFERRED_CALL(wrapper.function)
        self._replayer = replayer
        self._reader = reader
        self._wrapper = wrapper
        self._check = replayer.check
        self._kept: list[_Guess] = []
        self._doubted_any = False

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

    def _repeat(self, known: list[_Guess], reason: Reason) -> bool:
        attempts = [self._attempt(each) for each in known]
        if any(attempt.error or attempt.refused for attempt in attempts):
            return False
        self.reason = reason
        for guess, attempt in zip(known, attempts, strict=True):
            self._count(guess, attempt)
        return True

    def _attempt(self, guess: _Guess) -> CallAttempt:
        self._check.progress(Why.CHECKING_GUESS(len(self._kept) + 1, guess.call.function))
        limit_s = self._check.job.settings.timeout_s * _SHARE_OF_ONE
        return self._replayer.attempt(
            guess.call, configs=guess.configs, patience_s=_CONFIGS_S, limit_s=limit_s
        )

    def _trials(self) -> Trials:
        target = find(self._replayer.namespace(self._wrapper.path), self._wrapper.function)
        reading = self._reader.read(target) or Reading({}, "")
        signature = signature_of(self._wrapper, parameters_of(target) or [], reading)
        return Trials(self._replayer, signature, _STEP_S, self._deadline)

    def _search(self) -> None:
        trials = self._trials()
        outcome = trials.repaired(first_guess(trials.signature), _FIRST_TRIALS)
        if outcome.failure:
            self._explain(outcome)
            failed = outcome.attempt
            if failed.call.gradients is not None and failed.kernels and not failed.refused:
                trials.renew()
                outcome = trials.repaired(without_backward(failed.call), _FIRST_TRIALS)
            if outcome.failure:
                self._salvage(failed)
                return
        call = self._settle(trials, outcome.attempt, True, "all")
        if not (self._doubted_any or trials.spent):  # a doubtful call has doubtful variants
            self._vary(trials, call)
        trials.renew()
        for branch in self._branches(trials, call):
            outcome = trials.repaired(branch, _BRANCH_TRIALS)
            if outcome.failure is None:
                self._settle(trials, outcome.attempt, False, "all")
            else:
                self._explain(outcome)

    def _vary(self, trials: Trials, call: Call) -> None:
        small = map(trials.accepted, variants.smaller_than_a_tile(call))
        if attempt := next(filter(None, small), None):
            self._settle(trials, attempt, True, "first")
        full = variants.with_options(trials, call)
        if full != call and (attempt := trials.accepted(full)):
            self._settle(trials, attempt, False, "first")

    def _branches(self, trials: Trials, call: Call) -> Iterator[Call]:
        for other in variants.down_other_branches(trials.signature, call):
            missing = {kernel.name for kernel in self._check.unchecked()} & self._wrapper.kernels
            if not missing or trials.spent:
                return
            outcome = trials.repaired(other, _BRANCH_TRIALS, lower=False)
            if outcome.failure is None and missing & {k.name for k in outcome.attempt.kernels}:
                yield outcome.attempt.call

    def _settle(
        self, trials: Trials, attempt: CallAttempt, is_plain: bool, configs: Configs
    ) -> Call:
        trials.renew()
        call = fitted(trials, attempt).call
        guess = _Guess(call, is_plain, configs)
        self._count(guess, self._attempt(guess))
        trials.renew()
        return call

    def _explain(self, outcome: Outcome) -> None:
        attempt, call = outcome.attempt, _short(outcome.attempt.call)
        assert outcome.failure is not None
        if attempt.refused:
            self.reason = Why.BEST_CALL_UNCOMPILED(call, outcome.failure.message.splitlines()[0])
            if outcome.failure.is_the_kernels:
                self._replayer.keep_refusals(attempt)
        elif attempt.error:
            self.reason = Why.BEST_CALL_RAISES(call, brief(attempt.error))
        else:
            self.reason = Why.BEST_CALL_IDLE(call)

    def _salvage(self, failed: CallAttempt) -> None:
        """The launches before a failure are real ones, and still worth checking."""
        if any(map(self._is_unchecked, failed.kernels)):
            guess = _Guess(failed.call, is_plain=False)
            partial = self._attempt(guess)
            if partial.checked and not any(checked.faulty for checked in partial.checked):
                self._count(guess, partial)

    def _is_unchecked(self, kernel: KernelId) -> bool:
        return kernel.name in {each.name for each in self._check.unchecked()}

    def _count(self, guess: _Guess, attempt: CallAttempt) -> None:
        self._kept.append(guess)
        doubts = {}
        if any(checked.faulty for checked in attempt.checked):
            doubts = Attribution(self._trials(), attempt, guess.is_plain).doubts()
            self._doubted_any |= bool(doubts)
        self._replayer.keep(attempt.call, (_doubted(each, doubts) for each in attempt.checked))
        suggest_examples(self._replayer, attempt)


def _doubted(checked: AnalysedLaunch, doubts: dict[reach.Site, Reason]) -> AnalysedLaunch:
    """The launch with its doubted faults `unknown`. A sure fault beside them stays."""
    faults = {
        at: reach.site_of(checked, a) for at, a in enumerate(checked.facts.accesses) if a.fault
    }
    return checked.doubted({at: doubts[site] for at, site in faults.items() if site in doubts})


def _short(call: Call) -> str:
    text = spell_call(call)
    return text if len(text) <= 140 else f"{text[:138]}…)"
