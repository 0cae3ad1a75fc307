"""Layer normalisation, forward and backward."""

import torch
import triton
import triton.language as tl


@triton.jit
def forward(x, gain, bias, y, means, scales, width, BLOCK: tl.constexpr):
    row, at = tl.program_id(0), tl.arange(0, BLOCK)
    inside = at < width
    values = tl.load(x + row * width + at, mask=inside, other=0.0)
    mean = tl.sum(values) / width
    centred = tl.where(inside, values - mean, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred) / width + 1e-5)
    tl.store(means + row, mean)
    tl.store(scales + row, scale)
    result = centred * scale * tl.load(gain + at, mask=inside) + tl.load(bias + at, mask=inside)
    tl.store(y + row * width + at, result, mask=inside)


@triton.jit
def backward(x, gain, means, scales, dy, dx, width, BLOCK: tl.constexpr):
    row, at = tl.program_id(0), tl.arange(0, BLOCK)
    inside = at < width
    scale = tl.load(scales + row)
    unit = (tl.load(x + row * width + at, mask=inside, other=0.0) - tl.load(means + row)) * scale
    pull = tl.load(dy + row * width + at, mask=inside, other=0.0)
    pull *= tl.load(gain + at, mask=inside, other=0.0)
    drift = (unit * tl.sum(unit * pull) + tl.sum(pull)) / width
    tl.store(dx + row * width + at, (pull - drift) * scale, mask=inside)


for width in (100, 500, 1000):
    x, y, dx = (torch.randn(32, width, device="cuda") for _ in range(3))
    gain, bias, means, scales = (torch.randn(n, device="cuda") for n in (width, width, 32, 32))
    BLOCK = triton.next_power_of_2(width)
    forward[(32,)](x, gain, bias, y, means, scales, width, BLOCK)
    backward[(32,)](x, gain, means, scales, y, dx, width, BLOCK)
