"""Kernels with unlike access patterns, each launched once, for `sectors.py`."""

import torch
import triton
import triton.language as tl


@triton.jit
def aligned_scale(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, at < n) * 2, at < n)


@triton.jit
def ragged_scale(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, at < n) * 2, at < n)


@triton.jit
def take_column(x, y, stride, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + rows, tl.load(x + rows * stride))


@triton.jit
def transpose(x, y, height, width, SIDE: tl.constexpr):
    rows = tl.program_id(0) * SIDE + tl.arange(0, SIDE)[:, None]
    cols = tl.program_id(1) * SIDE + tl.arange(0, SIDE)[None, :]
    inside = (rows < height) & (cols < width)
    tl.store(y + cols * height + rows, tl.load(x + rows * width + cols, inside), inside)


@triton.jit
def odd_row_softmax(x, y, width, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + cols
    weight = tl.exp(tl.load(x + at, cols < width, -float("inf")))
    tl.store(y + at, weight / tl.sum(weight), cols < width)


@triton.jit
def gather(x, picks, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + tl.load(picks + at)))


@triton.jit
def matmul(a, b, c, n, SIDE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * SIDE + tl.arange(0, SIDE)[:, None]
    cols = tl.program_id(1) * SIDE + tl.arange(0, SIDE)[None, :]
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for start in range(0, n, DEPTH):
        depth = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * n + depth[None, :])
        total = tl.dot(left, tl.load(b + depth[:, None] * n + cols), total)
    tl.store(c + rows * n + cols, total.to(tl.float16))


@triton.jit
def pool_by_atomics(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(y + at // 3, tl.load(x + at))


@triton.jit
def histogram(bins, counts, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(counts + tl.load(bins + at), 1.0)


@triton.jit
def accumulate(x, y, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    tl.atomic_add(y + cols, tl.load(x + tl.program_id(0) * BLOCK + cols))


def floats(*shape, dtype=torch.float32):
    return torch.zeros(*shape, dtype=dtype, device="cuda")


if __name__ == "__main__":
    n = 1 << 20
    aligned_scale[(n // 1024,)](floats(n), floats(n), n, BLOCK=1024)
    ragged_scale[(n // 1024,)](floats(n - 7), floats(n - 7), n - 7, BLOCK=1024)
    take_column[(256,)](floats(65536, 5), floats(65536), 5, BLOCK=256)
    transpose[(32, 22)](floats(1000, 700), floats(700, 1000), 1000, 700, SIDE=32)
    odd_row_softmax[(2000,)](floats(2000, 781), floats(2000, 781), 781, BLOCK=1024)
    picks = (torch.arange(n) ** 2 // 4096 % n).int().cuda()
    gather[(n // 512,)](floats(n), picks, floats(n), BLOCK=512)
    a, b, c = (floats(1024, 1024, dtype=torch.float16) for _ in range(3))
    matmul[(16, 16)](a, b, c, 1024, SIDE=64, DEPTH=32)
    pool_by_atomics[(n // 1024,)](floats(n), floats(n // 3 + 1), BLOCK=1024)
    bins = torch.randint(100, (n,), generator=torch.Generator().manual_seed(0))
    histogram[(n // 256,)](bins.int().cuda(), floats(100), BLOCK=256)
    accumulate[(n // 1024,)](floats(n), floats(1024), BLOCK=1024)
