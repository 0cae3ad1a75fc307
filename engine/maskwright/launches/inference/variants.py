"""Other calls to try once one has worked: smaller, with options, and down other branches."""

from collections.abc import Iterator
from functools import partial

from maskwright.launches.inference import conventions, sizes
from maskwright.launches.inference.first_guess import Parameter, Shaper, Signature
from maskwright.launches.inference.repairs import with_floats, without_backward
from maskwright.launches.inference.search import Trials
from maskwright.model.call import Call, Value

_SMALL_WIDTHS = (6, 14, 10, 12)
_SMALL_LENGTHS = (5, 9, 7, 11, 13)
_MOST_OPTIONS = 12


def smaller_than_a_tile(call: Call) -> Iterator[Call]:
    """Calls with small sizes: all at once, then lengths alone. Round sizes stay."""
    ragged = [size for size in sizes.sizes_of(call) if size > 16 and size % 16]
    made = {a * b for a in sizes.sizes_of(call) for b in (2, 3, *ragged) if a > 1}
    free = sorted((s for s in ragged if s not in made and s - 1 not in ragged), reverse=True)
    lengths = _in_order([size for size in free if size % 8], _SMALL_LENGTHS)
    widths = _in_order([size for size in free if size % 8 == 0], _SMALL_WIDTHS)
    if widths:
        yield sizes.rescaled(call, {**lengths, **widths})
    if lengths:
        yield sizes.rescaled(call, lengths)


def _in_order(descending: list[int], pool: tuple[int, ...]) -> dict[int, int]:
    """Size changes that keep the order of sizes, on which the wrapper may rely."""
    return dict(zip(descending, sorted(pool[: len(descending)], reverse=True), strict=False))


def with_options(trials: Trials, call: Call) -> Call:
    """Every optional tensor of floats and every flag that the wrapper takes together."""
    signature = trials.signature
    optional = [p for p in signature.parameters.values() if p.kind in ("tensor", "flag")]
    for parameter in [p for p in optional if _is_off(signature, call, p)][:_MOST_OPTIONS]:
        value = True if parameter.kind == "flag" else Shaper(signature, call).tensor(parameter)
        outcome = trials.repaired(signature.with_value(call, parameter.name, value), 6, lower=False)
        if outcome.failure is None:
            call = outcome.attempt.call
    return call


def _is_off(signature: Signature, call: Call, parameter: Parameter) -> bool:
    value = signature.value_of(call, parameter.name)
    is_output = parameter.name.startswith("out") and parameter.kind == "tensor"
    return (value is None or value is False) and not (parameter.holds_indices or is_output)


def down_other_branches(signature: Signature, call: Call) -> Iterator[Call]:
    """Calls with one argument changed, for kernels that the plain call does not launch."""
    for parameter in signature.parameters.values():
        for value in _other_values(signature, call, parameter):
            yield signature.with_value(call, parameter.name, value)
    if call.gradients is not None:
        yield without_backward(call)
    yield call.with_tensors(lambda tensor: tensor.resized((2, *tensor.shape)))
    yield call.with_tensors(lambda tensor: tensor.resized(tensor.shape[:-1] or tensor.shape))
    yield call.with_tensors(partial(with_floats, "bfloat16"))
    for threshold in sorted(signature.reading.thresholds)[:6]:
        for size in sizes.sizes_of(call):
            yield sizes.rescaled(call, {size: sizes.rounded_up(threshold, 16) + (size % 16 or 16)})
    for size in sizes.sizes_of(call):
        yield from (sizes.rescaled(call, {size: new}) for new in (1, 16, 32, 64))


def _other_values(signature: Signature, call: Call, parameter: Parameter) -> Iterator[Value]:
    value = signature.value_of(call, parameter.name)
    if parameter.kind == "flag":
        yield not value
    elif value is None:
        yield Shaper(signature, call).value(parameter)
    elif parameter.usage.optional:
        yield None
    yield from (choice for choice in parameter.usage.choices[:6] if choice != value)
    if conventions.suggests_axes(parameter.name):
        for axis in (0, 1, -1):
            yield from [(axis,)] if parameter.kind == "integers" else [axis, (axis,)]
    if parameter.kind == "text":
        yield "other"  # for the `else` of a comparison
