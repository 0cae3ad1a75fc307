"""A tiled matrix product whose loads run past the end of K."""

import torch
import triton
import triton.language as tl


@triton.jit
def gemm(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(a + m * K + k[None, :], mask=m < M, other=0.0)
        right = tl.load(b + k[:, None] * N + n, mask=n < N, other=0.0)
        total += tl.dot(left, right)
    tl.store(c + m * N + n, total, mask=(m < M) & (n < N))


M, N, K = 128, 96, 72
a, b, c = (torch.randn(shape, device="cuda") for shape in ((M, K), (K, N), (M, N)))
for BM, BN, BK in ((16, 16, 16), (32, 32, 16), (64, 32, 32)):
    gemm[(triton.cdiv(M, BM), triton.cdiv(N, BN))](a, b, c, M, N, K, BM, BN, BK)
