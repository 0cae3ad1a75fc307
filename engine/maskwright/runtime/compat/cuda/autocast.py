"""CUDA's autocast policy, put in the place of the CPU's, which is the one that takes effect."""

from functools import cache, partial
from typing import Any

import torch

from maskwright.runtime.compat.cuda.tensors import on_gpu
from maskwright.runtime.patches import Patches
from maskwright.runtime.tensors.operators import mapped, names, tensors_in
from maskwright.runtime.tensors.storage import Tensor

# torch itself lists the operators that have a policy. Those not named here run in float32.
_TO_LOWER = names(
    "_convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d "
    "convolution cudnn_convolution cudnn_convolution_transpose prelu addmm addmv addr matmul "
    "einsum mm mv linalg_vecdot linear addbmm baddbmm bmm chain_matmul linalg_multi_dot lstm_cell "
    "_thnn_fused_lstm_cell _thnn_fused_gru_cell gru_cell rnn_tanh_cell rnn_relu_cell _cudnn_rnn "
    "_scaled_dot_product_flash_attention scaled_dot_product_attention"
)
_TO_WIDEST = names(
    "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"
)
_KEY = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)


def install(patches: Patches) -> None:
    register = cache(partial(_register, patches))

    def mirrored(setter: Any, *args: Any) -> None:
        setter(*args)
        if args[0] == "cuda":
            register()
            setter("cpu", *args[1:])

    patches.wrap(torch, "set_autocast_enabled", mirrored)
    patches.wrap(torch, "set_autocast_dtype", mirrored)


def _register(patches: Patches) -> None:
    listed = torch._C._dispatch_get_registrations_for_dispatch_key
    for_gpu, library = set(listed("AutocastCUDA")), torch.library.Library("aten", "IMPL")
    for full_name in for_gpu.union(listed("AutocastCPU")):
        namespace, _, name = full_name.partition("::")
        if namespace == "aten":
            kernel = partial(_cast, name) if full_name in for_gpu else None
            library.impl(name, kernel or torch.library.fallthrough_kernel, "AutocastCPU")
    patches.callback(library._destroy)


def _cast(full_name: str, /, *args: Any, **kwargs: Any) -> Any:
    name, _, overload = full_name.partition(".")
    given = {each.dtype for each in tensors_in([*args, *kwargs.values()]) if _is_eligible(each)}
    lower = name in _TO_LOWER or (name in _TO_WIDEST and torch.float32 not in given)
    dtype = torch.get_autocast_dtype("cuda") if lower else torch.float32
    with torch._C._ExcludeDispatchKeyGuard(_KEY):
        if not any(isinstance(each, torch.dtype) for each in (*args, *kwargs.values())):
            args, kwargs = mapped((args, kwargs), torch.Tensor, partial(_converted, dtype))
        return getattr(getattr(torch.ops.aten, name), overload or "default")(*args, **kwargs)


def _converted(dtype: Any, tensor: Tensor) -> Tensor:
    return tensor.to(dtype) if _is_eligible(tensor) else tensor


def _is_eligible(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() and tensor.dtype != torch.float64 and on_gpu(tensor))
