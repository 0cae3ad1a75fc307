"""The names that an example comment may use besides those of its file."""

from typing import Any

import torch
import triton
import triton.language as tl

from maskwright.adapter import launch_spy
from maskwright.recording.spelling import SHORT_NAMES


class _TensorMaker:
    """`f32[4, 8]` is random, `i64[4]` is zeros, and `i64([0, 3, 9])` has those values."""

    def __init__(self, dtype: Any) -> None:
        self._dtype = dtype

    def __getitem__(self, shape: int | tuple[int, ...]) -> Any:
        sizes = shape if isinstance(shape, tuple) else (shape,)
        random = self._dtype.is_floating_point and self._dtype.itemsize > 1
        return (torch.randn if random else torch.zeros)(sizes, dtype=self._dtype, device="cuda")

    def __call__(self, values: Any) -> Any:
        return torch.tensor(values, dtype=self._dtype, device="cuda")


def _grad(tensor: Any) -> Any:
    return tensor.detach().requires_grad_()


def example_scope(namespace: dict[str, Any]) -> dict[str, Any]:
    """The short forms hide the file's names, which hide the usual imports."""
    usual = {"torch": torch, "triton": triton, "tl": tl}
    usual["TensorDescriptor"] = launch_spy.descriptor_class()
    makers = {short: _TensorMaker(getattr(torch, name)) for name, short in SHORT_NAMES.items()}
    return {**usual, **namespace, **makers, "grad": _grad}
