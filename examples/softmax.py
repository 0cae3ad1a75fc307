"""A row-wise softmax whose load has lost its mask. Try `maskwright check --diff` on it."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, y_ptr, row_stride, n_cols, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * row_stride
    cols = tl.arange(0, BLOCK)
    in_row = cols < n_cols
    x = tl.load(x_ptr + start + cols)
    weights = tl.exp(x - tl.max(x, 0))
    tl.store(y_ptr + start + cols, weights / tl.sum(weights, 0), mask=in_row)


def softmax(x: torch.Tensor) -> torch.Tensor:
    x = x.contiguous()
    rows, cols = x.shape
    y = torch.empty_like(x)
    softmax_kernel[(rows,)](x, y, x.stride(0), cols, BLOCK=triton.next_power_of_2(cols))
    return y


if __name__ == "__main__":
    x = torch.randn(4096, 1000, device="cuda")
    torch.testing.assert_close(softmax(x), torch.softmax(x, 1))
