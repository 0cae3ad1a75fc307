"""One wrapper while it is judged: its runs, and what the oracles have said of it."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from maskwright.judging import variants
from maskwright.judging.drawn_values import Inputs
from maskwright.judging.outcomes import Outcome, Runner, Side
from maskwright.judging.tolerance import Difference, Pairs, difference
from maskwright.launches.families.family import Family
from maskwright.launches.search.trials import Trials
from maskwright.model.call import Call
from maskwright.model.launch import Place
from maskwright.model.mismatch import Dispute, Oracle
from maskwright.model.reasons import Reason
from maskwright.recording.spelling import spell_call
from maskwright.runtime.tensors.comparisons import culprit_behind
from maskwright.runtime.tensors.readout import Reading

_KEPT_RUNS = 12


class Objection(NamedTuple):
    """What an oracle has against a call. See `Dispute` for the fields."""

    code: str
    subject: str
    claim: str
    outcome: Outcome
    reading: Reading | None = None
    difference: Difference | None = None
    other: str = ""
    is_hint: bool = False
    equation: str = ""

    @classmethod
    def of(
        cls, code: str, found: Difference, claim: str, other: str, is_hint: bool = False
    ) -> "Objection":
        return cls(
            code, found.name, claim, found.pair.outcome, found.pair.ours, found, other, is_hint
        )


# An objection, else whether the call has passed. False where nothing could be compared.
Verdict = Objection | bool
Test = Callable[["Hearing", Family], Verdict]


class Hearing:
    def __init__(self, trials: Trials, runner: Runner, wrapper: Side, place: Place) -> None:
        self.wrapper, self.trials = wrapper, trials
        self.passed = Counter[Oracle]()
        self.disputes: list[Dispute] = []
        self.gap: Reason | None = None
        self._runner, self._place = runner, place
        self._runs: dict[object, Outcome] = {}

    @property
    def is_disputed(self) -> bool:
        return any(not each.is_hint for each in self.disputes)

    def run(self, call: Call, inputs: Inputs, side: Side | None = None) -> Outcome:
        key = side, repr(call), tuple(each.data for each in call.tensors()), repr(inputs)
        found = self._runs.pop(key, None) or self._runner.run(side or self.wrapper, call, inputs)
        self._runs = dict([*self._runs.items(), (key, found)][-_KEPT_RUNS:])
        return found

    def inputs_for(self, call: Call, side: Side | None = None) -> Inputs:
        """Positive values where others give NaN, as under a logarithm."""
        outcome = self.run(call, Inputs(), side)
        is_outside = any(np.isnan(r.values[r.known]).any() for r in outcome.results.values())
        return Inputs(signs="positive" if is_outside else "usual")

    def persists(self, pairs: Pairs, inputs: Inputs) -> bool:
        """Whether a difference also shows with values of one sign, which the code may presume."""
        others = (inputs._replace(signs="positive"), inputs._replace(signs="negative"))
        return all(difference(pairs, each) or not pairs(each) for each in others)

    def hold(self, oracle: Oracle, test: Test, family: Family) -> bool:
        """Apply a test, and keep its objection for the smallest call. True if the call passed."""
        verdict = test(self, family)
        if isinstance(verdict, bool):
            self.passed[oracle] += verdict
            return verdict
        if (
            all((each.code, each.is_hint) != (verdict.code, True) for each in self.disputes)
            or not verdict.is_hint
        ):
            self.disputes.append(self._dispute(*self._shrunk(test, family, verdict)))
        return False

    def _shrunk(self, test: Test, family: Family, found: Objection) -> tuple[Call, Objection]:
        for other in (
            ()
            if found.is_hint and found.code != "changed-result"
            else variants.smaller(self.trials, family)
        ):
            again = test(self, other)
            if (
                isinstance(again, Objection)
                and again[:2] == found[:2]
                and again.is_hint == found.is_hint
            ):
                return other.call, again
        return family.call, found

    def _dispute(self, call: Call, found: Objection) -> Dispute:
        elements, culprit = found.difference and found.difference.elements, None
        if writer := found.reading and found.reading.writer:
            budget_s = self.trials.check.job.settings.analysis_budget_s
            if elements:
                index, value = elements.first, elements.actual
            else:
                writer, index, value = writer._replace(layout=None), (), 0.0
            serials = [view.buffer.serial for view in writer.launch.views]
            launches = found.outcome.launches
            own = [
                n for n, e in enumerate(launches) if [v.buffer.serial for v in e.views] == serials
            ]
            culprit = culprit_behind(
                writer, index, value, budget_s, launches[: max(own, default=0)]
            )
        return Dispute(
            found.code,
            self._place,
            found.subject,
            found.claim,
            spell_call(call),
            elements,
            found.other,
            culprit,
            found.is_hint,
            found.equation,
        )
