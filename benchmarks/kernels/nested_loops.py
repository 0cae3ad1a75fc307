"""Sums each matrix of a batch in three nested loops."""

import torch
import triton
import triton.language as tl


@triton.jit
def totals(x, out, depth, rows, columns, BLOCK: tl.constexpr):
    batch = tl.program_id(0)
    total = tl.zeros((BLOCK,), tl.float32)
    for layer in range(depth):
        for row in range(rows):
            for left in range(0, columns, BLOCK):
                at = left + tl.arange(0, BLOCK)
                start = ((batch * depth + layer) * rows + row) * columns
                total += tl.load(x + start + at, mask=at < columns, other=0.0)
    tl.store(out + batch, tl.sum(total))


x, out = torch.randn(4, 3, 8, 100, device="cuda"), torch.empty(4, device="cuda")
for BLOCK in (16, 32, 64):
    totals[(4,)](x, out, 3, 8, 100, BLOCK)
