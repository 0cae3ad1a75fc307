"""A small script that takes the common paths once, so that forks find them warm."""

import torch
import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def _rehearsed(source, target, index, size, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = (at < size) & (at % 2 == 0)
    total = tl.zeros((BLOCK, BLOCK), dtype=tl.float32)
    for step in range(0, tl.cdiv(size, BLOCK)):
        picked = tl.load(index + at, mask=inside, other=0)
        tile = tl.load(source + picked[:, None] + at[None, :] // 2, mask=inside[:, None])
        if step > min(size, 1):
            total += tl.dot(tile, tl.trans(tile))
    row = tl.where(inside, tl.exp(tl.max(total, 1)), -float("inf")) / tl.sum(total, 0)
    tl.store(target + at, tl.maximum(tl.sigmoid(row), 0.0).to(target.dtype.element_ty), inside)
    tl.atomic_add(target + at, tl.cumsum(row, 0), mask=inside)


def rehearse() -> None:
    source = torch.randn(512, 512, device="cuda", requires_grad=True)
    index = torch.randint(0, 8, (32,)).cuda() + torch.arange(32, device="cuda")
    target = torch.empty_like(source)
    tuned = triton.autotune([triton.Config({"BLOCK": 16})], key=[])(_rehearsed)
    tuned[lambda meta: (2,)](source, target, index, 32)
    reference = torch.softmax(source @ source + torch.zeros(1, device="cuda"), 1)
    reference.sum().backward()
    torch.testing.assert_close(target, reference)
    assert (target - reference.half()).abs().max().item() < index.sum().item()
