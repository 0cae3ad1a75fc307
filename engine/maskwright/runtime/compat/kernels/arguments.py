"""Turns a kernel's Python arguments into those of its IR."""

import copy
import math
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import FrameType
from typing import Any

import torch
import triton.language as tl

from maskwright.model.launch import Argument, Buffer, Descriptor, Scalar, View
from maskwright.runtime.compat.kernels.lowering import Binding
from maskwright.runtime.errors import UnknownValue
from maskwright.runtime.tensors.allocation import allocation_of, current_version
from maskwright.runtime.tensors.history import Version
from maskwright.runtime.tensors.storage import Storage, Tensor, TorchLayout
from maskwright.runtime.tensors.tracing.numbers import plain
from maskwright.runtime.tensors.uncomputed import Uncomputed

Constant = int | float | bool | str | None


class Exposures:
    """The tensors whose address host code has taken, for as long as their memory lives."""

    def __init__(self) -> None:
        self._taken: dict[tuple[int, TorchLayout], tuple[str, weakref.ref[Storage]]] = {}

    def add(self, tensor: Tensor, asker: FrameType) -> None:
        storage = tensor.untyped_storage()
        names = (name for name, value in asker.f_locals.items() if value is tensor)
        name = f"{next(names, 'tensor')} (line {asker.f_lineno})"
        self._taken[storage.data_ptr(), TorchLayout.of(tensor)] = name, weakref.ref(storage)

    def live(self) -> list[tuple[str, Storage, TorchLayout]]:
        found = []
        for key, (name, reference) in list(self._taken.items()):
            if (storage := reference()) is None:
                del self._taken[key]
            else:
                found.append((name, storage, key[1]))
        return found


class Arguments:
    """The arguments of one launch, with each tensor's contents as they are just before it."""

    def __init__(self, binding: Binding, bound: dict[str, Any], budget_s: float) -> None:
        self.constants: dict[str, Constant] = {}
        self.versions: dict[Buffer, Version] = {}
        self.has_floats = False  # among its tensors
        self.has_addresses = False  # passed in place of tensors
        self.budget_s = budget_s
        self._buffers: dict[int, Buffer] = {}
        self._storages: dict[Buffer, weakref.ref[Storage]] = {}
        parts = list(leaves(bound, [kind for kind, _ in binding.specialization]))
        self.constants |= {name: _constant(v) for name, v, kind in parts if kind == "constexpr"}
        self.has_addresses |= any(k.startswith("*") and _underlying(v) is None for _, v, k in parts)
        self.passed = tuple(each for part in parts for each in in_ir(*part, self._view))
        self.exposed: tuple[View, ...] = ()

    def expose(self, tensors: list[tuple[str, Storage, TorchLayout]]) -> None:
        self.exposed = tuple(self._view(*each) for each in tensors)

    def storage(self, buffer: Buffer) -> Storage | None:
        return self._storages[buffer]()

    def has(self, storage: Storage) -> bool:
        return id(storage) in self._buffers

    def buffer_in(self, storage: Storage) -> Buffer:
        return self._buffers[id(storage)]

    def version_in(self, storage: Storage) -> Version:
        return self.versions[self.buffer_in(storage)]

    def renewed(self) -> tuple[tuple[Argument, ...], tuple[View, ...], dict[Buffer, Buffer]]:
        """The passed and exposed arguments over new buffers, and the new buffer for each old one.

        Those that a listener was given are its own to freeze.
        """
        buffers = {
            old: replace(old, fetch=partial(version.contents, self.budget_s), fetched=None)
            for old, version in self.versions.items()
        }

        def renew(argument: Any) -> Any:
            if isinstance(argument, Descriptor):
                return replace(argument, base=renew(argument.base))
            if isinstance(argument, View):
                return replace(argument, buffer=buffers[argument.buffer])
            return argument

        return tuple(map(renew, self.passed)), tuple(map(renew, self.exposed)), buffers

    def _view(self, name: str, storage: Storage, layout: TorchLayout) -> View:
        buffer = self._buffers.get(id(storage))
        if buffer is None:
            version = current_version(storage)
            fetch = partial(version.contents, self.budget_s)
            buffer = self._buffers[id(storage)] = Buffer(
                storage.data_ptr(), storage.nbytes(), fetch
            )
            allocation = allocation_of(storage)
            buffer.serial, buffer.on_host = (
                allocation.serial,
                allocation.on_host and not allocation.pinned,
            )
            self.versions[buffer], self._storages[buffer] = version, weakref.ref(storage)
        self.has_floats |= layout.dtype.is_floating_point
        return view_over(name, buffer, layout)


