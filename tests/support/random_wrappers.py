"""Generated wrappers in ordinary Python, many of which are right only for calls like the first."""

from dataclasses import replace

import numpy as np

from maskwright.model.call import Tensor

KERNELS = """
import functools
import json
import math
from collections import defaultdict

import numpy as np

PADDED = {7: 8, 13: 16, 40: 48}
BY_SHAPE = {(3, 24): 30, (5, 9): 12}
BY_TEXT = {"7": 8, "13": 16}
ROUND = {8, 16, 32}
TABLE = torch.ones(32, device="cuda")
PLAIN = ["m", "n", "k", "s0", "s1"]


@functools.lru_cache
def padded(n):
    return n + n % 2 if n > 30 else n


@triton.jit(do_not_specialize=PLAIN)
def strided(x, ids, out, m, n, k, s0, s1, C: tl.constexpr):
    row, at = tl.program_id(0), tl.program_id(1) * 8 + tl.arange(0, 8)
    value = tl.load(x + row * s0 + at * s1, at < n)
    tl.store(out + row * n + at, value, at < n)


@triton.jit(do_not_specialize=PLAIN)
def dense(x, ids, out, m, n, k, s0, s1, C: tl.constexpr):
    row, at = tl.program_id(0), tl.program_id(1) * 8 + tl.arange(0, 8)
    tl.load(x + row * n + at, at < n)
    tl.load(x + (m - 1) * n + at, at < n)
    tl.store(out + row * n + n - 1, 0)


@triton.jit(do_not_specialize=PLAIN)
def rolled(x, ids, out, m, n, k, s0, s1, C: tl.constexpr):
    row, at = tl.program_id(0), tl.program_id(1) * 8 + tl.arange(0, 8)
    tl.load(x + row * s0 + (at + k) % n * s1, at < n)
    tl.load(x + row * s0 + (at + k) * s1, at + k < n)
    tl.store(out + row * n + at // k, 0, at < n)


@triton.jit(do_not_specialize=PLAIN)
def gathered(x, ids, out, m, n, k, s0, s1, C: tl.constexpr):
    at = tl.program_id(1) * 8 + tl.arange(0, 8)
    row = tl.load(ids + tl.program_id(0))
    tl.load(x + row * s0 + at * s1, at < n)
    tl.load(x + row * s0 + at * s1, (at < n) & (row < m))


@triton.jit(do_not_specialize=PLAIN)
def compiled_in(x, ids, out, m, n, k, s0, s1, C: tl.constexpr):
    row, at = tl.program_id(0), tl.program_id(1) * 8 + tl.arange(0, 8)
    tl.load(x + row * s0 + at * s1, at < C[0])
    tl.store(out + row * n + at, 0, at < C[0])
"""
WRAPPER = """

def {name}(x, ids, k, scale, extra=0):
    {check}
    x = {view}
    m, w = x.shape
    n = w
    {width}
    {indices}
    out = {out}
    {kernel}[{rows}, {tiles}](x, ids, out, m, n, k, {strides}, {constant})
"""
# The first of each is the plainest, and is drawn more often.
PARTS = {
    "check": [
        *("pass", "assert x.is_contiguous()", "assert x.stride(1) == 1", "assert k < x.shape[1]"),
        *("assert x.shape[1] in (24, 32, 7)", "if x.numel() == 0: return", "assert ids.min() >= 0"),
        *("assert len(x) > 1 or k == 2", "print(f'{x.shape} {k}', scale)"),
    ],
    "view": [
        *("x", "x.contiguous()", "x.T", "x.T.contiguous()", "x[1:]", "x[:, ::2]", "x[:, :k * 20]"),
        *("x * scale", "x.T + 1", "x.clone()", "x.reshape(-1, x.shape[-1])", "x.flatten()[None]"),
        *("x.unsqueeze(0).squeeze(0)", "torch.cat([x, x])", "x[:1].expand(len(x), -1)"),
        *("x if x.is_contiguous() else x.clone()", "torch.nn.Flatten()(x)", "x.flip(0)"),
        *("torch.nn.Parameter(x)", "x[ids % len(x)]", "x.half()", "torch.empty_like(x.T)"),
        *("x.chunk(2)[0]", "x.T.reshape(len(x), -1)", "torch.einsum('ij->ij', x)"),
    ],
    "width": [
        *("pass", "n = PADDED.get(w, w)", "n = PADDED[w] if w in PADDED else w", "n = padded(w)"),
        *("n = w + (w in ROUND)", "n = w + (w in {7, 40})", "n = w + (w in [13, 9])"),
        *("n = BY_SHAPE.get(tuple(x.shape), w)", "n = BY_SHAPE.get((m, w), w)"),
        *("n = BY_TEXT.get(str(w), w)", "n = BY_TEXT.get(f'{w}', w)", "n = int(f'{w}')"),
        *("n = BY_TEXT.get(json.dumps(w), w)", "n = w + len({m, w, k}) % 3", "n = w + extra"),
        *("n = w + defaultdict(int, {9: 3})[w]", "n = int(w * scale * 2)", "n = max(w, 12)"),
        *("n = w + (scale > 1)", "n = w + (not (ids == 2).any())", "n = min(w, k * 10)"),
        *("n = int(w) + int(k)", "n = w + int(ids.max().item()) % 2", "n = w + int(ids[0].item())"),
        *("n = w + (ids[0].item() > 4)", "n = w + int(ids.sum()) % 2", "n = w + k - 3"),
        *("n = w + len(torch.where(ids >= 0)[0]) - len(ids)", "n = w + (type(w) is int and w < 9)"),
        *("n = w + len(ids.unique()) - len(ids)", "n = w + (7 in ids)", "n = -(-w // 8) * 8"),
        *("n = w + torch.equal(ids, ids.flip(0))", "n = w + (max(ids.tolist()) > 6)"),
        *("n = w + (float(ids[-1]) > 4)", "n = w + x.storage_offset() % 2", "n = x.numel() // m"),
        *("n = w + (not x.is_contiguous())", "n = math.ceil(w / 4) * 4", "n = int(np.prod([w]))"),
        *("n = x.stride(0)", "n = len(x[0])", "n = w + (ids.cpu().numpy()[0] > 4)", "n = abs(w)"),
        *("n = w + len(ids[ids > 9])", "n = w + (ids.max().item() > 9)", "n = w // k * k"),
        "if (ids > 5).any(): n += 1",
    ],
    "indices": [
        *("pass", "ids = ids.int()", "ids = ids.to(torch.int8)", "ids = ids.contiguous()"),
        *("ids = ids.half().long()", "ids = ids.clone(); ids <<= ids > 6", "ids |= ids > 9"),
        *("ids = ids.clone(); ids.data[ids > 6] = 999", "ids = ids.to(torch.int8).long()"),
        *("torch.ops.aten.mul_.Tensor(ids, 1 + (ids > 6))", "ids = ids.clamp(0, m - 1)"),
        *("torch.nn.functional.threshold(ids, -1, 0, inplace=True)", "ids = ids.view(-1)"),
    ],
    "out": [
        *("x.new_empty(m, n)", "torch.empty_like(x)", "x.new_empty(m, w)", "x.new_empty(m * n)"),
        *("torch.zeros((m, n), device=x.device)", "x.new_empty(m, 24)", "TABLE.repeat(m)"),
        *("x.new_empty(n, m).T", "x.new_empty(m, n + k)[:, :n]"),
    ],
    "kernel": ["strided", "dense", "rolled", "gathered", "gathered", "compiled_in"],
    "rows": ["m", "len(ids)", "len(ids)", "min(m, len(ids))", "max(m, 1)"],
    "tiles": ["triton.cdiv(n, 8)", "(n + 7) // 8", "n // 8 + 1", "3"],
    "strides": ["*x.stride()", "x.stride(0), 1", "n, 1", "x.stride(0), x.stride(-1)"],
}
CONSTANTS = ["(w,)", "tuple(x.shape[::-1])", "(w * 1.0,)", "(n, scale)", "(24,)"]
_SIZES = (0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 23, 24, 25, 32, 40, 200, 3000)


