"""A call into a wrapper, or a launch of a kernel, as plain data."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, Union

import numpy as np

from maskwright.model.cache import digest
from maskwright.model.layout import Layout, contiguous_strides

VARIADIC = "*"  # the name under which a call keeps its extra positional arguments

GRID = "<grid>"  # the name of a launch's grid among its leaves
# The element types whose contents may be kept: they can hold indices, and weights never do.
INDEX_TYPES = frozenset({"bool", "uint8", "int8", "int16", "int32", "int64"})
_MOST_REPEATED = 1 << 16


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

    @classmethod
    def made_up(cls, dtype: str, shape: tuple[int, ...]) -> Tensor:
        """Integers are zeros until they get a role, and two flags in three are set."""
        if dtype == "bool":
            return cls(dtype, (3,), (1,), data=b"\1\1\0").resized(shape)
        return cls.dense(dtype, shape, 0 if dtype in INDEX_TYPES else None)

    @property
    def holds_indices(self) -> bool:
        return self.dtype in INDEX_TYPES

    def by_columns(self) -> Tensor:
        """The same shape, with the last two axes swapped in memory."""
        strides = contiguous_strides((*self.shape[:-2], *self.shape[:-3:-1]))
        return replace(self, strides=(*strides[:-2], *strides[:-3:-1]))

    def sliced(self) -> Tensor:
        """The same shape, cut from a wider tensor whose strides are as divisible."""
        strides = contiguous_strides((*self.shape[:-1], self.shape[-1] + 16))
        return replace(self, strides=strides, offset=0, storage=None, storage_size=0)

    def resized(self, shape: tuple[int, ...]) -> Tensor:
        """A tensor of its own, without gaps. Kept contents are cut short or repeated.

        A large one is filled with the first element.
        """
        data = self.data or None
        if data and len(data) > np.dtype(self.dtype).itemsize:
            count = 1 if math.prod(shape) > _MOST_REPEATED else math.prod(shape)
            data = np.resize(np.frombuffer(data, self.dtype), count).tobytes()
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


@dataclass(frozen=True)
class Instance:
    """An object that a class of the project makes, or without `arguments` an enum's member."""

    module: str
    name: str  # dotted, in that module
    arguments: Mapping[str, Value] | None
    is_constructed: bool = True  # else the arguments are its attributes, and no constructor runs


Value = Union[  # noqa: UP007 (`|` cannot join the quoted names)
    None,
    bool,
    int,
    float,
    str,
    Tensor,
    Named,
    Descriptor,
    Instance,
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

    @cached_property
    def identity(self) -> str:
        """Equal for calls that differ only in the layouts of their incoming gradients."""
        plain = replace(self, gradients=self.gradients and ())
        return digest(plain, [each.data for each in self.tensors()])

    def leaves(self) -> list[tuple[str, Value]]:
        """The values inside the arguments, each with the Python expression for it."""
        found: list[tuple[str, Value]] = []
        self.with_leaves(lambda name, leaf: found.append((name, leaf)))
        return found

    def with_leaves(self, change: Callable[[str, Value], Any]) -> Call:
        arguments = {name: _mapped(name, value, change) for name, value in self.arguments.items()}
        return replace(
            self, arguments=arguments, grid=self.grid and _mapped(GRID, self.grid, change)
        )

    def tensors(self) -> list[Tensor]:
        leaves = (leaf.base if isinstance(leaf, Descriptor) else leaf for _, leaf in self.leaves())
        return [leaf for leaf in leaves if isinstance(leaf, Tensor)]

    def with_tensors(self, change: Callable[[Tensor], Tensor]) -> Call:
        def changed(name: str, leaf: Value) -> Value:
            if isinstance(leaf, Descriptor):
                return replace(leaf, base=change(leaf.base))
            return change(leaf) if isinstance(leaf, Tensor) else leaf

        return self.with_leaves(changed)

    def with_arguments(self, /, **changes: Value) -> Call:
        return replace(self, arguments={**self.arguments, **changes})

    def part(self, name: str, default: Any = None) -> Any:
        """An argument, or a value inside one, by the Python expression for it."""
        if name in self.arguments:
            return self.arguments[name]
        found: dict[str, Value] = {}
        for root, value in self.arguments.items():
            _mapped(root, value, found.setdefault, name)
        return found.get(name, default)

    def with_part(self, name: str, new: Value) -> Call:
        def change(at: str, part: Value) -> Value:
            return new if at == name else part

        given = self.arguments.items()
        return replace(self, arguments={n: _mapped(n, value, change, name) for n, value in given})

    def without_backward(self) -> Call:
        plain = self.with_tensors(lambda tensor: replace(tensor, requires_grad=False))
        return replace(plain, gradients=None)


def _mapped(name: str, value: Value, change: Callable[[str, Value], Any], whole: str = "") -> Any:
    """The part that is named `whole` counts as a leaf."""
    inner = partial(_mapped, change=change, whole=whole)
    if name == whole:
        return change(name, value)
    if isinstance(value, Instance) and value.arguments is not None:
        fields = {key: inner(f"{name}.{key}", item) for key, item in value.arguments.items()}
        return replace(value, arguments=fields)
    if isinstance(value, dict):
        return {key: inner(f"{name}[{key!r}]", item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(inner(f"{name}[{at}]", item) for at, item in enumerate(value))
    return change(name, value)
