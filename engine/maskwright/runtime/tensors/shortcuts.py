"""Keeps work that cannot change a value away from the tracker, which costs tens of microseconds."""

from typing import Any

import torch

from maskwright.runtime.patches import Patches
from maskwright.runtime.tensors.operators import names
from maskwright.runtime.tensors.storage import Tensor, TorchLayout

_VIEWS = names(
    "alias as_strided diagonal expand permute select.int slice.Tensor split.Tensor "
    "split_with_sizes squeeze squeeze.dim squeeze.dims t transpose.int unbind.int unsqueeze view "
    "_unsafe_view _reshape_alias"
)


def install(patches: Patches) -> None:
    library = torch.library.Library("aten", "IMPL")
    for name in _VIEWS:
        library.impl(name, torch.library.fallthrough_kernel, "Python")
    patches.callback(library._destroy)

    def make_wrapper(cls: type, *args: Any, **kwargs: Any) -> Tensor:
        library._destroy()  # a tensor that wraps others must see its views
        return torch._C.TensorBase._make_wrapper_subclass(cls, *args, **kwargs)

    patches.set(torch.Tensor, "_make_wrapper_subclass", staticmethod(make_wrapper))
    patches.set(torch.Tensor, "__setitem__", _assign)


def _assign(tensor: Tensor, index: Any, value: Any) -> None:
    if not _writes_back(tensor, index, value):
        torch._C.TensorBase.__setitem__(tensor, index, value)


def _writes_back(tensor: Tensor, index: Any, value: Any) -> bool:
    """Whether this is the copy onto itself with which `x[i] += y` ends."""
    if type(value) is not torch.Tensor or value._base is None or value.requires_grad:
        return False
    if value.untyped_storage() is not tensor.untyped_storage():
        return False
    view = tensor[index]
    return view.untyped_storage() is value.untyped_storage() and TorchLayout.of(
        view
    ) == TorchLayout.of(value)