def wrapper(random, name):
    chosen = {
        part: each[0] if random.random() < 0.3 else random.choice(each)
        for part, each in PARTS.items()
    }
    constant = random.choice(CONSTANTS) if chosen["kernel"] == "compiled_in" else "None"
    return WRAPPER.format(name=name, constant=constant, **chosen)


def first_arguments(random):
    layout = random.choice(["dense", "dense", "dense", "sliced", "columns"])
    return {"x": _matrix(5, 24, layout), "ids": _indices([0, 4, 2, 1, 3]), "k": 3, "scale": 0.5}


def other_arguments(random, first):
    """With a few changes, of which some keep the indices in step with the rows."""
    changed = dict(first)
    for change in random.sample(range(7), random.randint(1, 3)):
        x = changed["x"]
        (m, w), size = x.shape, random.choice(_SIZES)
        layout = "dense" if x.is_contiguous else "columns" if x.strides[0] == 1 else "sliced"
        if change == 0:
            changed["x"] = _matrix(m, size, layout)
        elif change in (1, 2):
            rows = random.sample(range(size), size)
            changed |= {"x": _matrix(size, w, layout), "ids": _indices(rows)}
        elif change == 3:
            layouts = ["dense", "sliced", "columns", "expanded", "wide", "stepped", "shifted"]
            changed["x"] = _matrix(m, w, random.choice(layouts))
        elif change == 4:
            count = random.choice([m, m, size])
            values = [m - 1, *(random.randint(-random.randint(0, 1), m) for _ in range(count))]
            changed["ids"] = _indices(values[:count])
        elif change == 5:
            changed["k"] = random.choice([size, size, -size, 2**30, 2**31 - 1])
        else:
            changed |= random.choice([{"scale": 1.5}, {"scale": 0.0}, {"extra": 1}])
    return changed


def _matrix(m, w, layout):
    dense = Tensor.dense("float32", (m, w))
    strides = {
        "sliced": (w + 4, 1),
        "columns": (1, max(m, 1)),
        "expanded": (0, 1),
        "wide": (2**31 // max(m - 1, 1) + w, 1),
        "stepped": (2 * w, 2),
    }
    offset = int(layout == "shifted")
    return replace(dense, strides=strides.get(layout, dense.strides), offset=offset)


def _indices(values):
    data = np.array(values, "int64").tobytes()
    return replace(Tensor.dense("int64", (len(values),)), data=data or None)
