"""Looks for a call that a wrapper accepts, whose kernels compile, and whose tensors fit them."""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from maskwright.launches.collector import concerns_file
from maskwright.launches.families.demands import Demands
from maskwright.launches.families.trials import Trials
from maskwright.launches.family import Family
from maskwright.launches.inference.first_guess import Signature
from maskwright.launches.inference.rejection import Rejection, rejection_of
from maskwright.launches.inference.repairs import Repairs
from maskwright.model.call import Tensor

_IDLE, _HOST, _KERNEL, _DONE = range(4)  # where a call stopped
_ROUNDS = 4  # of fitting, each of which may show more of what the kernels need
_TRIALS_PER_ROUND = 12


class Outcome(NamedTuple):
    demands: Demands
    failure: Rejection | None
    progress: tuple[int, ...]


class Acceptor:
    def __init__(self, trials: Trials, signature: Signature) -> None:
        self.trials, self.signature = trials, signature

    def repaired(self, family: Family, most: int) -> Outcome:
        """The best outcome within `most` trials. The search goes on from whichever got farthest."""
        best = self._outcome(family)
        tried, order = {_identity(family)}, itertools.count()
        frontier: list[tuple[list[int], int, Outcome, Iterator[tuple[Family, bool]]]] = []

        def explore(outcome: Outcome, progress: tuple[int, ...]) -> None:
            if outcome.failure and not outcome.failure.is_hopeless:
                repairs = Repairs(self.trials, self.signature, outcome.demands, outcome.failure)
                priority = [*(-step for step in progress), 1]
                heapq.heappush(
                    frontier,
                    (priority, -next(order), outcome._replace(progress=progress), iter(repairs)),
                )

        explore(best, best.progress)
        while frontier and best.failure and len(tried) < most and not self.trials.spent:
            _, _, parent, repairs = frontier[0]
            candidate, is_stated = next(repairs, (None, False))
            if candidate is None:
                heapq.heappop(frontier)
            elif _identity(candidate) not in tried:
                tried.add(_identity(candidate))
                outcome = self._outcome(candidate)
                best = max(best, outcome, key=lambda each: each.progress)
                # What one statement demands may upset an earlier one, which is then met as well.
                is_step = is_stated and (
                    outcome.progress[0] == _HOST or outcome.progress == parent.progress
                )
                if outcome.progress > parent.progress or is_step:
                    explore(outcome, max(outcome.progress, parent.progress))
        return best

    def fitted(self, demands: Demands) -> Demands:
        """The call with index data by role, and the sizes that nothing checks tied together."""
        seen = {_identity(demands.family)}
        for turn in range(_ROUNDS):
            demands = self.trials.with_roles(demands)
            family = self.trials.resizer(demands).fitted()
            # The first round matters most, so it is made whatever it costs.
            if family is None or _identity(family) in seen or (turn and self.trials.spent):
                break
            seen.add(_identity(family))
            outcome = self.repaired(family, _TRIALS_PER_ROUND)
            if outcome.failure:
                break
            demands = self._without_spare_axes(outcome.demands)
        return demands

    def _without_spare_axes(self, demands: Demands) -> Demands:
        """Where fitting left axes of size 1 in a tensor whose rank was a guess."""
        family, shorter = demands.family, dict[str, Tensor]()
        for name, parameter in self.signature.parameters.items():
            if (tensor := family.tensors.get(name)) and not family.is_real:
                kept = max(parameter.usage.rank or 0, parameter.usage.least_rank)
                shape = (*tensor.shape[:kept], *(n for n in tensor.shape[kept:] if n > 1)) or (1,)
                shorter |= {name: tensor.resized(shape)} if len(shape) < len(tensor.shape) else {}
        other = family.with_call(family.call.with_arguments(**shorter)) if shorter else None
        return self.trials.accepted(other) or demands

    def _outcome(self, family: Family) -> Outcome:
        """How far a call gets. Host code runs first by itself, which is much cheaper."""
        check = self.trials.check
        demands = self.trials.run(family, "none")
        failure = rejection_of(demands.attempt, check.workspace)
        if failure and not failure.needs_uncompiled:
            return Outcome(demands, failure, (_HOST, *failure.position))
        if not any(concerns_file(check, kernel) for kernel in demands.attempt.kernels):
            return Outcome(demands, Rejection("it launches no kernel of this file"), (_IDLE,))
        demands = self.trials.run(family)
        failure = rejection_of(demands.attempt, check.workspace)
        return Outcome(demands, failure, (_KERNEL, *failure.position) if failure else (_DONE,))


def _identity(family: Family) -> str:
    return repr((family.call.arguments, family.call.gradients, family.contents))