def leaves(values: Mapping[str, Any], kinds: Sequence[Any]) -> Iterator[tuple[str, Any, str]]:
    """The name, value and kind of each argument, with tuples taken apart."""
    for (name, value), kind in zip(values.items(), kinds, strict=True):
        if isinstance(kind, tuple):
            fields = getattr(value, "_fields", None)
            names = (
                f"{name}.{fields[at]}" if fields else f"{name}[{at}]" for at in range(len(kind))
            )
            yield from leaves(dict(zip(names, value, strict=True)), kind)
        else:
            yield name, value, kind


def in_ir(
    name: str, value: Any, kind: str, view_of: Callable[[str, Storage, TorchLayout], View]
) -> Iterator[Argument]:
    """The arguments of the IR's entry function that stand for one of `leaves`."""
    if kind == "constexpr":
        return
    is_descriptor = kind.startswith("tensordesc")
    tensor = _underlying(value.base if is_descriptor else value)
    if tensor is None:
        yield Scalar(name, value.data_ptr() if hasattr(value, "data_ptr") else value)
        return
    view = view_of(name, tensor.untyped_storage(), TorchLayout.of(tensor))
    if is_descriptor:
        shape, strides = tuple(map(int, value.shape)), tuple(map(int, value.strides))
        yield Descriptor(view, shape, strides)
        yield from (Scalar(f"{name}.shape[{at}]", n) for at, n in enumerate(shape))
        yield from (Scalar(f"{name}.strides[{at}]", n) for at, n in enumerate(strides))
    else:
        yield view


def view_over(name: str, buffer: Buffer, layout: TorchLayout) -> View:
    dtype, size = str(layout.dtype).removeprefix("torch."), layout.dtype.itemsize
    shape, strides = tuple(layout.shape), tuple(layout.strides)
    return View(name, dtype, size, shape, strides, layout.offset * size, buffer)


def _underlying(value: Any) -> Tensor:
    """The tensor itself, or the one inside a wrapper such as `triton.reinterpret` makes."""
    inner = value
    while inner is not None and not isinstance(inner, torch.Tensor):
        inner = getattr(inner, "base", None)
    if inner is None or inner is value or not hasattr(value, "data_ptr"):
        return inner
    # A wrapper that moves the pointer is known only by its address.
    return inner if value.data_ptr() == torch._C.TensorBase.data_ptr(inner) else None


def _constant(value: Any) -> Constant:
    if isinstance(value, tl.constexpr):
        return _constant(value.value)
    if value is None or isinstance(value, int | float | str):
        return value
    return str(getattr(value, "__name__", value))


def with_numbers(value: Any) -> Any:
    """An argument with ordinary numbers, or NaN for a float that can't be computed."""
    if isinstance(value, Uncomputed):
        try:
            return value.compute()
        except UnknownValue:
            if value.integral:
                raise
            return math.nan
    if isinstance(value, tl.constexpr):
        return value if plain(value.value) is value.value else tl.constexpr(plain(value.value))
    if hasattr(value, "block_shape"):
        value = copy.copy(value)
        vars(value).update(plain(vars(value)))
    return _rebuilt(value, with_numbers) if isinstance(value, tuple) else plain(value)


@dataclass(frozen=True)
class _Pointer:
    """All that specialization asks of a tensor."""

    dtype: Any
    address: int
    nbytes: int

    def data_ptr(self) -> int:
        return self.address

    def ptr_range(self) -> int:
        return self.nbytes


def without_tensors(value: Any) -> Any:
    """An argument that specialises the same, but keeps no memory alive."""
    if isinstance(value, tuple):
        return _rebuilt(value, without_tensors)
    if isinstance(value, int | float) or (tensor := _underlying(value)) is None:
        return value
    if hasattr(value, "block_shape"):
        descriptor = copy.copy(value)
        descriptor.base = without_tensors(value.base)
        descriptor.block_shape = list(value.block_shape)
        return descriptor
    address = torch._C.TensorBase.data_ptr(tensor)
    return _Pointer(value.dtype, address, tensor.untyped_storage().nbytes())


def _rebuilt(items: Any, change: Any) -> Any:
    changed = [change(item) for item in items]
    if all(new is old for new, old in zip(changed, items, strict=True)):
        return items
    return type(items)(*changed) if hasattr(items, "_fields") else tuple(changed)
