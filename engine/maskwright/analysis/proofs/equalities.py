"""Turns equations among symbols into replacements, so that equal sizes are spelled alike."""

from collections.abc import Iterable

from maskwright.model.sizes import Atom, Condition, Size
from maskwright.model.traces import FREE


def replacements(conditions: Iterable[Condition], values: dict[Atom, int]) -> dict[Atom, Size]:
    """What stands for each symbol that can go. New symbols are added to `values`."""
    found: dict[Atom, Size] = {}
    pending = [part.size for each in conditions for part in each.conjuncts if part.op == "=="]
    pending.sort(key=lambda size: len(size.atoms - size.symbols))
    for size in pending * 2:  # one equation may free a symbol of an earlier one
        if solved := _solved(size.substituted(found), values):
            found = {atom: each.substituted(solved) for atom, each in found.items()} | solved
    return found


def _solved(zero: Size, values: dict[Atom, int]) -> dict[Atom, Size]:
    if zero.atom and zero.atom.op == "%":
        dividend, divisor = zero.atom.args
        if dividend.atom and not dividend.atom.op and dividend.atom not in divisor.atoms:
            times = Atom(f"{FREE}{dividend // divisor}")
            values[times] = (dividend // divisor).value(values)
            return {dividend.atom: divisor * Size.of(times)}
    options = []
    for symbol in zero.symbols:
        if factor := zero.terms.get((symbol,)):
            rest, left = (Size.of(symbol) * factor - zero).split(Size.of(factor))
            if symbol not in rest.atoms and not left.terms:
                is_sum = all(each > 0 for each in rest.terms.values())
                options.append((is_sum, list(values).index(symbol), symbol, rest))
    return dict([max(options, key=lambda each: each[:2])[2:]]) if options else {}
