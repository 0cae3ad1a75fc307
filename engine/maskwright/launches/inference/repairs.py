"""Changes to a guessed call that may get it past a failure, the likeliest first."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import torch

from maskwright.launches.families.demands import Demands
from maskwright.launches.families.trials import Trials
from maskwright.launches.family import Family
from maskwright.launches.inference.first_guess import Parameter, Shaper, Signature
from maskwright.launches.inference.rejection import Rejection
from maskwright.model.call import INDEX_TYPES, Call, Named, Tensor, Value
from maskwright.model.sizes import Condition, Size, all_of, applied

_ROUND_SIZES = (64, 128, 32, 16)
_LEAST_OF_DOT = 16
_LONE_SHAPE = (137, 88)


class Repairs:
    def __init__(
        self, trials: Trials, signature: Signature, demands: Demands, failure: Rejection
    ) -> None:
        self._resizer, self._signature, self._failure = trials.resizer(demands), signature, failure
        self._family, self._call = demands.family, demands.family.call
        self._tensors = {n: v for n, v in self._call.arguments.items() if isinstance(v, Tensor)}
        self._suspects = sorted(signature.parameters.values(), key=self._suspect_order)

    def __iter__(self) -> Iterator[tuple[Family, bool]]:
        """Each with whether the failure itself asks for it."""
        failure = self._failure
        yield from ((each, True) for each in self._meeting(failure.wanted))
        yield from (
            (self._signature.guessed(self._family, call), True) for call in self._stated_shapes()
        )
        ranks, types, named = self._ranks(), self._types(), self._scalars(named=True)
        groups = [named, self._other_forms(), ranks, types, self._scalars(named=False)]
        if failure.is_about_none or failure.is_about_types or failure.is_about_rank:
            first = (
                self._with_tensors()
                if failure.is_about_none
                else types
                if failure.is_about_types
                else ranks
            )
            yield from ((self._signature.guessed(self._family, call), False) for call in first)
        yield from ((each, False) for each in self._meeting(self._usual_sizes()))
        yield from (
            (self._signature.guessed(self._family, call), False)
            for call in itertools.chain(*groups)
        )

    def _meeting(self, conditions: Iterable[Condition]) -> Iterator[Family]:
        family = self._family
        for each in conditions:
            is_unmet = each.symbols <= family.values.keys() and not each.holds(family.values)
            if is_unmet and (found := self._resizer.meeting(each)):
                yield replace(found, required=(*family.required, each))

    def _usual_sizes(self) -> Iterator[Condition]:
        """What `tl.arange`, `tl.dot`, broadcasting and tables of sizes tend to ask for."""
        involved, others = self._failure.sizes, self._failure.other_sizes
        for group in (involved, others):
            powers = [applied("next_power_of_2", size).equals(size) for size in group]
            large = [size.at_least(_LEAST_OF_DOT) for size in group]
            yield from (*powers, all_of(powers), *large, all_of(large))
        yield from itertools.starmap(Size.equals, itertools.combinations((*involved, *others), 2))
        numbers = dict.fromkeys((*self._failure.numbers[:6], *_ROUND_SIZES))
        yield from (size.equals(number) for number in numbers for size in involved)
        yield from ((a % b).equals(0) for a, b in itertools.permutations(involved, 2))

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

    def _reshaped(self, name: str, shape: tuple[int, ...]) -> Call:
        return self._call.with_arguments(**{name: self._tensors[name].resized(shape)})

    def _stated_shapes(self) -> Iterator[Call]:
        """Where the sides of a comparison differ in their length, or are lengths."""
        for have, want in (each[::turn] for each in self._failure.unequal for turn in (1, -1)):
            if type(have) is type(want) is int and max(have, want) <= 6:
                yield from self._ranks(have, want)
            for name, value in self._call.arguments.items():
                if isinstance(value, Tensor) and value.shape == have and type(want) is tuple:
                    yield self._reshaped(name, want) if min(want, default=1) > 0 else self._call
                elif isinstance(value, tuple) and len(value) == have and want in range(1, 65):
                    yield self._call.with_arguments(**{name: (value * want)[:want]})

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
                    both = [self._reshaped(name, shape), call.with_arguments(**alike)]
                    is_guess = not self._signature.stated_rank(self._signature.parameters[name])
                    yield from both[::-1] if tensor.shape == model and is_guess else both

    def _types(self) -> Iterator[Call]:
        stated = self._failure.dtypes
        if "int32" in stated:
            yield self._call.with_tensors(_with_narrow_indices)
        for dtype in dict.fromkeys((*stated, "bfloat16", "float16", "float32")):
            if "float" in dtype:
                yield self._call.with_tensors(partial(with_floats, dtype))
        operands = list(self._tensors)[:2] if self._failure.is_about_types else []
        if len(operands) == 2:  # a quantised product takes two of a kind
            for dtype in ("int8", "float8_e4m3fn"):
                alike = {name: Tensor.dense(dtype, self._tensors[name].shape) for name in operands}
                yield self._call.with_arguments(**alike)
        # Integers take no gradient, which would get past any failure in a backward pass.
        for dtype in dict.fromkeys((*stated, "int64", "int32", "float32", "bool", "int8")):
            for name, tensor in self._suspect_tensors() if self._failure.is_about_types else ():
                fresh = Tensor.dense(dtype, tensor.shape, 0 if dtype in INDEX_TYPES else None)
                yield self._signature.with_value(self._call, name, fresh)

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
            kind = value.kind if isinstance(value, Named) else "torch.dtype"
            yield from (Named(kind, name) for name in (*self._failure.dtypes, "float16"))
        if parameter.kind == "integer" and parameter.required:
            yield from (2, 1, 16, 64, 0)
        if parameter.required or value is None:
            yield from (0.0, 1.0) if parameter.kind == "float" else ()
            yield from (None, 4, 0.5, shaper.tensor(parameter)) if parameter.kind != "flag" else ()

    def _with_tensors(self) -> Iterator[Call]:
        """Calls that pass optional tensors, since a default of None may not be usable."""
        signature, every = self._signature, self._call
        for each in self._suspects:
            if each.kind == "tensor" and signature.value_of(self._call, each.name) is None:
                tensor = Shaper(signature, self._call).tensor(each)
                every = signature.with_value(every, each.name, tensor)
                yield signature.with_value(self._call, each.name, tensor)
        yield every

    def _other_forms(self) -> Iterator[Call]:
        call = self._call
        yield from self._with_tensors()
        for name in (each.name for each in self._suspects):
            if type(value := call.arguments.get(name)) is int and isinstance(
                self._failure.error, TypeError
            ):
                yield call.with_arguments(**{name: (value,) if self._tensors else _LONE_SHAPE})
        for name, tensor in self._suspect_tensors():
            if len(tensor.shape) > 1 and self._failure.is_about_strides:
                yield call.with_arguments(**{name: tensor.by_columns()})
            if tensor.requires_grad and isinstance(self._failure.error, RuntimeError):
                yield call.with_arguments(**{name: replace(tensor, requires_grad=False)})


def with_floats(dtype: str, tensor: Tensor) -> Tensor:
    return tensor if tensor.holds_indices else replace(tensor, dtype=dtype)


def _with_narrow_indices(tensor: Tensor) -> Tensor:
    return Tensor.dense("int32", tensor.shape, 0) if tensor.dtype == "int64" else tensor


def without_backward(call: Call) -> Call:
    plain = call.with_tensors(lambda tensor: replace(tensor, requires_grad=False))
    return replace(plain, gradients=None)


def with_backward(call: Call) -> Call:
    taking = call.with_tensors(lambda t: replace(t, requires_grad=not t.holds_indices))
    return replace(taking, gradients=())


def _of_rank(shape: tuple[int, ...], rank: int, model: tuple[int, ...]) -> list[tuple[int, ...]]:
    if rank > len(shape):
        extra = [size for size in (2, 3, 5, 7, 9, 11, 13, 15) if size not in shape][
            : rank - len(shape)
        ]
        return [model] if len(model) == rank else [(*extra, *shape)]
    if rank == 0:
        return [()]
    return list(dict.fromkeys((shape[-rank:], shape[:rank], (*shape[: rank - 1], shape[-1]))))
