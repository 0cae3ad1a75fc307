"""The search around one known call."""

import ast
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

from maskwright.launches.families.demands import Demands
from maskwright.launches.family import Family
from maskwright.launches.inference import conventions
from maskwright.launches.inference.accepting import Acceptor
from maskwright.launches.inference.first_guess import signature_in
from maskwright.launches.inference.reader import Reader
from maskwright.launches.search.examiner import Examiner
from maskwright.launches.search.presumptions import presumptions
from maskwright.launches.search.variants import other_sides, variants, vouches
from maskwright.model.call import Call
from maskwright.model.reasons import Reason, Why
from maskwright.model.sizes import Condition
from maskwright.workspace.wrappers import Wrapper

_MOST_VARIANTS = 60
_REPAIRS = 10  # for each variant


class Explorer:
    def __init__(self, examiner: Examiner, reader: Reader, seed: Family) -> None:
        self._examiner, self._reader, self._seed = examiner, reader, seed
        self._trials, self._check = examiner.trials, examiner.trials.check
        self._tried = {repr(seed.call)}

    def steps(self, is_counted: bool = True) -> Iterator[Reason]:
        """Does some of the work for each value that it gives, which tells what comes next.

        The faults of a seed that `is_counted` are known already.
        """
        trials, call = self._trials, self._seed.call
        yield Why.PROVING(call.function)
        seed = trials.run(self._seed, "all")
        if seed.attempt.error or seed.attempt.refused:
            return
        seed = _with_room_noted(trials.with_roles(seed)) if self._seed.is_real else seed
        only_round = self._only_round
        self._examiner.is_new(seed)
        for checked in seed.attempt.checked:
            self._check.trace(checked)
        if not is_counted:
            self._examiner.report(seed, only_round)
        elif not (self._seed.is_real or only_round):
            trials.follow(seed)
        self._examiner.examine(seed, only_round)
        yield Why.SEARCHING(call.function)
        base = seed
        if seed.family.is_real and (ragged := self._accepted(trials.resizer(seed).ragged())):
            self._examiner.is_new(ragged)
            base = self._examined(ragged)
        is_open = self._examiner.has_unproved(base)
        if is_open and (short := self._accepted(trials.resizer(base).short())):
            self._examiner.is_new(short)
            self._examined(short)
        yield from self._vary(base)
        if self._check.job.advice and (self._seed.is_real or self._is_entry(call)):
            for breach in presumptions(self._examiner, seed):
                self._check.breach(breach)

    def _vary(self, base: Demands) -> Iterator[Reason]:
        """One change at a time, and then, while accesses are unreached, changes upon changes."""
        check, flipped = self._check, set[Condition]()
        around = partial(variants, self._trials, self._acceptor.signature, flipped)
        pending, farther = deque([around(base)]), deque[Iterator[Family]]()
        while len(self._tried) < _MOST_VARIANTS:
            missing = check.unreached()
            if not (queue := pending or (missing and farther)):
                return
            yield Why.SEARCHING(base.family.call.function)
            if (family := next(queue[0], None)) is None:
                queue.popleft()
            elif found := self._accepted(family):
                found = self._examined(found) if self._examiner.is_new(found) else found
                if 0 < check.unreached() < missing:  # its other options may reach more
                    pending.append(around(found))
                else:
                    farther.append(other_sides(self._trials, flipped, found))

    def _accepted(self, family: Family | None) -> Demands | None:
        """A call that is new, repaired if need be."""
        if family is None or repr(family.call) in self._tried:
            return None
        self._tried.add(repr(family.call))
        outcome = self._acceptor.repaired(family, _REPAIRS)
        if outcome.failure:
            attempt = outcome.demands.attempt
            is_unchecked = {k.name for k, _ in attempt.refused} & {
                k.name for k in self._check.unchecked()
            }
            if is_unchecked and outcome.failure.is_the_kernels:
                self._trials.replayer.keep_refusals(attempt)
            return None
        if not self._only_round:
            self._trials.follow(outcome.demands)
        return outcome.demands

    def _examined(self, demands: Demands) -> Demands:
        missing, demands = self._check.unreached(), self._acceptor.fitted(demands)
        self._examiner.report(demands, self._only_round)
        if self._check.unreached() < missing and any(
            c.launch.config for c in demands.attempt.checked
        ):
            demands = self._trials.run(demands.family, "all")
            self._examiner.report(demands, self._only_round)
        self._examiner.examine(demands, self._only_round)
        return demands

    def _is_entry(self, call: Call) -> bool:
        """A guess may call an inner function, whose real callers see to its arguments."""
        outline, name = self._check.workspace.outline(call.path), call.function
        names = (n.id for n in ast.walk(outline.tree) if isinstance(n, ast.Name)) if outline else ()
        return not call.grid and name not in names

    @cached_property
    def _only_round(self) -> bool:
        prose = self._acceptor.signature.reading.prose
        return conventions.states_alignment(prose) or vouches(self._seed.call)

    @cached_property
    def _acceptor(self) -> Acceptor:
        call = self._seed.call
        wrapper = Wrapper(
            call.path, call.function, frozenset(), True, call.gradients is not None, bool(call.grid)
        )
        namespace = self._trials.replayer.namespace(call.path)
        return Acceptor(self._trials, signature_in(namespace, wrapper, self._reader))


def _with_room_noted(demands: Demands) -> Demands:
    """A tensor that the user made larger than it seems to need may have a reason for that."""
    family = demands.family
    largest = {need.axes: need for need in demands.needs[::-1]}.values()
    spare = (n for n in largest if demands.number(n.size) != demands.number(n.extent))
    inexact = (n for n in spare if n.extent and n.extent.symbols.isdisjoint(family.contents))
    roomy = {family.owner_of(s) for n in inexact if not demands.is_own(n) for s in n.size.symbols}
    return demands.about(replace(family, roomy=frozenset(roomy - {""})))
