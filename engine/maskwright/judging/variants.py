"""Calls that are made from a known one, to judge by."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from maskwright.judging.cases import (
    accepted,
    elements,
    fits,
    is_small,
    options_of,
    untried_first,
)
from maskwright.launches.evidence.parameters import Signature
from maskwright.launches.families.demands import APART, Demands
from maskwright.launches.families.family import Family
from maskwright.launches.search.decisions import Decider
from maskwright.launches.search.tree import Tree
from maskwright.launches.search.trials import Trials
from maskwright.model.call import Call, Tensor
from maskwright.model.sizes import Atom, Condition, Size

_FEW_ELEMENTS = 32  # so few may agree by chance
_LEAST_AXIS = 5  # of a call that is made smaller
_HALVES = ("float16", "bfloat16")
_MENDS = 6
_CHUNK = 64


def modest(trials: Trials, family: Family) -> Family | None:
    """A small call with ragged sizes, and with the options of a user's call or a large one."""
    demands = _demands(trials, family) if family.is_real or not is_small(family.call) else None
    return accepted(trials, trials.resizer(demands).modest()) if demands else None


def with_other_options(tree: Tree, base: Family, known: list[Family]) -> Iterator[Family]:
    """Each flag, optional argument and listed choice changed, unless a known call has done so."""
    if (root := tree.node(base)).failure:
        return
    tried = [options_of(each.call) for each in known]
    for decision in Decider(tree.signature, root.demands).options():
        call = cast(Call, decision.option)
        is_new = options_of(call) not in tried or type(call.part(decision.subject, None)) is int
        is_wanted = is_new and decision.is_meant and decision.aspect in ("value", "kind")
        if is_wanted and not tree.trials.is_spent and (node := tree.child(root, decision)):
            node = tree.mended(node, _MENDS, decision)
            node = node if node.failure or fits(node.demands) else tree.fitted(node)
            if not node.failure and is_small(node.family.call) and fits(node.demands):
                yield node.family


def with_default(trials: Trials, signature: Signature, family: Family, name: str) -> Family | None:
    """With one argument as the wrapper has it by default."""
    parameter = signature.parameters.get(name)
    if not parameter or parameter.required:
        return None
    call = signature.with_value(family.call, name, parameter.default)
    return accepted(trials, family.with_call(call)) if call != family.call else None


def for_reference(family: Family) -> Family:
    """Without made-up negative indices that no argument names: torch takes them from the end."""
    named = {value for _, value in family.call.leaves() if type(value) is int}
    if family.is_real or all({*role.sentinels} <= named for role in family.roles.values()):
        return family
    return family.with_roles({n: role._replace(sentinels=()) for n, role in family.roles.items()})


def small_enough(trials: Trials, family: Family) -> Family | None:
    """The same call, or where that is too large to compute, one on its path with short axes."""
    if is_small(family.call):
        return family
    demands = _demands(trials, family)
    kept = (Size.of(s).at_least(min(n, _LEAST_AXIS)) for s, n in _axes(family).items())
    return accepted(trials, trials.resizer(demands).smallest(*kept)) if demands else None


def trained(trials: Trials, families: list[Family]) -> Iterator[Family]:
    """Calls with a backward pass, in float32 or else float16. Untried options come first."""
    left = [each for each in families if any(t.requires_grad for t in each.call.tensors())]
    left.sort(key=lambda each: -len(options_of(each.call)))
    made, dtypes = set[str](), ["float32", "float16"]
    for family in untried_first(left):
        for dtype in () if trials.is_spent else dtypes.copy():
            call = replace(_retyped(family.call, dtype), gradients=family.call.gradients or ())
            if (key := call.identity) in made:
                break
            made.add(key)
            is_known = key == family.call.identity
            if found := family if is_known else accepted(trials, family.with_call(call)):
                yield found
                break
            dtypes.remove(dtype)  # its other calls would refuse it too


def more_general(trials: Trials, family: Family) -> Iterator[Family]:
    """A call in which no size equals another that it only has to divide or to stay under."""
    if not (demands := trials.accepted(family)):
        return
    wanted: list[Condition] = []
    path = [part for each in demands.path for part in each.conjuncts]
    remainders = (atom.args for each in path for atom in sorted(each.atoms) if atom.op == "%")
    for whole, part in (*remainders, *demands.divisions):
        if part.symbols:
            wanted += (part.at_least(2), (whole // part).at_least(2), (whole // part).at_most(3))
    for each in path:
        if each.op == ">=" and len(each.symbols) == 2 and not demands.number(each.size):
            wanted.append(each.size.at_least(APART))
    if not all(each.holds(family.values) for each in wanted):
        other = trials.resizer(demands).meeting(*demands.path, wanted=[*demands.fitted, *wanted])
        yield from filter(None, [accepted(trials, other)])


def in_whole_chunks(trials: Trials, family: Family) -> Family | None:
    """With its lengths rounded up, for a reference that takes no ragged ones."""
    axes = (size for each in family.layouts.values() for size in each.shape[:-1])
    lengths = ((size, size.value(family.values)) for size in axes)
    wanted = [size.equals(n + -n % _CHUNK) for size, n in lengths if n > _CHUNK and n % _CHUNK]
    if not (wanted and (demands := trials.accepted(family))):
        return None
    other = trials.resizer(demands).meeting(*demands.path, wanted=[*demands.fitted, *wanted])
    return accepted(trials, other)


def enlarged(trials: Trials, family: Family) -> Iterator[Family]:
    """A tiny call of the user's at larger sizes. Equal ones stay equal, as a reference may need."""
    is_tiny = family.is_real and elements(family.call) < _FEW_ELEMENTS
    if is_tiny and (demands := trials.accepted(family)):
        rank = max((len(each.shape) for each in family.call.tensors()), default=1)
        times = max(round(16 ** (1 / max(rank, 1))), 2)
        wanted = [Size.of(s).equals(times * n + 3) for s, n in _axes(family).items() if n > 1]
        other = trials.resizer(demands).meeting(*demands.path, *wanted) if wanted else None
        yield from filter(None, [accepted(trials, other)])


def smaller(trials: Trials, family: Family) -> Iterator[Family]:
    """Calls on the same path, the smallest first."""
    if not (demands := trials.accepted(family)):
        return
    resizer, seen = trials.resizer(demands), {family.call.identity}
    axes = _axes(family).items()
    # Some faults need a second row, and others a second tile.
    for least in (1, 2, 8):
        kept = (Size.of(s).at_least(min(value, least)) for s, value in axes)
        longest = (
            Size.of(s).equals(n) for s, n in axes if least == 8 and n == max(v for _, v in axes)
        )
        other = resizer.smallest(*itertools.chain(kept, longest))
        if other and (key := other.call.identity) not in seen:
            seen.add(key)
            if elements(other.call) < elements(family.call):
                yield from filter(None, [accepted(trials, other)])


def _demands(trials: Trials, family: Family) -> Demands | None:
    found = trials.accepted(family)
    return trials.with_roles(found).with_lessons() if found and family.is_real else found


def _axes(family: Family) -> dict[Atom, int]:
    return {symbol: value for symbol, value in family.values.items() if ".shape[" in symbol}


def _retyped(call: Call, dtype: str) -> Call:
    def changed(tensor: Tensor) -> Tensor:
        is_other = tensor.dtype in _HALVES and tensor.dtype != dtype
        return replace(tensor, dtype=dtype, storage=None, data=None) if is_other else tensor

    return call.with_tensors(changed)
