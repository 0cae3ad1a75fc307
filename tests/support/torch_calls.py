"""Calls of torch functions as plain data, for comparing the stand-in GPU with a real one."""

import contextlib
import functools

import torch

_NAMED = (torch.dtype, torch.memory_format, torch.layout)


def describe(value):
    """Raises TypeError for what plain data cannot stand for."""
    if isinstance(value, torch.Tensor):
        if value.layout is not torch.strided or value.is_complex() or value.numel() > 4096:
            raise TypeError
        kept = None if value.is_floating_point() else value.flatten().tolist()
        if kept and len(kept) > 64:
            raise TypeError
        return {"tensor": [*layout_of(value), value.is_cuda, kept]}
    if isinstance(value, _NAMED):
        return {"name": str(value).removeprefix("torch.")}
    if isinstance(value, torch.device):
        return str(value)
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise TypeError


def layout_of(tensor):
    return [str(tensor.dtype).removeprefix("torch."), [*tensor.shape], [*tensor.stride()]]


def build(value, made, prepare):
    """The live value. Its tensors are added to `made`, with `prepare` applied to their storage."""
    if isinstance(value, list):
        return tuple(build(item, made, prepare) for item in value)
    if not isinstance(value, dict):
        return value
    if "name" in value:
        return getattr(torch, value["name"])
    name, shape, strides, on_gpu, kept = value["tensor"]
    span = 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    storage = (torch.rand(max(span, 1)) * 0.8 + 0.1).to(getattr(torch, name))
    if kept:
        places = torch.arange(len(storage)).as_strided(shape, strides).flatten()
        storage[places] = torch.tensor(kept).to(storage.dtype)
    made.append((prepare(storage.cuda()) if on_gpu else storage).as_strided(shape, strides))
    return made[-1]


def outcome(call, prepare=lambda storage: storage):
    """For each tensor that a call returns: its layout, its device, and the input it aliases."""
    torch.manual_seed(0)
    made = []
    args = build(call["args"], made, prepare)
    kwargs = {name: build(value, made, prepare) for name, value in call["kwargs"].items()}
    function = functools.reduce(getattr, call["function"].split("."), torch)
    lower = call["autocast"] and getattr(torch, call["autocast"])
    with torch.autocast("cuda", lower) if lower else contextlib.nullcontext():
        result = function(*args, **kwargs)
    results = result if isinstance(result, list | tuple) else [result]
    return [_described(each, made) for each in results if isinstance(each, torch.Tensor)]


def _described(tensor, inputs):
    name, shape, strides = layout_of(tensor)
    # The stride of an axis with one element, or of an empty tensor, reaches no memory.
    steps = [s if n > 1 and tensor.numel() else None for n, s in zip(shape, strides, strict=True)]
    aliases = (at for at, t in enumerate(inputs) if t.untyped_storage() is tensor.untyped_storage())
    return [name, shape, steps, tensor.is_cuda, next(aliases, None)]
