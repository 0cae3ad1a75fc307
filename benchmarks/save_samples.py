"""The files that `saves.py` edits. The first two each have an overrun to report."""

_IMPORTS = """\
import torch
import triton
import triton.language as tl
"""

SMALL = f"""{_IMPORTS}

@triton.jit
def scale_kernel(x_ptr, y_ptr, n, factor, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    x = tl.load(x_ptr + offsets)
    tl.store(y_ptr + offsets, x * factor, mask=inside)


def scale(x, factor):
    y = torch.empty_like(x)
    scale_kernel[(triton.cdiv(x.numel(), 128),)](x, y, x.numel(), factor, BLOCK=128)
    return y


if __name__ == "__main__":
    scale(torch.randn(1000, device="cuda"), 2.0)
"""

# Sixteen configs, large random inputs, a torch reference, a comparison and a benchmark sweep.
TUTORIAL = f"""{_IMPORTS}
CONFIGS = [
    triton.Config({{"BM": bm, "BN": bn, "BK": bk}}, num_warps=warps)
    for bm in (64, 128)
    for bn in (64, 256)
    for bk in (32, 64)
    for warps in (4, 8)
]


@triton.autotune(configs=CONFIGS, key=["M", "N", "K"])
@triton.jit
def product_kernel(
    a, b, c, M, N, K, a_row, b_row, c_row, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    tiles_across = tl.cdiv(N, BN)
    rows = tl.program_id(0) // tiles_across * BM + tl.arange(0, BM)
    columns = tl.program_id(0) % tiles_across * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    a_tile = a + (rows % M)[:, None] * a_row + depth[None, :]
    b_tile = b + depth[:, None] * b_row + (columns % N)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for done in range(0, K, BK):
        left = tl.load(a_tile, mask=depth[None, :] < K - done, other=0.0)
        right = tl.load(b_tile, mask=depth[:, None] < K - done, other=0.0)
        total = tl.dot(left, right, total)
        a_tile += BK
        b_tile += BK * b_row
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c + (rows[:, None] + 1) * c_row + columns[None, :], total.to(tl.float16), mask=inside)


def product(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = torch.empty((M, N), device=a.device, dtype=torch.float16)
    grid = lambda meta: (triton.cdiv(M, meta["BM"]) * triton.cdiv(N, meta["BN"]),)
    product_kernel[grid](a, b, c, M, N, K, a.stride(0), b.stride(0), c.stride(0))
    return c


def square(size):
    return torch.randn((size, size), device="cuda", dtype=torch.float16)


a, b = square(4096), square(4096)
torch.testing.assert_close(product(a, b), torch.matmul(a, b), atol=1e-2, rtol=1e-2)


@triton.testing.perf_report(
    triton.testing.Benchmark(
        x_names=["size"],
        x_vals=[128 * step for step in range(2, 33)],
        line_arg="provider",
        line_vals=["torch", "triton"],
        line_names=["torch", "Triton"],
        plot_name="product",
        args={{}},
    )
)
def benchmark(size, provider):
    a, b = square(size), square(size)
    multiply = torch.matmul if provider == "torch" else product
    return 2 * size**3 * 1e-9 / triton.testing.do_bench(lambda: multiply(a, b))


benchmark.run(print_data=True)
"""


def twenty_kernels() -> str:
    helper = "\n\n@triton.jit\ndef shifted(v):\n    return v + 1.0\n"
    kernels = [
        f"""

@triton.jit
def kernel_{number}(x_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x_ptr + offsets, mask=offsets < n)
    tl.store(x_ptr + offsets, {"shifted" if number < 3 else ""}(v * {number}.0), mask=offsets < n)
"""
        for number in range(20)
    ]
    launches = [f"kernel_{number}[(8,)](x, 1000, BLOCK=128)\n" for number in range(20)]
    return "".join(
        [_IMPORTS, helper, *kernels, '\n\nx = torch.ones(1000, device="cuda")\n', *launches]
    )
