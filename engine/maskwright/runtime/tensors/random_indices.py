"""Makes a draw of random indices hold both ends of its range, as some draw will."""

from typing import Any

import torch

from maskwright.runtime.patches import Patches
from maskwright.runtime.tensors.storage import Tensor


def install(patches: Patches) -> None:
    patches.wrap(torch, "randint", _with_both_ends)


def _with_both_ends(original: Any, *args: Any, **kwargs: Any) -> Tensor:
    drawn = original(*args, **kwargs)
    given = [*args[: len(args) - ("size" not in kwargs)], *filter(None, [kwargs.get("high")])]
    low, high = kwargs.get("low", given[0] if len(given) > 1 else 0), given[-1]
    if drawn.dtype in (torch.int32, torch.int64) and drawn.numel() and drawn.is_contiguous():
        drawn.view(-1)[:1].fill_(low)
        drawn.view(-1)[-1:].fill_(high - 1)
    return drawn
