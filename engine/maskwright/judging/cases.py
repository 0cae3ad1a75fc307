"""The calls on which a wrapper is judged."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from maskwright.launches.families.demands import Demands
from maskwright.launches.families.family import Family
from maskwright.launches.search.trials import Trials
from maskwright.model.call import Call, Tensor
from maskwright.model.results import AnalysedLaunch
from maskwright.model.sizes import Atom, Condition, Size

_MOST_ELEMENTS = 1 << 21  # in all arguments
_FEW_ELEMENTS = 32  # so few may agree by chance
_ENOUGH_ELEMENTS = 1000
_MOST_REAL, _MOST_MADE_UP = 6, 12
_MOST_LARGE, _LEAST_AXIS = 2, 5  # calls that are made smaller, and how far
_HALVES = ("float16", "bfloat16")
_APART = 19  # how far two sizes are set from each other, where one only bounds the other


def known_calls(trials: Trials) -> dict[tuple[str, str], list[Family]]:
    """By file and function: the user's calls, the search's, and a few too large. All in bounds."""
    replayer, results = trials.replayer, trials.check.results
    real: dict[str, Family] = {}
    unsound: set[str] = set()
    for checked in results.launches:
        if (family := replayer.family_behind(checked)) and family.is_real:
            real.setdefault(key := identity(family.call), family)
            unsound |= set() if _is_sound([checked]) else {key}
    made_up = {identity(d.family.call): d.family for d in replayer.fitting if _fits(d)}
    found: dict[tuple[str, str], list[Family]] = {}
    taken = unsound.copy()
    for families, most in ((real, _MOST_REAL), (made_up, _MOST_REAL + _MOST_MADE_UP)):
        for key, family in families.items():
            if key not in taken and family.call.grid is None:
                taken.add(key)
                group = found.setdefault((family.call.path, family.call.function), [])
                group += [family] * (len(group) < most and _is_small(family.call))
    for family in made_up.values():
        if family.call.grid is not None or _is_small(family.call):
            continue
        group = found.get((family.call.path, family.call.function), [])
        has_room = sum(not _is_small(each.call) for each in group) < _MOST_LARGE
        if has_room and _options(family.call) not in (_options(each.call) for each in group):
            group.append(family)
    return found


def small_enough(trials: Trials, family: Family) -> Family | None:
    """The same call, or where that is too large to compute, one on its path with short axes."""
    if _is_small(family.call):
        return family
    demands = trials.accepted(family)
    kept = (Size.of(s).at_least(min(n, _LEAST_AXIS)) for s, n in _axes(family).items())
    return accepted(trials, trials.resizer(demands).smallest(*kept)) if demands else None


def trained(trials: Trials, families: list[Family]) -> Iterator[Family]:
    """Calls with a backward pass, in float32 or else float16. Untried options come first."""
    left = [each for each in families if any(t.requires_grad for t in each.call.tensors())]
    options, made, dtypes = set[tuple[str, str]](), set[str](), ["float32", "float16"]
    while left and not trials.is_spent:
        left.remove(family := max(left, key=lambda each: len(_options(each.call) - options)))
        options |= _options(family.call)
        for dtype in dtypes.copy():
            call = replace(_retyped(family.call, dtype), gradients=family.call.gradients or ())
            if (key := identity(call)) in made:
                break
            made.add(key)
            is_known = key == identity(family.call)
            if found := family if is_known else accepted(trials, family.with_call(call)):
                yield found
                break
            dtypes.remove(dtype)  # its other calls would refuse it too


def idle_calls(trials: Trials, function: str) -> list[Family]:
    """The user's calls of a function that return with no kernel launched."""
    calls = filter(_is_small, trials.replayer.calls_of(function))
    attempts = (trials.attempt(Family(call, is_real=True), "none") for call in calls)
    return [
        Family(each.call, is_real=True) for each in attempts if not (each.kernels or each.error)
    ]


