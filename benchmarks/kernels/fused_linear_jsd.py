"""A linear layer and a divergence in chunks of rows, then a rescaling of the gradient."""

import torch
import triton
import triton.language as tl


@triton.jit
def divergence(student, teacher, labels, loss, width, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    counted = tl.load(labels + row) >= 0
    total = 0.0
    for left in range(0, width, BLOCK):
        at = row * width + left + tl.arange(0, BLOCK)
        inside = left + tl.arange(0, BLOCK) < width
        q = tl.exp(tl.load(student + at, mask=inside & counted, other=0.0))
        p = tl.exp(tl.load(teacher + at, mask=inside & counted, other=0.0))
        own = q * tl.log(2 * q / (p + q))
        total += tl.sum(own + p * tl.log(2 * p / (p + q))) / 2
        tl.store(student + at, own / 2, mask=inside)
    tl.store(loss + row, total)


@triton.jit
def rescale(grad, factor, width, BLOCK: tl.constexpr):
    grad += tl.program_id(0).to(tl.int64) * width
    for left in range(0, width, BLOCK):
        at = left + tl.arange(0, BLOCK)
        tl.store(grad + at, tl.load(grad + at, mask=at < width) * tl.load(factor), mask=at < width)


hidden, loss = torch.randn(32, 64, device="cuda"), torch.empty(32, device="cuda")
weights = [torch.randn(64, 1000, device="cuda") for _ in range(2)]
labels = torch.arange(32, device="cuda") - 2
for BLOCK in (256, 512, 1024):
    for top in range(0, 32, 8):
        student, teacher = ((hidden[top : top + 8] @ each).log_softmax(1) for each in weights)
        divergence[(8,)](student, teacher, labels[top : top + 8], loss[top : top + 8], 1000, BLOCK)
    rescale[(32,)](hidden, torch.ones(1, device="cuda"), 64, BLOCK)
