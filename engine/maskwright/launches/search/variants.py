"""The calls that differ from a known one in one respect, and may run other code."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from maskwright.launches.families.demands import Demands
from maskwright.launches.families.trials import Trials
from maskwright.launches.family import Family
from maskwright.launches.inference import conventions
from maskwright.launches.inference.first_guess import Parameter, Shaper, Signature
from maskwright.launches.inference.repairs import with_floats, without_backward
from maskwright.model.call import Call, Tensor, Value
from maskwright.model.layout import contiguous_strides
from maskwright.model.results import CallAttempt
from maskwright.model.sizes import Condition, all_of, any_of
from maskwright.model.traces import Guard, is_free, largest_of
from maskwright.workspace.files import Workspace
from maskwright.workspace.origins import is_project_file

_MOST_CHOICES = 6
_MOST_BRANCHES = 12
_FAR_LARGER = 64
_PADDING = 16  # keeps the divisibility of strides, and so the compiled kernel


def variants(
    trials: Trials, signature: Signature, flipped: set[Condition], demands: Demands
) -> Iterator[Family]:
    family = demands.family
    options = (signature.guessed(family, call) for call in _options(signature, family.call))
    gradients = (replace(family, call=call) for call in _gradients(family.call, demands.attempt))
    groups = (options, other_sides(trials, flipped, demands, again=True), gradients)
    yield from (each for turn in itertools.zip_longest(*groups) for each in turn if each)
    yield from map(family.with_call, _other_forms(family.call))


def vouches(call: Call) -> bool:
    """Whether the caller promises round sizes by a flag."""
    return any(v is True and conventions.suggests_promise(n) for n, v in call.arguments.items())


def sliced(tensor: Tensor) -> Tensor:
    """The same shape, cut from a wider tensor."""
    strides = contiguous_strides((*tensor.shape[:-1], tensor.shape[-1] + _PADDING))
    return replace(tensor, strides=strides, offset=0, storage=None, storage_size=0)


def _options(signature: Signature, call: Call) -> Iterator[Call]:
    for parameter in signature.parameters.values():
        for value in _other_values(signature, call, parameter):
            yield signature.with_value(call, parameter.name, value)
    for name, leaf in call.leaves():
        is_field = type(leaf) is bool and name not in call.arguments
        if is_field and not conventions.suggests_promise(name):
            yield call.with_leaves(partial(_flipped, name))


def _flipped(wanted: str, name: str, leaf: Value) -> Value:
    return not leaf if name == wanted else leaf


def _other_values(signature: Signature, call: Call, parameter: Parameter) -> Iterator[Value]:
    value = signature.value_of(call, parameter.name)
    if parameter.kind == "flag":
        yield from [] if conventions.suggests_promise(parameter.name) else [not value]
    elif value is None:
        shaper = Shaper(signature, call)
        yield shaper.tensor(parameter) if parameter.kind == "other" else shaper.value(parameter)
    elif parameter.usage.optional:
        yield None
    if value == 0 and parameter.kind == "float":
        yield 0.5
    yield from (choice for choice in parameter.usage.choices[:_MOST_CHOICES] if choice != value)
    if conventions.suggests_axes(parameter.name):
        for axis in (0, 1, -1):
            yield from [(axis,)] if parameter.kind == "integers" else [axis, (axis,)]
    if parameter.kind == "text":
        yield "other"  # for the `else` of a comparison


def other_sides(
    trials: Trials, flipped: set[Condition], demands: Demands, again: bool = False
) -> Iterator[Family]:
    """A call for the other side of each test of sizes, but for those that only assert.

    Unless `again`, it leaves out the tests in `flipped`, to which it adds.
    """
    known, workspace = demands.family.values.keys(), trials.check.workspace
    tests = list(_tiles_fit(demands)) if trials.check.job.advice else []
    tests += [
        guard.condition
        for guard in demands.attempt.guards
        if guard.is_branch and guard.condition.symbols <= known and not _asserts(workspace, guard)
    ]
    tests += (c for c in demands.unpadded if c.symbols <= known and c.holds(demands.family.values))
    # What became of a pinned size is not known, so a far larger one is tried.
    pinned = (guard.condition.size for guard in demands.attempt.guards if guard.is_pin)
    for size in (each for each in pinned if each.symbols <= known):
        tests.append(size.at_most(-_FAR_LARGER * size.terms.get((), 0)))
    fitting = [each for each in demands.fitting if each.holds(demands.family.values)]
    for condition in [each for each in tests if again or each not in flipped][:_MOST_BRANCHES]:
        flipped |= {condition, ~condition}
        if other := trials.resizer(demands).meeting(~condition, wanted=fitting):
            yield replace(other, required=(*other.required, ~condition))


def _tiles_fit(demands: Demands) -> Iterator[Condition]:
    """For each size that a grid rounds down, that nothing is lost by it."""
    family = demands.family
    longest = [
        largest_of(n, r) for n, r in family.roles.items() if r.kind in ("offsets", "lengths")
    ]
    for size, tile in demands.floors:
        if not is_free(size + tile):
            yield any_of(((size % tile).equals(0), size.below(tile * 2)))
        elif longest and not is_free(tile):  # host code has read it, as it does the longest length
            yield ~all_of(each.equals(tile * 2 + 3) for each in longest)


def _asserts(workspace: Workspace, guard: Guard) -> bool:
    outline = workspace.outline(guard.path) if is_project_file(guard.path) else None
    return outline is None or outline.source.line(guard.line).lstrip().startswith("assert")


def _gradients(call: Call, attempt: CallAttempt) -> Iterator[Call]:
    """Those that `sum`, `transpose` and `cat` send back."""
    outputs = [each for each in attempt.outputs if each.numel > 1]
    matrices = [each for each in outputs if len(each.shape) > 1]
    for layouts in (
        [replace(each, strides=(0,) * len(each.shape)) for each in outputs],
        [each.by_columns() for each in matrices],
        [sliced(each) for each in matrices],
    ):
        if layouts:
            yield replace(call, gradients=tuple(layouts))


def _other_forms(call: Call) -> Iterator[Call]:
    if call.gradients is not None:
        yield without_backward(call)
    is_single = any(tensor.dtype == "float32" for tensor in call.tensors())
    yield call.with_tensors(partial(with_floats, "bfloat16" if is_single else "float32"))
