"""Row sums through a block pointer that advances in a loop."""

import torch
import triton
import triton.language as tl


@triton.jit
def row_sums(x, out, rows, columns, BR: tl.constexpr, BC: tl.constexpr):
    top = tl.program_id(0) * BR
    window = tl.make_block_ptr(x, (rows, columns), (columns, 1), (top, 0), (BR, BC), (1, 0))
    total = tl.zeros((BR,), tl.float32)
    for _ in range(0, columns, BC):
        total += tl.sum(tl.load(window, boundary_check=(0, 1), padding_option="zero"), 1)
        window = tl.advance(window, (0, BC))
    at = top + tl.arange(0, BR)
    tl.store(out + at, total, mask=at < rows)


x, out = torch.randn(100, 200, device="cuda"), torch.empty(100, device="cuda")
for BR, BC in ((16, 16), (16, 64), (32, 32)):
    row_sums[(triton.cdiv(100, BR),)](x, out, 100, 200, BR, BC)
