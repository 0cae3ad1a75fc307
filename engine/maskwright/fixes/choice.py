"""Picks the conditions that together keep a site in bounds, the author's own first."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from maskwright.analysis.tables import TooBig
from maskwright.fixes.condition import Condition
from maskwright.fixes.evidence import Evidence
from maskwright.fixes.trial import Trial

_ATTEMPTS = 4


class Choice(NamedTuple):
    conditions: tuple[Condition, ...]
    # A chosen condition, and another with as much to be said for it that differs at other sizes.
    ties: tuple[tuple[Condition, Condition], ...]


class Chooser:
    def __init__(self, trial: Trial, evidence: Evidence) -> None:
        self._trial, self._evidence = trial, evidence
        self._weight, self._is_authors = cache(evidence.weight), cache(evidence.is_authors)
        self._helpful = list(self._that_help())

    def choices(self) -> Iterator[Choice]:
        """The best first; each later one does without what the one before was least sure of."""
        pool = list(self._helpful)
        for _ in range(_ATTEMPTS):
            needed = self._cover(pool)
            if not needed:
                return
            ties = tuple((each, rival) for each in needed for rival in self._rivals(each, pool))
            for conditions in dict.fromkeys(
                [self._in_order([*needed, *self._for_other_sizes(needed)]), self._in_order(needed)]
            ):
                yield Choice(conditions, ties)
            pool.remove(min(needed, key=self._weight))

    def _that_help(self) -> Iterator[Condition]:
        trial = self._trial
        faults = trial.faults([])
        for each in trial.usable:
            with suppress(TooBig):
                if trial.faults([each]) < faults and trial.is_harmless([each]):
                    if each.is_stated or "iteration" not in self._evidence.leaves_out(each):
                        yield each

    def _cover(self, pool: list[Condition]) -> list[Condition]:
        trial = self._trial
        chosen: list[Condition] = []
        while faults := trial.faults(chosen):
            left = {each: trial.faults([*chosen, each]) for each in pool}
            useful = [c for c in pool if left[c] < faults and trial.is_harmless([*chosen, c])]
            if not useful:
                return []
            chosen.append(
                min(
                    useful,
                    key=lambda c: (
                        not self._is_authors(c),
                        self._is_flat(c),
                        left[c],
                        -self._weight(c),
                        _clumsiness(c),
                    ),
                )
            )
        for each in chosen[::-1]:
            rest = [other for other in chosen if other is not each]
            if trial.active(rest) == trial.active(chosen):
                chosen = rest
        return chosen

    def _is_flat(self, condition: Condition) -> bool:
        """Whether it bounds the end of the tensor, where another bounds the end of each row."""
        return bool(condition.shift) and any(
            other.subject == condition.subject
            and not other.shift
            and self._trial.active([other]) < self._trial.active([condition])
            for other in self._helpful
        )

    def _rivals(self, meant: Condition, pool: list[Condition]) -> Iterator[Condition]:
        active = self._trial.active
        for each in pool:
            same_lanes = active([each]) == active([meant]) == active([each, meant])
            if each is not meant and same_lanes and self._weight(each) >= self._weight(meant):
                if not self._evidence.are_alike(meant, each):
                    yield each

    def _for_other_sizes(self, needed: list[Condition]) -> Iterator[Condition]:
        """The author's masks for the remaining axes, which this launch happens to fill."""
        evidence, trial = self._evidence, self._trial
        guarded = evidence.masked_axes.union(*map(evidence.axes, needed))
        own = [each for each in trial.usable if each.is_stated and self._is_authors(each)]
        for each in sorted(own, key=lambda c: (-self._weight(c), _clumsiness(c))):
            axes = evidence.axes(each)
            if axes and axes.isdisjoint(guarded) and not evidence.leaves_out(each):
                if trial.is_harmless([*needed, each]):
                    guarded |= axes
                    yield each

    def _in_order(self, conditions: list[Condition]) -> tuple[Condition, ...]:
        return tuple(
            sorted(conditions, key=lambda c: (sorted(self._evidence.axes(c)), bool(c.factors)))
        )


def _clumsiness(condition: Condition) -> tuple[bool, int]:
    return not condition.subject.text.isidentifier(), len("".join(condition.probes))
