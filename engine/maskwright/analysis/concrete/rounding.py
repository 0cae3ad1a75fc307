"""How far a GPU's floats may lie from IEEE results, for those that go on to become integers.

Triton divides and takes roots approximately, fuses multiplications into additions, sums in any
order and multiplies matrices in tf32. On an H100, `ceil(21.0 / 7.0)` is 4.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from maskwright.analysis.concrete import floats
from maskwright.analysis.concrete.tables import Array, together
from maskwright.analysis.concrete.values import Ends, Floats
from maskwright.ir.nodes import Node
from maskwright.ir.ops import Op

_MANTISSA = {"f64": 52, "f32": 23, "f16": 10, "bf16": 7}
_FUSING = (Op.ADDF, Op.SUBF, Op.NEGF)
_TF32_STEP = 2.0**-10
# The error in units of the last place. That of `exp` grows with its argument, to 55.
_ULPS = {
    **dict.fromkeys(("divf", "fast_fdivide", "sqrt", "rsqrt", "exp2"), 2),
    **dict.fromkeys(("log", "log2", "log10", "log1p", "expm1", "erf", "tanh"), 4),
    **dict.fromkeys(("sin", "cos", "tan", "pow"), 8),
    **dict.fromkeys(("exp", "fast_exp"), 64),
    **dict.fromkeys(("fast_log", "fast_pow"), 1024),
}
# Where an approximate function is exact all the same, by its result and its operands.
_EXACT: dict[str, Callable[..., Array]] = {
    "divf": lambda result, a, b: _is_power_of_two(b),
    "sqrt": lambda result, a: (result % 1 == 0) & (result * result == a) & (result < 4096),
    "exp2": lambda result, a: a % 1 == 0,
    "log2": lambda result, a: _is_power_of_two(a),
    **dict.fromkeys(("exp", "cos"), lambda result, a: a == 0),
}


def of_function(node: Node, function: floats.Function, args: Sequence[Floats]) -> Ends:
    """The least and the greatest result of an elementwise op."""
    element = node.args[0].type.element if node.type.is_int else node.type.element
    wide = np.longdouble if element == "f64" else np.float64
    choices = [
        ends_of(arg, None if node.op in _FUSING else source.type.element)
        for arg, source in zip(args, node.args, strict=True)
    ]
    name, found = floats.name_of(node), []
    for corner in itertools.product(*choices):
        operands = [array.astype(wide) for array in together(*corner)]
        result = function(*operands).astype(wide)
        error = np.abs(result) * _relative_error(name, element)
        if name in _EXACT:
            error = np.where(_EXACT[name](result, *operands), 0, error)
        error = np.where(np.isfinite(error), error, 0)
        for end in (result - error, result + error):
            found += [floats.rounded(end, element), *([end] if node.op is Op.MULF else [])]
    ends = np.broadcast_arrays(*found)
    low, high = np.fmin.reduce(ends), np.fmax.reduce(ends)
    if function is np.divide and len(choices[1]) > 1:
        by_zero = (choices[1][0] < 0) & (choices[1][1] > 0)
        low, high = np.where(by_zero, -np.inf, low), np.where(by_zero, np.inf, high)
    return low, high


def of_sum(value: Floats, element: str, add_up: Callable[[Array], Array], count: int) -> Ends:
    """The least and the greatest sum of so many terms, in any order."""
    ends = [end.astype(np.float64) for end in ends_of(value)]
    size = np.maximum(np.abs(ends[0]), np.abs(ends[-1]))
    step = 2.0 ** -_MANTISSA.get(element, 2)
    total = add_up(size)
    is_exact = all(_is_multiple(end, np.nanmax(total, initial=0) * step) for end in ends)
    error = 0 if is_exact else np.nan_to_num(total) * step * count
    return add_up(ends[0]) - error, add_up(ends[-1]) + error


def of_dot(node: Node, left: Floats, right: Floats, start: Floats) -> Ends:
    """The least and the greatest result of a `tl.dot`."""
    a, b, c = (each.array.astype(np.float64) for each in (left, right, start))
    off_a, off_b = (_radius(each) + _lost_in_tf32(node, each.array) for each in (left, right))
    total = np.abs(a) @ np.abs(b) + np.abs(c)
    error = off_a @ np.abs(b) + (np.abs(a) + off_a) @ off_b + _radius(start)
    step = 2.0 ** -_MANTISSA.get(node.type.element, 2)
    if np.nanmax(total, initial=0) * step >= 1 or not all(_is_multiple(x, 1) for x in (a, b, c)):
        error = error + total * step * (a.shape[-1] + 4)
    return a @ b + c - error, a @ b + c + error


def ends_of(value: Floats, element: str | None = None) -> tuple[Array, ...]:
    """The value, or both of its ends. With `element`, an unfused product is rounded."""
    if value.ends is None:
        return (value.array,)
    return tuple(floats.rounded(end, element) if element else end for end in value.ends)


def _relative_error(name: str, element: str) -> float:
    if element == "f64":
        return 0 if name in ("divf", "sqrt") else min(_ULPS.get(name, 0), 8) * 2.0**-52
    return _ULPS.get(name, 0) * 2.0**-23


def _radius(value: Floats) -> Array:
    return np.asarray(np.max([np.abs(end - value.array) for end in ends_of(value)], 0), np.float64)


def _lost_in_tf32(node: Node, array: Array) -> Array:
    if node.attr != "tf32" or node.args[0].type.element != "f32":
        return np.zeros(array.shape)
    return np.asarray(np.abs(array) * _TF32_STEP * (np.frexp(array)[0] % (_TF32_STEP / 2) != 0))


def _is_power_of_two(array: Array) -> Array:
    return np.asarray(np.abs(np.frexp(array)[0]) == 0.5)


def _is_multiple(array: Array, least: float) -> bool:
    """Whether all are multiples of the first power of two from `least` up."""
    return not least or not (array % 2.0 ** np.ceil(np.log2(least))).any()
