"""Trial and repair: looks for a call that a wrapper accepts and whose kernels compile."""

import heapq
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass

from maskwright.launches.collector import concerns_file
from maskwright.launches.inference import sizes
from maskwright.launches.inference.first_guess import Signature
from maskwright.launches.inference.rejection import Rejection, rejection_of
from maskwright.launches.inference.repairs import Repairs
from maskwright.launches.replay import Replayer
from maskwright.model.budget import Budget
from maskwright.model.call import Call
from maskwright.model.results import CallAttempt

_IDLE, _HOST, _KERNEL, _DONE = range(4)  # where a call stopped
_FOLLOW_UPS = 16
_SHARE_OF_ONE = 1 / 3  # of `timeout_s`, for one trial


@dataclass(frozen=True)
class Outcome:
    attempt: CallAttempt
    failure: Rejection | None
    progress: tuple[int, ...]


class Trials:
    """Tries calls of one wrapper within a budget of processor time."""

    def __init__(
        self, replayer: Replayer, signature: Signature, budget_s: float, end: float
    ) -> None:
        """The budget may be renewed, but not past `end` on the monotonic clock."""
        self._end = end
        self.replayer = replayer
        self.signature = signature
        self._budget = Budget(budget_s)
        self.renew = self._budget.renew

    @property
    def spent(self) -> bool:
        return not self._budget.left or time.monotonic() > self._end

    @property
    def _limit_s(self) -> float:
        """The time for one trial, since a wrapper may never return from a guess."""
        return self.replayer.check.job.settings.timeout_s * _SHARE_OF_ONE

    def accepted(self, call: Call) -> CallAttempt | None:
        """The call's launches, one config of each, if nothing objects to it."""
        outcome = self._outcome(call, lower=True) if sizes.is_affordable(call) else None
        return outcome.attempt if outcome and outcome.failure is None else None

    def repaired(self, call: Call, most: int, lower: bool = True) -> Outcome:
        """The best outcome within `most` trials. The search goes on from whichever got farthest."""
        best = self._outcome(call, lower)
        tried = {_identity(call)}
        order = itertools.count()
        frontier: list[tuple[tuple[int, ...], int, Outcome, Iterator[tuple[Call, bool]]]] = []

        def explore(outcome: Outcome) -> None:
            priority = (*(-step for step in outcome.progress), 1)
            heapq.heappush(frontier, (priority, -next(order), outcome, self._repairs(outcome)))

        if best.failure and not best.failure.is_hopeless:
            explore(best)
        while frontier and best.failure and len(tried) < most and not self.spent:
            _, _, parent, repairs = frontier[0]
            candidate, is_stated = next(repairs, (None, False))
            if candidate is None:
                heapq.heappop(frontier)
            elif _identity(candidate) not in tried and sizes.is_affordable(candidate):
                tried.add(_identity(candidate))
                outcome = self._outcome(candidate, lower)
                if is_stated and most > _FOLLOW_UPS and outcome.progress < parent.progress:
                    # What one statement demands may upset an earlier one.
                    followed = self.repaired(candidate, _FOLLOW_UPS, lower=False)
                    outcome = self._outcome(followed.attempt.call, lower)
                best = max(best, outcome, key=lambda each: each.progress)
                if outcome.failure and _is_a_step(parent, outcome, is_stated):
                    explore(outcome)
        return best

    def _repairs(self, outcome: Outcome) -> Iterator[tuple[Call, bool]]:
        assert outcome.failure is not None
        repairs = Repairs(self.signature, outcome.attempt.call, outcome.failure)
        yield from ((call, True) for call in repairs.stated())
        yield from ((call, False) for call in repairs.guessed())

    def _outcome(self, call: Call, lower: bool) -> Outcome:
        """How far a call gets. Host code runs first by itself, which is much cheaper."""
        files = self.replayer.check.workspace
        attempt = self.replayer.attempt(call, configs="none", limit_s=self._limit_s)
        failure = rejection_of(attempt, files)
        if failure and not (lower and failure.needs_uncompiled):
            return Outcome(attempt, failure, (_HOST, *failure.position))
        if not any(concerns_file(self.replayer.check, kernel) for kernel in attempt.kernels):
            return Outcome(attempt, Rejection("it launches no kernel of this file"), (_IDLE,))
        if lower:
            attempt = self.replayer.attempt(call, configs="first", limit_s=self._limit_s)
        failure = rejection_of(attempt, files)
        return Outcome(attempt, failure, (_KERNEL, *failure.position) if failure else (_DONE,))


def _is_a_step(parent: Outcome, outcome: Outcome, is_stated: bool) -> bool:
    """Whether a call got farther, or met one more condition on the same line."""
    assert parent.failure is not None and outcome.failure is not None
    if outcome.progress != parent.progress:
        return outcome.progress > parent.progress
    agreed = [pair for pair in parent.failure.unequal if pair not in outcome.failure.unequal]
    sides = {repr(side) for pair in parent.failure.unequal for side in pair}
    swapped = all(repr(side) in sides for pair in outcome.failure.unequal for side in pair)
    return is_stated and bool(agreed) and not swapped


def _identity(call: Call) -> str:
    return repr((call.arguments, call.gradients))
