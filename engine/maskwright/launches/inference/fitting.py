"""Fits the sizes that a wrapper never checks to what its kernels index."""

import itertools
import math
from collections.abc import Iterator

from maskwright.launches.inference import reach, sizes
from maskwright.launches.inference.search import Trials
from maskwright.launches.inference.sizes import integers_of, sizes_of, tensors_of
from maskwright.model.call import Call
from maskwright.model.results import CallAttempt

_ROUNDS = 8
_TRIALS = 24  # in each round


def fitted(trials: Trials, attempt: CallAttempt) -> CallAttempt:
    """The attempt with unchecked sizes fitted. No launch changes, so no fault is hidden."""
    attempt = _with_counts(trials, attempt)
    for _ in range(_ROUNDS):
        better = _improved(trials, attempt) if _faults(attempt) else None
        if better is None:
            break
        attempt = better
    return _tightened(trials, attempt)


def _with_counts(trials: Trials, attempt: CallAttempt) -> CallAttempt:
    """Where an invented count leaves the first tensor part used, look for one that uses it up."""
    first = next(iter(tensors_of(attempt.call).items()), None)
    if first is None or reach.extents(attempt).get(first[0], first[1].numel) >= first[1].numel:
        return attempt
    for call in itertools.islice(_integer_changes(trials, attempt.call), _TRIALS // 2):
        other = None if trials.spent else trials.accepted(call)
        if other and reach.extents(other).get(first[0], 0) >= first[1].numel:
            overruns = reach.overruns(other)
            if all(each.lacks_mask for each in overruns):
                return other
    return attempt


def _faults(attempt: CallAttempt) -> int:
    return len({overrun.site for overrun in reach.overruns(attempt)})


def _improved(trials: Trials, attempt: CallAttempt) -> CallAttempt | None:
    candidates = [*_enlargements(attempt), *_integer_changes(trials, attempt.call)]
    for call in candidates[:_TRIALS]:
        other = None if trials.spent else trials.accepted(call)
        if other is None or other.kernels != attempt.kernels:
            continue
        same_integers = integers_of(call) == integers_of(attempt.call)
        if same_integers and reach.settings_of(other) != reach.settings_of(attempt):
            continue
        if _faults(other) < _faults(attempt) and (same_integers or _uses_up(other, attempt)):
            return other
    return None


def _uses_up(attempt: CallAttempt, before: CallAttempt) -> bool:
    """Whether the tensors are still used to their end, as only the right count does."""
    tensors, now = tensors_of(attempt.call), reach.extents(attempt)
    then = reach.extents(before)
    return all(
        now.get(n, 0) >= tensors[n].numel for n, end in then.items() if end >= tensors[n].numel
    )


def _enlargements(attempt: CallAttempt) -> Iterator[Call]:
    call, tensors = attempt.call, tensors_of(attempt.call)
    overruns = reach.overruns(attempt)
    options = {}
    for name, needed in reach.extents(attempt).items():
        numel = tensors[name].numel
        if needed > numel:
            own = [each for each in overruns if each.view.numel == numel]
            # A narrow miss is how bugs look, so only an exact fit may explain it.
            narrow = 4 * needed < 5 * numel or all(each.lacks_mask for each in own)
            options[name] = _shapes_for(call, name, needed, roomy=not narrow)
    likeliest = {
        name: tensors[name].resized(shapes[0]) for name, shapes in options.items() if shapes
    }
    if len(likeliest) > 1:
        yield call.with_arguments(**likeliest)
    for rank in range(4):
        for name, shapes in options.items():
            yield from (sizes.reshaped(call, name, shape) for shape in shapes[rank : rank + 1])
    # The wrapper may have copied the tensor, or have made another in its likeness.
    for name, tensor in reversed(tensors.items()):
        if name not in options and any(o.view.numel == tensor.numel for o in overruns):
            others = (t.shape for t in tensors.values() if t.numel > tensor.numel)
            yield from (sizes.reshaped(call, name, shape) for shape in dict.fromkeys(others))


def _shapes_for(call: Call, name: str, needed: int, roomy: bool) -> list[tuple[int, ...]]:
    """Shapes of just that many elements; if `roomy`, or else of the fewest more."""
    own = tensors_of(call)[name].shape
    plausible = list(dict.fromkeys(sizes.plausible_shapes(call, name)))
    least = min((n for shape in plausible if (n := math.prod(shape)) >= needed), default=needed)
    if least != needed and not roomy:
        return []
    shapes = [shape for shape in plausible if math.prod(shape) == least] or [(needed,)]
    # The wrapper may read some axes, and those have to stay as they are.
    known = {*sizes_of(call), *integers_of(call).values()}
    one_axis = [
        (*own[:axis], size, *own[axis + 1 :])
        for axis in reversed(range(len(own)))
        for size in known
        if math.prod(own) * size == least * own[axis] and size > 1
    ]
    regrouped = [each for shape in shapes for each in sizes.with_rank(shape, len(own))]
    # Where a stride is passed, only the leading axis can be at fault.
    row = math.prod(own[1:])
    longer = [(-(-needed // row), *own[1:])] if own and (roomy or needed % row == 0) else []
    return list(dict.fromkeys((*shapes[:1], *one_axis, *regrouped[:1], *longer, *regrouped)))


def _integer_changes(trials: Trials, call: Call) -> Iterator[Call]:
    """Calls in which a required integer is one of the tensors' sizes, as most are."""
    values = dict.fromkeys((*(tensor.numel for tensor in call.tensors()), *sizes_of(call)))
    for name, value in integers_of(call).items():
        if trials.signature.parameters[name].required:
            yield from (call.with_arguments(**{name: new}) for new in values if new != value)


def _tightened(trials: Trials, attempt: CallAttempt) -> CallAttempt:
    """The attempt with tensors shrunk to what is used: a larger one would hide an overrun."""
    call, tensors = attempt.call, tensors_of(attempt.call)
    options = {}
    for name, needed in reach.extents(attempt).items():
        if needed < tensors[name].numel:
            rounded = [(s,) for s in sizes_of(call) if s < needed == sizes.next_power_of_two(s)]
            options[name] = _shapes_for(call, name, needed, roomy=False)[:3] or rounded[-1:]
    likeliest = {name: shapes[0] for name, shapes in options.items() if shapes}
    if len(likeliest) > 1 and (other := _shrunk(trials, attempt, likeliest)):
        return other
    for name, shapes in options.items():
        others = (_shrunk(trials, attempt, {name: shape}) for shape in shapes)
        attempt = next(filter(None, others), attempt)
    return attempt


def _shrunk(
    trials: Trials, attempt: CallAttempt, shapes: dict[str, tuple[int, ...]]
) -> CallAttempt | None:
    tensors = tensors_of(attempt.call)
    call = attempt.call.with_arguments(**{n: tensors[n].resized(s) for n, s in shapes.items()})
    other = None if trials.spent else trials.accepted(call)
    if other is None or reach.settings_of(other) != reach.settings_of(attempt):
        return None
    before = {overrun.site for overrun in reach.overruns(attempt)}
    after = reach.overruns(other)
    return other if all(each.site in before or each.lacks_mask for each in after) else None
