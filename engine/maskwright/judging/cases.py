"""The calls on which a wrapper is judged."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator

from maskwright.analysis.coverage import covering, exercised_by
from maskwright.launches.families.demands import Demands
from maskwright.launches.families.family import Family
from maskwright.launches.search.trials import Trials
from maskwright.model.call import Call, Tensor
from maskwright.model.launch import KernelId
from maskwright.model.results import AnalysedLaunch

_MOST_ELEMENTS = 1 << 21  # in all arguments
_MOST_REAL, _LEAST_MADE_UP, _MOST_MADE_UP = 6, 4, 12
_MOST_LARGE = 3  # calls that are made smaller


def known_calls(trials: Trials) -> dict[tuple[str, str], list[Family]]:
    """By file and function: the user's calls, the search's, and a few too large. All in bounds."""
    replayer, results = trials.replayer, trials.check.results
    real: dict[str, Family] = {}
    unsound: set[str] = set()
    kernels = defaultdict[str, set[KernelId]](set)
    for checked in results.launches:
        if (family := replayer.family_behind(checked)) and family.is_real:
            real.setdefault(key := family.call.identity, family)
            kernels[key].add(checked.launch.kernel)
            unsound |= set() if is_sound([checked]) else {key}
    made_up: dict[str, Family] = {}
    fitting = list(filter(fits, replayer.fitting))
    varied = list(covering((each for each in fitting if is_small(each.family.call)), _tried))
    counts = Counter[str]()
    for demands in dict.fromkeys((*varied, *fitting)):
        call = demands.family.call
        if is_small(call) and demands not in varied and counts[call.function] >= _LEAST_MADE_UP:
            continue
        counts[call.function] += call.identity not in made_up
        made_up.setdefault(key := call.identity, demands.family)
        kernels[key].update(each.launch.kernel for each in demands.attempt.checked)
    found: dict[tuple[str, str], list[Family]] = {}
    taken, large = unsound.copy(), dict[tuple[object, ...], Family]()
    for families, most in ((real, _MOST_REAL), (made_up, _MOST_REAL + _MOST_MADE_UP)):
        for key, family in families.items():
            if key not in taken and family.call.grid is None:
                taken.add(key)
                group = found.setdefault(place := (family.call.path, family.call.function), [])
                if not is_small(family.call):
                    large.setdefault((*place, frozenset(kernels[key])), family)
                elif len(group) < most:
                    group.append(family)
    for family in large.values():  # one for each set of kernels
        group = found[family.call.path, family.call.function]
        group += [family] * (sum(not is_small(each.call) for each in group) < _MOST_LARGE)
    return found


def _tried(demands: Demands) -> set[Hashable]:
    """What a call exercises of its function. In float32 it counts twice, since that shows most."""
    call = demands.family.call
    features = exercised_by(*demands.attempt.checked) | options_of(call)
    features |= {each.dtype for each in call.tensors()}
    copies = {False, is_wide(demands.family)}
    return {(call.function, copy, each) for each in features for copy in copies}


def idle_calls(trials: Trials, function: str) -> list[Family]:
    """The user's calls of a function that return with no kernel launched."""
    calls = filter(is_small, trials.replayer.calls_of(function))
    attempts = (trials.attempt(Family(call, is_real=True), "none") for call in calls)
    return [
        Family(each.call, is_real=True) for each in attempts if not (each.kernels or each.error)
    ]


def accepted(trials: Trials, family: Family | None) -> Family | None:
    """The same family, if its call is one to judge by."""
    demands = trials.accepted(family) if family and is_small(family.call) else None
    return family if demands and fits(demands) else None


def has_made_up_indices(family: Family) -> bool:
    """Whether its integers may be ones that no caller would pass together."""
    kinds = [role.kind for role in family.roles.values()]
    integers = sum(each.holds_indices for each in family.tensors.values())
    is_plain = integers == len(kinds) and {*kinds} <= {"offsets", "lengths"}
    return not (family.has_own_indices or is_plain)


def may_break_invariants(family: Family, is_declared: bool = False) -> bool:
    """Whether it may lack the sorted, distinct or equal indices that others are computed from.

    Against a reference that `is_declared`, a resized call or a single index tensor is trusted.
    """
    count = sum(each.holds_indices for each in family.tensors.values())
    is_trusted = is_declared and (family.is_real or count == 1)
    return has_made_up_indices(family) and not is_trusted


def untried_first(families: Iterable[Family]) -> Iterator[Family]:
    """After the first, each next call is the one with the most options that none before had."""
    left, tried = list(families), set[tuple[str, str]]()
    while left:
        at = max(
            range(len(left)), key=lambda n: len(options_of(left[n].call) - tried) * bool(tried)
        )
        tried |= options_of(left[at].call)
        yield left.pop(at)


def options_of(call: Call) -> set[tuple[str, str]]:
    """Its flags, floats and choices, and which tensors are given. An integer may be a size."""
    return {(n, "" if type(v) in (Tensor, int) else repr(v)) for n, v in call.leaves()}


def fits(demands: Demands) -> bool:
    remainders = [a % b for a, b in demands.divisions]
    divides = not (demands.drops_remainder or any(map(demands.number, remainders)))
    return divides and bool(demands.as_run()) and is_sound(demands.attempt.checked)


def is_sound(launches: list[AnalysedLaunch]) -> bool:
    return all(each.is_sound for each in launches)


def elements(call: Call) -> int:
    return sum(max(each.numel, each.span, each.storage_size) for each in call.tensors())


def is_wide(family: Family) -> bool:
    return all(t.holds_indices or t.dtype in ("float32", "float64") for t in family.call.tensors())


def is_small(call: Call) -> bool:
    return elements(call) <= _MOST_ELEMENTS
