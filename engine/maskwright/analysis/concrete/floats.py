"""Float arithmetic, for the addresses and masks that come from it."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from maskwright.analysis.concrete.tables import Array
from maskwright.ir.nodes import Node
from maskwright.ir.ops import FLOAT_CASTS, FLOAT_MATH, Op

Function = Callable[..., Array]

_STORED = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
# Exponent bits, bias, and whether the top exponent is for infinities and NaNs.
_EIGHT_BITS = {"f8E5M2": (5, 15, True), "f8E4M3FN": (4, 7, False)}

_BY_NAME: dict[str, Function] = {
    **dict.fromkeys(("fast_fdivide", "fdiv_rn", "ddiv_rn"), np.divide),
    **dict.fromkeys(("sqrt", "fsqrt_rn", "dsqrt_rn"), np.sqrt),
    **dict.fromkeys(("rint", "nearbyint", "llrint", "float2int_rn", "float2ll_rn"), np.rint),
    **dict.fromkeys(("trunc", "float2int_rz", "float2ll_rz"), np.trunc),
    **dict.fromkeys(("floor", "float2int_rd", "float2ll_rd"), np.floor),
    **dict.fromkeys(("ceil", "float2int_ru", "float2ll_ru"), np.ceil),
    **dict.fromkeys(("round", "llround"), lambda x: np.trunc(x) + np.trunc(2 * np.modf(x)[0])),
    **dict.fromkeys(("exp", "fast_exp"), np.exp),
    **dict.fromkeys(("log", "fast_log"), np.log),
    **dict.fromkeys(("pow", "fast_pow"), np.power),
    **{n: getattr(np, n) for n in ("exp2", "expm1", "log2", "log10", "log1p", "sin", "cos", "tan")},
    **{n: getattr(np, n) for n in ("tanh", "isnan", "isinf", "signbit", "copysign", "fabs")},
    **{"fmax": np.fmax, "fmin": np.fmin, "fmod": np.fmod, "finite": np.isfinite},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "fma": lambda a, b, c: a.astype(np.float64) * b + c,
}
_BY_OP: dict[Op, Function] = {
    **{op: _BY_NAME[op.value] for op in FLOAT_MATH if op.value in _BY_NAME},
    **dict.fromkeys(FLOAT_CASTS, np.asarray),
    **{Op.ADDF: np.add, Op.SUBF: np.subtract, Op.MULF: np.multiply, Op.NEGF: np.negative},
    **{Op.DIVF: np.divide, Op.PRECISE_DIVF: np.divide, Op.REMF: np.fmod, Op.PRECISE_SQRT: np.sqrt},
    **{Op.MAXNUMF: np.fmax, Op.MINNUMF: np.fmin, Op.MAXIMUMF: np.maximum, Op.MINIMUMF: np.minimum},
    **{Op.ABSF: np.abs, Op.CLAMPF: np.clip},
}

_ORDERS: dict[str, Function] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def is_supported(element: str) -> bool:
    return element in _STORED or element in _EIGHT_BITS or element == "bf16"


def function_of(node: Node) -> Function | None:
    """What an op, or a call such as `__nv_floorf` or `__ocml_floor_f32`, computes."""
    if node.op is not Op.EXTERN:
        return _BY_OP.get(node.op)
    return _BY_NAME.get(name_of(node))


def name_of(node: Node) -> str:
    """An op's name, or a library function's without its prefix and type."""
    if node.op is not Op.EXTERN:
        return str(node.op.value)
    name = re.sub(r"^__(nv|ocml)_|_f(32|64)$", "", node.attr)
    return name if name in _BY_NAME or name[-1:] not in "fd" else name[:-1]


def defined(node: Node, arrays: Sequence[Array]) -> Array:
    """The lanes in which every GPU gives what `function_of` does."""
    first, name = arrays[0], name_of(node)
    if node.op is Op.REMF:  # NVIDIA's is `a - trunc(a / b) * b`, and the quotient may round up
        quotient = np.abs(first / arrays[1])
        is_clear = (quotient != np.trunc(quotient)) | (np.fmod(*arrays) == 0)
        return np.asarray(np.isfinite(first) & is_clear)
    if node.op in (Op.FPTOSI, Op.FPTOUI):
        return is_convertible(first, node.type.bits, signed=node.op is Op.FPTOSI)
    if node.op is Op.CLAMPF or name.startswith(("float2", "ll")):
        return np.asarray(~np.isnan(first))
    return np.ones(1, bool)


def is_convertible(array: Array, bits: int, signed: bool) -> Array:
    """Wide types saturate. Narrow ones stay in a wider register, beyond their own range."""
    low, end = (-(2.0 ** (bits - 1)), 2.0 ** (bits - 1)) if signed else (0.0, 2.0**bits)
    if bits < 32:
        return np.asarray((array > low - 1) & (array < end))
    return np.asarray(array < 2.0**63 if bits == 64 and not signed else ~np.isnan(array))


def rounded(array: Array, element: str) -> Array:
    """The nearest values of a type. Those narrower than 32 bits are held as float32."""
    if element in ("f32", "f64"):
        return array.astype(_STORED[element], copy=False)
    return from_bits(to_bits(array, element), element)


def compare(predicate: str, left: Array, right: Array) -> Array:
    unordered: Array = np.isnan(left) | np.isnan(right)
    if predicate in ("ord", "uno"):
        return ~unordered if predicate == "ord" else unordered
    return np.where(unordered, predicate[0] == "u", _ORDERS[predicate[1:]](left, right))


def to_integer(array: Array, bits: int, signed: bool) -> Array:
    """Truncate and saturate. See `is_convertible`."""
    low, high = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << min(bits, 63)) - 1)
    whole = np.nan_to_num(array.astype(np.float64))
    return np.where(whole >= high, high, np.clip(whole, low, high).astype(np.int64))


def to_bits(array: Array, element: str) -> Array:
    """Signed integers of the type's width."""
    if element in _STORED:
        stored: Array = array.astype(_STORED[element])
        return stored.view(f"i{stored.itemsize}")
    if element == "bf16":
        bits = array.astype(np.float32).view(np.int32).astype(np.int64)
        nearest = bits + 0x7FFF + (bits >> 16 & 1) >> 16
        return np.where(np.isnan(array), 0x7FC0, nearest).astype(np.int16)
    steps = _eight_bit_values(element)[:128]
    finite = steps[np.isfinite(steps)]
    middles, size = (finite[1:] + finite[:-1]) / 2, np.abs(array)
    code = np.searchsorted(middles, size)
    code += (code & 1) * (middles[np.minimum(code, len(middles) - 1)] == size)  # ties go to even
    return np.asarray(np.where(np.isnan(array), 0x7F, code) | np.signbit(array) * 0x80).astype(
        np.int8
    )


def from_bits(bits: Array, element: str) -> Array:
    if element in _STORED:
        stored = np.dtype(_STORED[element])
        values = bits.astype(f"i{stored.itemsize}").view(stored)
        return values.astype(np.float32) if element == "f16" else values
    if element == "bf16":
        return (bits.astype(np.int32) << 16).view(np.float32)
    return np.take(_eight_bit_values(element), bits.astype(np.int64) & 0xFF)


@cache
def _eight_bit_values(element: str) -> Array:
    exponent_bits, bias, has_infinity = _EIGHT_BITS[element]
    scale = 1 << 7 - exponent_bits
    exponent, fraction = np.divmod(np.arange(128), scale)
    values = ((exponent > 0) + fraction / scale) * 2.0 ** (np.maximum(exponent, 1) - bias)
    values[-1] = np.nan
    if has_infinity:
        values[-scale:] = [np.inf] + [np.nan] * (scale - 1)
    return np.concatenate([values, -values]).astype(np.float32)
