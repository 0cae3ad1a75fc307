"""Where CUDA's results have other types or strides than torch's shape rules give."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from maskwright.runtime.tensors.operators import names
from maskwright.runtime.tensors.storage import Tensor

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def _is_channels_last(tensor: Tensor) -> bool:
    wanted = _CHANNELS_LAST.get(tensor.dim())
    return bool(
        wanted and tensor.is_contiguous(memory_format=wanted) and not tensor.is_contiguous()
    )


def _convolution(args: Sequence[Any], result: Tensor) -> Tensor:
    if result.dim() == 3:  # run as an image of one row, whose input is made contiguous first
        return _convolution([args[1].unsqueeze(2)], result.unsqueeze(2)).squeeze(2)
    keeps = any(map(_is_channels_last, args[:2])) and result.dtype != torch.float64
    chosen = _CHANNELS_LAST[result.dim()] if keeps else torch.contiguous_format
    return result.contiguous(memory_format=chosen)


def _statistics(args: Sequence[Any], results: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """A norm's mean and deviation are kept in float32 at least."""
    output, *rest = results
    return output, *(each.to(torch.promote_types(each.dtype, torch.float32)) for each in rest)


CORRECTIONS: dict[str, Callable[[Sequence[Any], Any], Any]] = {
    "convolution": _convolution,
    "native_layer_norm": _statistics,
    **dict.fromkeys(
        names(
            "reflection_pad2d reflection_pad3d replication_pad2d replication_pad3d "
            "channel_shuffle pixel_shuffle max_unpool2d max_unpool3d"
        ),
        lambda args, result: result.contiguous(),
    ),
}
