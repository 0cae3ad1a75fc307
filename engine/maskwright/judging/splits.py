"""Changes an option that only says how the work is split, such as a chunk size."""

import re
from collections.abc import Iterator
from functools import partial

from maskwright.judging import cases
from maskwright.judging.drawn_values import Inputs
from maskwright.judging.hearing import Hearing, Objection, Verdict
from maskwright.judging.tolerance import Pair, alike, beyond_rounding, difference
from maskwright.launches.evidence.parameters import Parameter, Signature
from maskwright.launches.families.family import Family

_SPLITTING = re.compile(r"split|chunk", re.IGNORECASE)
_ODD_COUNT, _ODD_SIZE, _LEAST_SIZE = 3, 96, 16
_MOST_OPTIONS = 2


def with_odd_options(signature: Signature, family: Family) -> Iterator[tuple[str, Family]]:
    """Those that are named as splits or default to a power of two, set halfway between two such."""
    options = [each for each in signature.parameters.values() if _may_split(each)]
    for name in (each.name for each in options[:_MOST_OPTIONS]):
        if type(value := signature.value_of(family.call, name)) is int and value > 0:
            odd = _ODD_COUNT if value < _LEAST_SIZE else _ODD_SIZE
            yield name, family.with_call(signature.with_value(family.call, name, odd))


def _may_split(parameter: Parameter) -> bool:
    default = parameter.default
    is_round = type(default) is int and default > 1 and default.bit_count() == 1
    return is_round or (parameter.kind == "integer" and bool(_SPLITTING.search(parameter.name)))


def against_round_values(name: str, hearing: Hearing, family: Family) -> Verdict:
    """The powers of two on either side must give other grids and the same outputs.

    That shows the option to be no part of the function, and no bound that a value could break.
    """
    third, rest = divmod(family.call.part(name), 3)
    if rest:
        return False
    calls = {n: family.call.with_part(name, n) for n in (2 * third, 3 * third, 4 * third)}
    low, odd, high = calls
    inputs = hearing.inputs_for(calls[low])
    one, other = hearing.run(calls[low], inputs), hearing.run(calls[high], inputs)
    agreed = alike(one, other)
    is_split = [each.grid for each in one.launches] != [each.grid for each in other.launches]
    if not (is_split and agreed) or any(beyond_rounding(p).any() for p in agreed.values()):
        return False

    def pairs_at(value: int, inputs: Inputs) -> dict[str, Pair]:
        # What is known for one split must not rest on unwritten memory for another.
        ours = hearing.run(calls[value], inputs._replace(zeroes_empty=True))
        found = alike(ours, hearing.run(calls[low], inputs))
        return {n: pair for n, pair in found.items() if inputs.backward or n in agreed}

    def objection(value: int, backward: bool, claim: str) -> Objection | None:
        pairs, drawn = partial(pairs_at, value), inputs._replace(backward=backward)
        found = difference(pairs, drawn)
        if not (found and hearing.persists(pairs, drawn)):
            return None
        call = calls[value] if backward else calls[value].without_backward()
        demands = hearing.trials.accepted(family.with_call(call))
        if not (demands and cases.is_sound(demands.attempt.checked)):
            return None
        # Code that divides by it without rounding up presumes that nothing is left over.
        is_hint = not cases.fits(demands)
        return Objection.of("unstable-result", found, claim, f"{low} gives", is_hint)

    found = objection(odd, False, f"changes when `{name}` is {odd}, though {low} and {high} agree")
    if not found and family.call.gradients is not None and len(agreed) == len(one.results):
        claim = f"changes when `{name}` goes from {low} to {high}, though the outputs do not"
        found = objection(high, True, claim)
    # Code may refuse the odd value, but one that it takes must be computed.
    compared = pairs_at(odd, inputs).values()
    return found or not any(p.outcome.gap or beyond_rounding(p).any() for p in compared)
