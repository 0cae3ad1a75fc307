"""A call into a wrapper, or a launch of a kernel, as plain data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Union

import numpy as np

from maskwright.model.layout import Layout, contiguous_strides

VARIADIC = "*"  # the name under which a call keeps its extra positional arguments

# The element types whose contents may be kept: they can hold indices, and weights never do.
INDEX_TYPES = frozenset({"bool", "uint8", "int8", "int16", "int32", "int64"})


@dataclass(frozen=True)
class Tensor(Layout):
    """A view of a storage. Sizes, strides and offsets count elements."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    storage: int | None = None  # equal for tensors that alias; None for one that stands alone
    storage_size: int = 0  # at least `offset + span` is allocated whatever this says
    on_gpu: bool = True
    requires_grad: bool = False
    # The `span` elements from `offset` on, little-endian, or one element that they all equal.
    # Without it floats are random and integers are unknown.
    data: bytes | None = field(default=None, repr=False)

    @classmethod
    def dense(cls, dtype: str, shape: tuple[int, ...], fill: int | None = None) -> Tensor:
        data = None if fill is None else np.array(fill).astype(dtype).tobytes()
        return cls(dtype, shape, contiguous_strides(shape), data=data)

    @property
    def holds_indices(self) -> bool:
        return self.dtype in INDEX_TYPES

    def by_columns(self) -> Tensor:
        """The same shape, with the last two axes swapped in memory."""
        strides = contiguous_strides((*self.shape[:-2], *self.shape[:-3:-1]))
        return replace(self, strides=(*strides[:-2], *strides[:-3:-1]))

    def resized(self, shape: tuple[int, ...]) -> Tensor:
        """A tensor of its own, without gaps. Kept contents are cut short or repeated."""
        data = self.data or None
        if data and len(data) > np.dtype(self.dtype).itemsize:
            data = np.resize(np.frombuffer(data, self.dtype), math.prod(shape)).tobytes()
        fresh = Tensor.dense(self.dtype, shape)
        if len(shape) > 1 and not self.is_contiguous and self.strides == self.by_columns().strides:
            fresh = fresh.by_columns()
        return replace(fresh, on_gpu=self.on_gpu, requires_grad=self.requires_grad, data=data)


@dataclass(frozen=True)
class Named:
    """A value that a name gives, such as `torch.float16`."""

    kind: Literal["torch.dtype", "torch.device", "triton.dtype"]
    name: str


@dataclass(frozen=True)
class Descriptor:
    """A tensor descriptor made on the host."""

    base: Tensor
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    block_shape: tuple[int, ...]


Value = Union[  # noqa: UP007 (`|` cannot join the quoted names)
    None,
    bool,
    int,
    float,
    str,
    Tensor,
    Named,
    Descriptor,
    tuple["Value", ...],
    list["Value"],
    dict[str, "Value"],
]


@dataclass(frozen=True)
class Call:
    path: str  # the file that defines the function
    function: str  # its dotted name there; "Name.apply" for an autograd function
    arguments: Mapping[str, Value]  # by parameter, in order, without those left at their default
    # None where no backward pass follows. An output takes the layout of a gradient of its
    # shape from here, and otherwise a contiguous one.
    gradients: tuple[Tensor, ...] | None = None
    grid: tuple[int, ...] | None = None  # set where `function` is a kernel

    def tensors(self) -> list[Tensor]:
        return [tensor for value in self.arguments.values() for tensor in tensors_in(value)]

    def with_tensors(self, change: Callable[[Tensor], Tensor]) -> Call:
        arguments = {name: _mapped(value, change) for name, value in self.arguments.items()}
        return replace(self, arguments=arguments)

    def with_arguments(self, /, **changes: Value) -> Call:
        return replace(self, arguments={**self.arguments, **changes})


def tensors_in(value: Value) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Descriptor):
        yield value.base
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def _mapped(value: Value, change: Callable[[Tensor], Tensor]) -> Value:
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, Descriptor):
        return replace(value, base=change(value.base))
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(_mapped(item, change) for item in value)
    return value
