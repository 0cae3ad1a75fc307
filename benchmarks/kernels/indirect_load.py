"""A gather through an index tensor."""

import torch
import triton
import triton.language as tl


@triton.jit
def pick(source, index, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    wanted = tl.load(index + at, mask=at < count, other=0)
    tl.store(out + at, tl.load(source + wanted, mask=at < count), mask=at < count)


source, out = torch.randn(4096, device="cuda"), torch.empty(1000, device="cuda")
index = torch.arange(1000, device="cuda") * 37 % 4096
for BLOCK in (64, 128, 256):
    pick[(triton.cdiv(1000, BLOCK),)](source, index, out, 1000, BLOCK)