def accepted(trials: Trials, family: Family | None) -> Family | None:
    """The same family, if its call is one to judge by."""
    demands = trials.accepted(family) if family and _is_small(family.call) else None
    return family if demands and _fits(demands) else None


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
            wanted.append(each.size.at_least(_APART))
    if not all(each.holds(family.values) for each in wanted):
        kept = (each for each in demands.fitting if each.holds(family.values))
        other = trials.resizer(demands).meeting(*demands.path, wanted=[*kept, *wanted])
        yield from filter(None, [accepted(trials, other)])


def enlarged(trials: Trials, family: Family) -> Iterator[Family]:
    """A tiny call of the user's at larger sizes. Equal ones stay equal, as a reference may need."""
    is_tiny = family.is_real and _elements(family.call) < _FEW_ELEMENTS
    if is_tiny and (demands := trials.accepted(family)):
        wanted = [Size.of(s).equals(2 * n + 3) for s, n in _axes(family).items() if n > 1]
        other = trials.resizer(demands).meeting(*demands.path, *wanted) if wanted else None
        yield from filter(None, [accepted(trials, other)])


def smaller(trials: Trials, family: Family) -> Iterator[Family]:
    """Calls on the same path, the smallest first."""
    if not (demands := trials.accepted(family)):
        return
    resizer, seen = trials.resizer(demands), {identity(family.call)}
    axes = _axes(family).items()
    # Some faults need a second row, and others a second tile.
    for least in (1, 2, 8):
        kept = (Size.of(s).at_least(min(value, least)) for s, value in axes)
        longest = (
            Size.of(s).equals(n) for s, n in axes if least == 8 and n == max(v for _, v in axes)
        )
        other = resizer.smallest(*itertools.chain(kept, longest))
        if other and (key := identity(other.call)) not in seen:
            seen.add(key)
            if _elements(other.call) < _elements(family.call):
                yield from filter(None, [accepted(trials, other)])


def has_made_up_indices(family: Family) -> bool:
    """Whether its integers may be ones that no caller would pass together."""
    kinds = [role.kind for role in family.roles.values()]
    integers = sum(each.holds_indices for each in family.tensors.values())
    is_plain = integers == len(kinds) and {*kinds} <= {"offsets", "lengths"}
    return not (family.is_real or is_plain)


def ample(family: Family) -> tuple[int, bool]:
    """Ranks calls: one with enough values to meet a rare one, and then one with ragged sizes."""
    return min(_elements(family.call), _ENOUGH_ELEMENTS), not family.is_real


def _axes(family: Family) -> dict[Atom, int]:
    return {symbol: value for symbol, value in family.values.items() if ".shape[" in symbol}


def _options(call: Call) -> set[tuple[str, str]]:
    """Its flags, floats and choices, and which tensors are given. An integer may be a size."""
    return {(n, "" if type(v) in (Tensor, int) else repr(v)) for n, v in call.leaves()}


def _retyped(call: Call, dtype: str) -> Call:
    def changed(tensor: Tensor) -> Tensor:
        is_other = tensor.dtype in _HALVES and tensor.dtype != dtype
        return replace(tensor, dtype=dtype, storage=None, data=None) if is_other else tensor

    return call.with_tensors(changed)


def _fits(demands: Demands) -> bool:
    remainders = [a % b for a, b in demands.divisions]
    divides = not (demands.drops_remainder or any(map(demands.number, remainders)))
    return divides and bool(demands.as_run()) and _is_sound(demands.attempt.checked)


def _is_sound(launches: list[AnalysedLaunch]) -> bool:
    return all(each.is_sound for each in launches)


def _elements(call: Call) -> int:
    return sum(max(each.numel, each.span, each.storage_size) for each in call.tensors())


def _is_small(call: Call) -> bool:
    return _elements(call) <= _MOST_ELEMENTS


def identity(call: Call) -> str:
    """Gradients are left out, since judging sends back its own."""
    plain = replace(call, gradients=call.gradients and ())
    return repr((plain, [each.data for each in call.tensors()]))
