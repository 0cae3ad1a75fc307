"""Works out the calls of one wrapper, and counts their launches."""

import pickle
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from maskwright.launch import KernelId
from maskwright.pipeline.checked import Checked
from maskwright.recording.calls import Call
from maskwright.recording.signatures import find, parameters_of
from maskwright.recording.spelling import spell_call
from maskwright.recording.stamps import host_digest, state_of
from maskwright.sources.examples import suggest_examples
from maskwright.sources.inference import reach, variants
from maskwright.sources.inference.blame import Blame
from maskwright.sources.inference.first_guess import first_guess, signature_of
from maskwright.sources.inference.fitting import fitted
from maskwright.sources.inference.reader import Reader
from maskwright.sources.inference.repairs import without_backward
from maskwright.sources.inference.search import Outcome, Trials
from maskwright.sources.inference.usage import Reading
from maskwright.sources.replay import Attempt, Configs, Replayer, brief
from maskwright.sources.wrappers import Wrapper

IDLE = "launches nothing here"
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
        self, replayer: Replayer, reader: Reader, wrapper: Wrapper, deadline: float
    ) -> None:
        self._deadline = deadline
        self.reason = f"no inferred call of `{wrapper.function}` launches it"
        self._replayer = replayer
        self._reader = reader
        self._wrapper = wrapper
        self._run = replayer.run
        self._kept: list[_Guess] = []
        self._doubted_any = False

    def run(self) -> None:
        outline, memo = self._run.files.outline(self._wrapper.path), self._run.memo
        assert outline is not None
        key = f"inferred:{self._wrapper.path}:{self._wrapper.function}:{host_digest(outline)}"
        if (known := memo.get(key)) and self._repeat(*pickle.loads(known)):
            return
        # Any file may be to blame for a failure, so it is remembered only while none changes.
        others = state_of(self._replayer.session.project_files() - {self._run.job.path})
        failure_key = f"{key}:{self._run.outline.source.digest}:{others}"
        if reason := memo.get(failure_key):
            self.reason = reason.decode()
            return
        self._search()
        if any(finding.code == "compile-error" for finding in self._run.findings):
            return  # the search may find more once that is mended
        if time.monotonic() > self._deadline:
            return  # likewise with more time
        if self._kept:
            memo.put(key, pickle.dumps((self._kept, self.reason)))
        else:
            memo.put(failure_key, self.reason.encode())

    def _repeat(self, known: list[_Guess], reason: str) -> bool:
        attempts = [self._attempt(each) for each in known]
        if any(attempt.error or attempt.refused for attempt in attempts):
            return False
        self.reason = reason
        for guess, attempt in zip(known, attempts, strict=True):
            self._count(guess, attempt)
        return True

    def _attempt(self, guess: _Guess) -> Attempt:
        self._run.progress(f"checking inferred call {len(self._kept) + 1} of {guess.call.function}")
        limit_s = self._run.job.settings.timeout_s * _SHARE_OF_ONE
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
            missing = {kernel.name for kernel in self._run.unchecked()} & self._wrapper.kernels
            if not missing or trials.spent:
                return
            outcome = trials.repaired(other, _BRANCH_TRIALS, lower=False)
            if outcome.failure is None and missing & {k.name for k in outcome.attempt.kernels}:
                yield outcome.attempt.call

    def _settle(self, trials: Trials, attempt: Attempt, is_plain: bool, configs: Configs) -> Call:
        trials.renew()
        call = fitted(trials, attempt).call
        guess = _Guess(call, is_plain, configs)
        self._count(guess, self._attempt(guess))
        trials.renew()
        return call

    def _explain(self, outcome: Outcome) -> None:
        attempt = outcome.attempt
        assert outcome.failure is not None
        if attempt.refused:
            cause = f"does not compile: {outcome.failure.message.splitlines()[0]}"
            if outcome.failure.is_the_kernels:
                self._replayer.keep_refusals(attempt)
        else:
            cause = f"raises {brief(attempt.error)}" if attempt.error else IDLE
        self.reason = f"the best inferred call, `{_short(attempt.call)}`, {cause}"

    def _salvage(self, failed: Attempt) -> None:
        """The launches before a failure are real ones, and still worth checking."""
        if any(map(self._is_unchecked, failed.kernels)):
            guess = _Guess(failed.call, is_plain=False)
            partial = self._attempt(guess)
            if partial.checked and not any(checked.faulty for checked in partial.checked):
                self._count(guess, partial)

    def _is_unchecked(self, kernel: KernelId) -> bool:
        return kernel.name in {each.name for each in self._run.unchecked()}

    def _count(self, guess: _Guess, attempt: Attempt) -> None:
        self._kept.append(guess)
        if any(checked.faulty for checked in attempt.checked):
            doubts = Blame(self._trials(), attempt, guess.is_plain).doubts()
            self._doubted_any |= bool(doubts)
            launches = [self._doubted(checked, attempt, doubts) for checked in attempt.checked]
            attempt = replace(attempt, checked=launches)
        self._replayer.keep(attempt)
        suggest_examples(self._replayer, attempt)

    def _doubted(
        self, checked: Checked, attempt: Attempt, doubts: dict[reach.Site, str]
    ) -> Checked:
        """Site by site, since one launch may hold a sure fault beside a doubtful one."""
        accesses = tuple(
            replace(access, verdict="unknown", reason=doubts[site], fault=None)
            if access.fault and site in doubts
            else access
            for site, _, access in reach.accesses(
                self._replayer, replace(attempt, checked=[checked])
            )
        )
        return replace(checked, facts=replace(checked.facts, accesses=accesses))


def _short(call: Call) -> str:
    text = spell_call(call)
    return text if len(text) <= 140 else f"{text[:138]}…)"
