"""What kind of work each torch operator does, and about how long it takes on a CPU."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from maskwright.runtime.tensors.storage import Tensor

COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_METADATA_ONLY = names(
    "_unsafe_view unsafe_split unsafe_split_with_sizes is_same_size is_set_to is_pinned set_ "
    "_reshape_alias"
)
_ALLOCATING = names("empty empty_like empty_strided empty_permuted new_empty new_empty_strided")
_ZEROING = names("zeros zeros_like new_zeros")
_SHAPE_READING = _ALLOCATING | _ZEROING | names(
    "ones_like full_like rand_like randn_like randint_like new_ones new_full"
)  # fmt: skip
_OVERWRITING = names(
    "copy_ fill_ zero_ normal_ uniform_ random_ bernoulli_ exponential_ geometric_ cauchy_ "
    "log_normal_"
)
_PRODUCTS = names("mm bmm addmm baddbmm addbmm addmm_ baddbmm_ mv addmv _int_mm _scaled_mm")
_SORTS = names("sort topk kthvalue median randperm multinomial _unique2 unique_dim searchsorted")
_SLOW_FAMILIES = ("conv", "attention", "linalg", "fft", "cdist", "rnn")

_VALUE_TAGS = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}

_ELEMENT_S = 1.5e-9
_RANDOM_S = 10e-9
_SORT_S = 40e-9
_SLOW_S = 500e-9
_MULTIPLY_S = {torch.float32: 0.05e-9, torch.float64: 0.1e-9}
_OTHER_MULTIPLY_S = 5e-9


@dataclass(frozen=True)
class Operator:
    call: Any
    name: str
    composite: bool  # defined by other operators
    custom: bool  # from a library or the user
    metadata_only: bool  # views and the like
    allocating: bool  # leaves its result unwritten
    zeroing: bool
    reads_values: bool  # of its tensor arguments, not only their shapes
    overwrites: bool  # does not read what it writes to
    written: tuple[tuple[int, str], ...]  # positions and names of the arguments that it writes
    in_place: bool  # writes only its first argument, and returns it
    random: bool
    pointwise: bool
    shaped_by_values: bool
    takes_device: bool
    element_s: float

    def targets(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        """The tensors that a call writes."""
        given = [args[at] if at < len(args) else kwargs.get(name) for at, name in self.written]
        return tensors_in(given)

    def cost_s(self, inputs: Sequence[Tensor], elements_out: int) -> float:
        if self.name in _PRODUCTS:
            left = inputs[1] if "add" in self.name else inputs[0]
            multiply_s = _MULTIPLY_S.get(left.dtype, _OTHER_MULTIPLY_S)
            return float(elements_out * (left.shape[-1] * multiply_s + _ELEMENT_S))
        if self.name in ("index", "embedding", "gather", "index_select"):
            inputs = inputs[1:]  # only the picked elements are read
        elements_in = sum(tensor.numel() for tensor in inputs) if self.reads_values else 0
        return float(max(elements_in, elements_out) * self.element_s)


@cache
def describe(call: Any) -> Operator:
    schema = call._schema
    name = schema.name.partition("::")[2]
    written = tuple(
        (at, argument.name)
        for at, argument in enumerate(schema.arguments)
        if argument.alias_info is not None and argument.alias_info.is_write
    )
    random = torch.Tag.nondeterministic_seeded in call.tags
    if any(family in name for family in _SLOW_FAMILIES) and "convert" not in name:
        element_s = _SLOW_S
    else:
        element_s = _SORT_S if name in _SORTS else _RANDOM_S if random else _ELEMENT_S
    reshapes = torch.Tag.inplace_view in call.tags and not name.startswith("resize")
    return Operator(
        call=call,
        name=name,
        composite=torch._C._dispatch_has_kernel(call.name()) and _only_composite(call),
        metadata_only=(
            call.is_view
            or reshapes
            or name in _METADATA_ONLY
            or call.namespace in ("prim", "profiler")
        ),
        custom=call.namespace not in ("aten", "prims"),
        allocating=name in _ALLOCATING,
        zeroing=name in _ZEROING,
        reads_values=name not in _SHAPE_READING,
        overwrites=name in _OVERWRITING or any(schema.arguments[at].is_out for at, _ in written),
        written=written,
        in_place=[at for at, _ in written] == [0] and len(schema.returns) == 1 and name[-1] == "_",
        random=random,
        pointwise=torch.Tag.pointwise in call.tags,
        shaped_by_values=bool(_VALUE_TAGS.intersection(call.tags)),
        takes_device=any(argument.name == "device" for argument in schema.arguments),
        element_s=element_s,
    )


def _only_composite(call: Any) -> bool:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return bool(has_kernel(call.name(), COMPOSITE) and not has_kernel(call.name(), "CPU"))


def tensors_in(values: Any) -> list[Tensor]:
    """The tensors among an operator's arguments or results, which nest one level at most."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found.extend(item for item in value if isinstance(item, torch.Tensor))
    return found


def mapped(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """Arguments or results with each instance of `kind` changed."""
    if isinstance(value, kind):
        return change(value)
    if type(value) is list or type(value) is tuple:
        return type(value)(
            [item if type(item) is int else mapped(item, kind, change) for item in value]
        )
    if type(value) is dict:
        return {name: mapped(item, kind, change) for name, item in value.items()}
    return value


def broadcast_size(tensors: Sequence[Tensor]) -> int:
    """The number of elements in the result of a pointwise operator."""
    sizes: dict[int, int] = {}
    for tensor in tensors:
        for axis, size in enumerate(reversed(tensor.shape)):
            if size != 1:
                sizes[axis] = size
    return math.prod(sizes.values())


def is_for_gpu_only(error: RuntimeError) -> bool:
    """Whether an operator failed because a CPU lacks it for that element type."""
    phrases = ("not implemented for", "Unsupported dtype")
    return isinstance(error, NotImplementedError) or any(each in str(error) for each in phrases)
