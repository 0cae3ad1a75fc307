"""Calls that break what a wrapper presumes and does not check."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from maskwright.launches.families.demands import Demands
from maskwright.launches.families.trials import Trials
from maskwright.launches.family import Family
from maskwright.launches.search.examiner import Examiner
from maskwright.launches.search.variants import sliced
from maskwright.model.call import Tensor
from maskwright.model.results import Breach, BreachKind
from maskwright.model.sizes import Condition, product

_MOST_TRIED = 3


def presumptions(examiner: Examiner, seed: Demands) -> Iterator[Breach]:
    """At most one about a tensor's layout, and one about sizes."""
    if not any(checked.faulty for checked in seed.attempt.checked):
        yield from _first(examiner, "layout", _layouts(seed))
        yield from _first(examiner, "precondition", _unequal(examiner.trials, seed))


def _first(
    examiner: Examiner, kind: BreachKind, calls: Iterator[tuple[str, Family]]
) -> Iterator[Breach]:
    trials = examiner.trials
    for subject, family in itertools.islice(calls, _MOST_TRIED):
        other = None if trials.spent else trials.accepted(family)
        launches = other.attempt.checked if other else []
        for span, visit in examiner.visits(launches):
            is_stated = visit.checked.facts.broken
            if visit.access.fault and not is_stated and trials.check.verdict_at(span) == "safe":
                yield Breach(kind, span, family.call, visit, visit.checked, subject)
                return


def _layouts(seed: Demands) -> Iterator[tuple[str, Family]]:
    """With the first matrix sliced, which is the one most often sliced."""
    call = seed.family.call
    for name, value in call.arguments.items():
        is_floats = isinstance(value, Tensor) and value.is_contiguous and not value.holds_indices
        if isinstance(value, Tensor) and is_floats and len(value.axes) > 1 and value.shape[-1] > 1:
            yield name, replace(seed.family, call=call.with_arguments(**{name: sliced(value)}))
            return


def _unequal(trials: Trials, seed: Demands) -> Iterator[tuple[str, Family]]:
    """Each with the condition that it breaks, as Python."""
    family = seed.family
    large = [n.size.at_least(n.extent) for n in seed.needs if n.extent and not seed.is_own(n)]
    wanted = [*((a % b).equals(0) for a, b in seed.divisions), *large]
    for condition in sorted(wanted, key=lambda c: not c.symbols.isdisjoint(family.contents)):
        owners = {family.owner_of(s) or s.strip("(").partition(".")[0] for s in condition.symbols}
        is_sayable = owners <= family.call.arguments.keys() and condition.holds(family.values)
        is_sayable &= all(atom.op != "next_power_of_2" for atom in condition.atoms)
        if is_sayable and (other := trials.resizer(seed).meeting(~condition, *seed.path)):
            yield _spelled(condition, family), other


def _spelled(condition: Condition, family: Family) -> str:
    text = repr(condition)
    for name, layout in family.layouts.items():
        if len(layout.shape) > 1:
            text = text.replace(repr(product(layout.shape)), f"{name}.numel()")
    return text
