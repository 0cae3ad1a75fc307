"""Kernels that apply one expression to edge values, for comparing the engine with a GPU."""

import itertools

INTEGERS = ("int8", "uint8", "int16", "int32", "uint32", "int64", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
LANES = 1024

PRELUDE = """
from triton.language.extra import libdevice

nan, inf = float("nan"), float("inf")
WHOLE = [*range(-3, 10), 15, 31, 32, 33, 63, 64, 127, 128, 255, 4099, -100, 65535]
WHOLE += [2**31 - 1, -(2**31), 2**31, 2**32 - 1, 2**63 - 1, -(2**63), 2**24 + 1]
REAL = [0.0, -0.0, 0.1, 0.5, -0.5, 0.49999997, 1.0, -1.0, 1.5, 2.0, 2.5, -2.5, 2.9, 3.0, 6.0, 7.0]
REAL += [8.0, 21.0, 41.0, 49.0, 123.0, 127.5, -129.0, 300.0, 4099.0, 7e4, 3e9, -3e9, 1e19]
REAL += [inf, -inf, nan]


def run(kernel, name, whole):
    if "int" in name:
        values = torch.tensor(WHOLE).to(getattr(torch, name))
    else:
        values = torch.tensor(REAL, dtype=torch.float64).to(getattr(torch, name))
    a, b = values[:, None].expand(32, 32), values.expand(32, 32)
    out = torch.empty(1024, dtype=torch.int64 if whole else torch.float64, device="cuda")
    cell = a.contiguous().cuda()
    kernel[(1,)](a.contiguous().cuda(), b.contiguous().cuda(), cell, out)
    return out
"""
KERNEL = """

@triton.jit
def kernel_{number}(first, second, cell, out):
    i = tl.arange(0, 1024)
    a, b = tl.load(first + i), tl.load(second + i)
    value = {expression}
    tl.store(out + i, value.to(out.dtype.element_ty))
"""

_ON_INTEGERS = [
    *(f"a {op} b" for op in ("+", "-", "*", "//", "%", "&", "|", "^", "<<", ">>", "<", ">=", "==")),
    *("-a", "~a", "tl.abs(a)", "tl.minimum(a, b)", "tl.maximum(a, b)", "tl.cdiv(a, b)"),
    *(f"a.to(tl.{name})" for name in ("int1", *INTEGERS)),
    *("tl.cumsum(a, 0)", "tl.sum(a) + 0 * b", "tl.max(a) + 0 * b", "tl.argmin(a, 0) + 0 * i"),
]
_FLOAT_TO_WHOLE = [
    *(f"a.to(tl.{name})" for name in ("int1", *INTEGERS)),
    *(f"a {op} b" for op in ("<", "<=", ">", "==", "!=")),
]
_ON_FLOATS = [
    *(f"a {op} b" for op in "+-*/%"),
    *("-a", "tl.abs(a)", "tl.minimum(a, b)", "tl.maximum(a, b)", "tl.fma(a, b, a)"),
    "tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)",
    "tl.clamp(a, -1.0, 2.0)",
    "tl.clamp(a, -2.0, 2.0)",
    "tl.clamp(a, -1.0, 2.0, propagate_nan=tl.PropagateNan.ALL)",
    *(f"a.to(tl.{name})" for name in FLOATS),
]
_MATH = "floor ceil sqrt rsqrt exp exp2 log log2 sin cos erf"
_LIBDEVICE = (
    "trunc floor ceil round rint nearbyint sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos "
    "tan tanh erf abs"
)
_LIBDEVICE_WHOLE = (
    "float2int_rn float2int_rz float2int_rd float2int_ru float2ll_rn float2ll_rz float2ll_rd "
    "float2ll_ru llrint llround isnan isinf signbit finitef"
)
_INDICES = [
    *(f"tl.{name}(a)" for name in ("sqrt", "exp2", "log2", "sqrt_rn", "exp")),
    *("a / b", "tl.div_rn(a, b)", "tl.floor(a / b)", "tl.ceil(a / b)", "libdevice.pow(a, b)"),
    *("a * b - a", "a * 0.1 * 10 - b", "tl.cumsum(tl.where(tl.abs(a) < 1, a, 0.1), 0)"),
    "i.to(tl.float32) * (i % 61 + 1) / (i % 61 + 1)",
    "i.to(tl.float32) * 0.7 - i * 0.2",
    "tl.exp2((i % 31).to(tl.float32))",
    "tl.log2((1 << i % 31).to(tl.float32))",
    "tl.sqrt((i * i).to(tl.float32))",
    "libdevice.fast_dividef(i * 7.0, 7.0)",
]
_DOT = (
    "tl.reshape(tl.dot(tl.reshape(i * 9.0 + 3, (32, 32)), "
    "tl.reshape(i % 33 == 0, (32, 32)).to(tl.float32){}), (1024,))"
)
_AFTER = "(tl.atomic_{}(cell + i, b), tl.load(cell + i, volatile=True))[1]"


def _rows():
    """Each expression, the type of `a` and `b`, and whether its result is a whole number."""
    yield from itertools.product(_ON_INTEGERS, INTEGERS, [True])
    yield from itertools.product(["tl.umulhi(a, b)"], INTEGERS[3:], [True])
    yield from itertools.product([f"a.to(tl.{name})" for name in FLOATS], INTEGERS, [False])
    yield from itertools.product(_FLOAT_TO_WHOLE, FLOATS, [True])
    yield from itertools.product(_ON_FLOATS, FLOATS, [False])
    functions = [f"tl.{name}(a)" for name in _MATH.split()]
    functions += [f"libdevice.{name}(a)" for name in _LIBDEVICE.split()]
    functions += [f"libdevice.{name}(a, b)" for name in ("pow", "fmod", "copysign", "div_rn")]
    yield from itertools.product(functions, FLOATS[2:], [False])
    yield from ((f"libdevice.{name}(a)", "float32", True) for name in _LIBDEVICE_WHOLE.split())
    for name in ("float8e5", "float8e4nv"):
        yield f"a.to(tl.{name}).to(tl.float32)", "float32", False
    for name in ("float16", "bfloat16"):
        yield f"a.to(tl.{name}, fp_downcast_rounding='rtz')", "float32", False
    yield from ((f"({each}).to(tl.int32)", "float32", True) for each in _INDICES)
    for precision in ("", *(f", input_precision='{name}'" for name in ("ieee", "tf32x3"))):
        yield f"{_DOT.format(precision)}.to(tl.int32)", "float32", True
    for name in ("add", "max", "min", "and", "or", "xor", "xchg"):
        yield from itertools.product([_AFTER.format(name)], INTEGERS[3:], [True])
    yield from ((_AFTER.format(name), "float32", False) for name in ("add", "max", "min"))
    yield "tl.load(first + i, mask=i % 3 == 0)", "int32", True
    yield "tl.load(first + i, mask=i % 3 == 0)", "float32", False


ROWS = {f"{name}: {expression}": (expression, name, whole) for expression, name, whole in _rows()}


def script(keys):
    """Defines `kernel_0` and so on, and `run(kernel, *ROWS[key][1:])`, which gives the output."""
    kernels = (KERNEL.format(number=at, expression=ROWS[key][0]) for at, key in enumerate(keys))
    return PRELUDE + "".join(kernels)
