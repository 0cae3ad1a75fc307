"""SwiGLU, forward and backward."""

import torch
import triton
import triton.language as tl


@triton.jit
def forward(gate, up, out, width, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0).to(tl.int64) * width + lanes, lanes < width
    g = tl.load(gate + at, mask=inside, other=0.0)
    tl.store(out + at, g * tl.sigmoid(g) * tl.load(up + at, mask=inside, other=0.0), mask=inside)


@triton.jit
def backward(gate, up, grad, width, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0).to(tl.int64) * width + lanes, lanes < width
    g = tl.load(gate + at, mask=inside, other=0.0)
    u = tl.load(up + at, mask=inside, other=0.0)
    pull = tl.load(grad + at, mask=inside, other=0.0)
    opened = tl.sigmoid(g)
    tl.store(gate + at, pull * u * opened * (1 + g * (1 - opened)), mask=inside)
    tl.store(up + at, pull * g * opened, mask=inside)


for width in (100, 500, 1000):
    gate, up, out = (torch.randn(32, width, device="cuda") for _ in range(3))
    forward[(32,)](gate, up, out, width, triton.next_power_of_2(width))
    backward[(32,)](gate, up, out, width, triton.next_power_of_2(width))
