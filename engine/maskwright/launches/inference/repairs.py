"""Changes to a guessed call that may get it past a failure, the likeliest first."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from maskwright.launches.inference import sizes
from maskwright.launches.inference.first_guess import Parameter, Shaper, Signature
from maskwright.launches.inference.rejection import Rejection
from maskwright.launches.inference.sizes import integers_of, sizes_of, tensors_of
from maskwright.model.call import INDEX_TYPES, Call, Named, Tensor, Value

_ROUND_SIZES = (64, 128, 32, 16, 8, 4)
_LONE_SHAPE = (137, 88)
_ABOUT_TYPES = re.compile(
    r"dtype|type|fp\d|bf16|int\d|float|half|long|pointer|bool|byte", re.IGNORECASE
)
_ABOUT_RANK = re.compile(
    r"unpack|dimension|\bn?dim|index out of range|rank|\d-?D\b|argument", re.IGNORECASE
)


class Repairs:
    def __init__(self, signature: Signature, call: Call, failure: Rejection) -> None:
        self._signature = signature
        self._call = call
        self._failure = failure
        self._tensors = tensors_of(call)
        self._suspects = sorted(signature.parameters.values(), key=self._suspect_order)

    def stated(self) -> Iterator[Call]:
        """The changes that the failure spells out."""
        chained = [pair for pair in self._failure.unequal if type(pair[0]) is type(pair[1]) is int]
        if len(chained) > 1 and chained[0][1] == chained[1][0]:  # as in `a == b == c`
            yield sizes.rescaled(self._call, {right: chained[0][0] for _, right in chained})
        for left, right in self._failure.unequal:
            yield from self._agreements(left, right)
            yield from self._agreements(right, left)
        if "power of" in self._failure.message.lower().replace("-", " "):
            yield from self._powers_of_two()
        if re.search(r"incompatible|broadcast|not compatible|must be equal", self._failure.message):
            yield from self._equal_sizes()
        if least := re.findall(r"[MNK] >= (\d+)", self._failure.message):
            yield from self._at_least(max(map(int, least)))
        if re.search(r"iterable|iteration|has no len|not subscriptable", self._failure.message):
            yield from self._with_tuples()
        if self._is_about_layout():
            yield from self._by_columns()
        if re.search(r"None(Type)?\b|TypeError", self._failure.message):
            yield from self._with_optional_tensors()

    def guessed(self) -> Iterator[Call]:
        message = self._failure.message
        if re.search(r"leaf Variable|in-?place operation|requires grad", message):
            yield from self._without_gradients()
        groups = [self._scalars(named=True), self._sizes(), self._ranks(), self._types()]
        if self._is_about_types():
            groups.insert(0, groups.pop())
        elif _ABOUT_RANK.search(message):
            groups.insert(0, groups.pop(2))
        elif "is invalid for input" in message:
            groups.insert(0, self._shapes())
        for group in (*groups, self._scalars(named=False)):
            yield from group

    def _suspect_order(self, parameter: Parameter) -> tuple[bool, int, int]:
        """Sort key for parameters to change. Later ones go first: the first sets the sizes."""
        names, value = self._failure.names, self._call.arguments.get(parameter.name)
        shapes = [tuple(x.shape) for x in self._failure.objects if isinstance(x, torch.Tensor)]
        at = min((names.index(x) for x in parameter.usage.aliases if x in names), default=None)
        seen = isinstance(value, Tensor) and value.shape in shapes
        order = list(self._signature.parameters).index(parameter.name)
        return at is None, 2 if at is None else at > 8, -order - 100 * seen

    def _suspect_tensors(self) -> Iterator[tuple[str, Tensor]]:
        return ((p.name, self._tensors[p.name]) for p in self._suspects if p.name in self._tensors)

    def _agreements(self, have: Any, want: Any) -> Iterator[Call]:
        if type(have) is int and type(want) is int:
            yield from self._size_changes(have, want)
            if max(have, want) <= 6:
                yield from self._ranks(have, want)
        elif type(have) is not int and type(want) is not int:
            have, want = tuple(have), tuple(want)
            for name, tensor in self._suspect_tensors():
                shape = tensor.shape
                for at in range(len(shape) - len(have) + 1) if have or not shape else ():
                    if shape[at : at + len(have)] == have:
                        yield sizes.reshaped(
                            self._call, name, (*shape[:at], *want, *shape[at + len(have) :])
                        )

    def _size_changes(self, old: int, new: int) -> Iterator[Call]:
        call = self._call
        for name, value in integers_of(call).items():
            if value == old and self._signature.parameters[name].required:
                yield call.with_arguments(**{name: new})
        for name, tensor in self._suspect_tensors():
            for axis in reversed(range(len(tensor.shape))):
                if tensor.shape[axis] == old:
                    yield sizes.with_axis(call, name, axis, new)
            if tensor.numel == old and len(tensor.shape) > 1:
                yield sizes.reshaped(call, name, (new,))
        for name, items in call.arguments.items():
            if isinstance(items, tuple) and len(items) == old > 0 and 0 < new <= 64:
                yield call.with_arguments(**{name: (items * new)[:new]})
        if old in sizes_of(call):
            yield sizes.rescaled(call, {old: new})

    def _powers_of_two(self) -> Iterator[Call]:
        """Calls with sizes rounded to powers of two, widths first, for `tl.arange`."""
        ends = [tensor.shape[-1] for tensor in self._call.tensors() if tensor.shape]
        ragged = [s for s in dict.fromkeys((*ends[::-1], *sizes_of(self._call))) if s & (s - 1)]
        for size in ragged:
            yield sizes.rescaled(self._call, {size: self._unused_power(size)})
        for name, value in integers_of(self._call).items():
            if value > 0 and value & (value - 1):
                yield self._call.with_arguments(**{name: sizes.next_power_of_two(value)})
        # Several may be needed on one line.
        yield sizes.rescaled(self._call, {s: self._unused_power(s) for s in ragged if s in ends})
        yield sizes.rescaled(self._call, {s: self._unused_power(s) for s in ragged if s < 128})

    def _equal_sizes(self) -> Iterator[Call]:
        """Calls with two sizes made equal, for tiles that have to fit each other."""
        ends = [tensor.shape[-1] for tensor in self._call.tensors() if tensor.shape]
        for group in (ends, sizes_of(self._call)):
            if long := [size for size in group if size > 8]:
                yield sizes.rescaled(self._call, dict.fromkeys(long, long[0]))

    def _at_least(self, least: int) -> Iterator[Call]:
        """Calls with sizes raised for `tl.dot`, first one axis at a time."""
        small = [size for size in sizes_of(self._call) if size < least]
        for size in small:
            yield from self._size_changes(size, 2 * least)
        yield sizes.rescaled(self._call, {size: least * size for size in small})

    def _unused_power(self, size: int) -> int:
        above = sizes.next_power_of_two(size)
        options = (above // 2, above) if size > 16 else (above, 2 * above)
        return next((each for each in options if each not in sizes_of(self._call)), above)

    def _sizes(self) -> Iterator[Call]:
        call, numbers = self._call, self._failure.numbers[:8]
        known = sizes_of(call)
        involved = [size for size in known if size in numbers]
        for size in involved:
            for step in numbers:
                if size % step and step <= 1024 and step not in known:
                    yield sizes.rescaled(call, {size: sizes.rounded_up(size, step)})
        counts = [count for count in integers_of(call).values() if count > 1]
        for size in involved:
            for other in dict.fromkeys((*counts, *numbers, *known)):
                if other != size and other <= 1 << 12:
                    yield from self._size_changes(size, other)
        for size in (*involved, *(each for each in reversed(known) if each not in involved)):
            yield from (sizes.rescaled(call, {size: each}) for each in _ROUND_SIZES)
        yield sizes.rescaled(
            call, {size: sizes.rounded_up(size, 64) for size in known if size > 16}
        )

    def _shapes(self) -> Iterator[Call]:
        """The likeliest suspect in shapes made of the other tensors' sizes, the largest first."""
        for name, tensor in itertools.islice(self._suspect_tensors(), 1):
            shapes = set(itertools.islice(sizes.plausible_shapes(self._call, name), 32))
            for shape in sorted(shapes, key=lambda shape: (-math.prod(shape), shape)):
                if 1 < math.prod(shape) < tensor.numel and name != next(iter(self._tensors)):
                    yield sizes.reshaped(self._call, name, shape)

    def _ranks(self, have: int | None = None, want: int | None = None) -> Iterator[Call]:
        call = self._call
        model = max((tensor.shape for tensor in self._tensors.values()), key=len, default=())
        for name, tensor in self._suspect_tensors():
            rank = len(tensor.shape)
            if have not in (None, rank):
                continue
            for new in (rank + 1, rank - 1, rank + 2, rank - 2, 1, 0) if want is None else (want,):
                for shape in _of_rank(tensor.shape, new, model) if 0 <= new <= 6 else ():
                    alike = {
                        n: t.resized(shape)
                        for n, t in self._tensors.items()
                        if t.shape == tensor.shape
                    }
                    both = [sizes.reshaped(call, name, shape), call.with_arguments(**alike)]
                    yield from both[::-1] if tensor.shape == model else both

    def _types(self) -> Iterator[Call]:
        stated = self._failure.dtypes
        for dtype in dict.fromkeys((*stated, "bfloat16", "float16", "float32")):
            if "float" in dtype:
                yield self._call.with_tensors(partial(with_floats, dtype))
        # Integers take no gradient, which would get past any failure in a backward pass.
        for dtype in dict.fromkeys((*stated, "int64", "int32", "float32", "bool", "int8")):
            for name, tensor in self._suspect_tensors() if self._is_about_types() else ():
                fresh = Tensor.dense(dtype, tensor.shape, 0 if dtype in INDEX_TYPES else None)
                yield self._signature.with_value(self._call, name, fresh)

    def _is_about_types(self) -> bool:
        message = self._failure.message.removeprefix("TypeError")
        return bool(self._failure.dtypes or _ABOUT_TYPES.search(message))

    def _scalars(self, named: bool) -> Iterator[Call]:
        for parameter in self._suspects:
            is_named = not self._suspect_order(parameter)[0]
            if is_named == named and (parameter.required or is_named):
                for value in self._other_values(parameter):
                    yield self._signature.with_value(self._call, parameter.name, value)

    def _other_values(self, parameter: Parameter) -> Iterator[Value]:
        value = self._signature.value_of(self._call, parameter.name)
        shaper = Shaper(self._signature, self._call)
        if isinstance(value, Tensor):
            if parameter.usage.optional:
                yield None
            if not parameter.usage.tensor:
                yield from (0.5, 4, False)
            return
        if value is None:
            yield shaper.value(parameter)
        if isinstance(value, bool):
            yield not value
        elif parameter.required or value is None:
            yield from parameter.usage.choices
            yield from self._failure.texts[:6] if parameter.kind in ("text", "other") else ()
        if parameter.kind == "dtype":
            yield from (Named("torch.dtype", name) for name in (*self._failure.dtypes, "float16"))
        if parameter.kind == "integer" and parameter.required:
            yield from (*sizes_of(self._call), 2, 1, 16, 64, 0)
        if parameter.required or value is None:
            yield from (0.0, 1.0) if parameter.kind == "float" else ()
            yield from (None, 4, 0.5, shaper.tensor(parameter)) if parameter.kind != "flag" else ()

    def _is_about_layout(self) -> bool:
        said = " ".join((self._failure.message, *self._failure.names))
        asks_stride = any(getattr(x, "__name__", "") == "stride" for x in self._failure.objects)
        return asks_stride or bool(re.search(r"col(umn)?.?major|transposed", said, re.IGNORECASE))

    def _by_columns(self) -> Iterator[Call]:
        for name, tensor in self._suspect_tensors():
            if len(tensor.shape) > 1:
                yield self._call.with_arguments(**{name: tensor.by_columns()})

    def _with_tuples(self) -> Iterator[Call]:
        integers = integers_of(self._call)
        for name in (each.name for each in self._suspects if each.name in integers):
            value = (integers[name],) if self._tensors else _LONE_SHAPE
            yield self._call.with_arguments(**{name: value})

    def _with_optional_tensors(self) -> Iterator[Call]:
        """Calls that pass optional tensors, since a default of None may not be usable."""
        signature, every = self._signature, self._call
        for parameter in self._suspects:
            absent = signature.value_of(self._call, parameter.name) is None
            if absent and parameter.kind == "tensor" and not parameter.holds_indices:
                tensor = Shaper(signature, self._call).tensor(parameter)
                every = signature.with_value(every, parameter.name, tensor)
                yield signature.with_value(self._call, parameter.name, tensor)
        yield every

    def _without_gradients(self) -> Iterator[Call]:
        for name, tensor in self._suspect_tensors():
            yield self._call.with_arguments(**{name: replace(tensor, requires_grad=False)})
        yield without_backward(self._call)


def with_floats(dtype: str, tensor: Tensor) -> Tensor:
    return tensor if tensor.holds_indices else replace(tensor, dtype=dtype)


def without_backward(call: Call) -> Call:
    plain = call.with_tensors(lambda tensor: replace(tensor, requires_grad=False))
    return replace(plain, gradients=None)


def _of_rank(shape: tuple[int, ...], rank: int, model: tuple[int, ...]) -> list[tuple[int, ...]]:
    if rank > len(shape):
        extra = [size for size in (2, 3, 5, 7, 9, 11, 13, 15) if size not in shape][
            : rank - len(shape)
        ]
        return [model] if len(model) == rank else [(*extra, *shape)]
    if rank == 0:
        return [()]
    return list(dict.fromkeys((shape[-rank:], shape[:rank], (*shape[: rank - 1], shape[-1]))))
