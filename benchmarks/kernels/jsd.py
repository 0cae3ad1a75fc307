"""The Jensen-Shannon divergence of rows of log-probabilities, with its gradient."""

import torch
import triton
import triton.language as tl


@triton.jit
def divergence(student, teacher, loss, grad, width, BETA: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * width
    for left in range(0, width, BLOCK):
        at = left + tl.arange(0, BLOCK)
        inside = at < width
        log_q = tl.load(student + row + at, mask=inside, other=float("-inf"))
        log_p = tl.load(teacher + row + at, mask=inside, other=float("-inf"))
        p, q = tl.exp(log_p), tl.exp(log_q)
        log_mix = tl.log(BETA * p + (1 - BETA) * q)
        own = (1 - BETA) * q * (log_q - log_mix)
        tl.store(loss + row + at, BETA * p * (log_p - log_mix) + own, mask=inside)
        tl.store(grad + row + at, own, mask=inside)


student, teacher, loss, grad = (torch.randn(16, 1000, device="cuda") for _ in range(4))
for BETA, BLOCK in ((0.5, 256), (0.1, 512), (0.9, 1024)):
    divergence[(16,)](student, teacher, loss, grad, 1000, BETA, BLOCK)
