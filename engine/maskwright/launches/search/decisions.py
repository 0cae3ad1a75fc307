"""The decisions that make up a call, and the other ways in which each could go."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple, cast

from maskwright.launches.evidence.first_call import Values
from maskwright.launches.evidence.names import preferred
from maskwright.launches.evidence.parameters import Parameter, Signature
from maskwright.launches.evidence.usage import Usage
from maskwright.launches.families.demands import Demands
from maskwright.launches.search.rejections import Rejection, Stage
from maskwright.model.call import Call, Named, Tensor, Value
from maskwright.model.sizes import Condition, Size, all_of, applied

Aspect = Literal["kind", "value", "rank", "dtype", "layout", "size", "gradient", "fit"]
FLOATS = ("bfloat16", "float16", "float32")
UNLISTED = "other"  # a text for the `else` of a comparison
_DTYPES = ("int32", "int64", "float32", "bfloat16", "bool", "uint8", "int8", "float8_e4m3fn")
_WORDS: dict[Aspect, tuple[str, ...]] = {
    "dtype": ("dtype", "element_size", "is_floating_point"),
    "rank": ("dim", "ndim", "shape", "size", "stride", "len"),
    "layout": ("stride", "is_contiguous"),
}
_ROUND_SIZES, _LEAST_OF_DOT, _MOST_CHOICES = (64, 128, 32, 16), 16, 6
_FAR = 6  # the distance of a parameter that a failure does not name


class Decision(NamedTuple):
    """One step away from a call."""

    aspect: Aspect
    subject: str  # the parameter, or empty where it is about several
    option: Call | Condition
    is_meant: bool = True  # the code shows that it takes this option


class Decider:
    def __init__(self, signature: Signature, demands: Demands) -> None:
        self._signature, self._demands, self._call = signature, demands, demands.family.call
        self._values = Values(signature, self._call)
        inner = (p for p in signature.leaves.values() if self._call.part(p.name, ...) is not ...)
        self._leaves = list({**signature.parameters, **{p.name: p for p in inner}}.values())

    def mending(self, failure: Rejection) -> Iterator[tuple[float, Decision]]:
        """Those that may get a call past a failure, each with a cost: low where it is likely."""
        costs = _costs_of_aspects(failure)
        yield from ((at - 4, Decision("size", "", c)) for at, c in enumerate(failure.wanted))
        for at, (steps, condition) in enumerate(_usual_sizes(failure)):
            yield steps + at / 2, Decision("size", "", condition)
        for at, each in enumerate(self._retyped_together()):
            yield costs["dtype"] + 1 + at, each
        for order, parameter in enumerate(self._leaves):
            named = (failure.names.get(name, _FAR) for name in parameter.usage.aliases)
            # Later parameters go first, since the first one sets the sizes of the others.
            distance = min(*named, _FAR) - order / 100
            value = self._value(parameter)
            is_missing = value is None and (distance < _FAR - 1 or parameter.kind == "tensor")
            for group in self._groups(parameter):
                for at, each in enumerate(group):
                    cost = -1 if is_missing and at == 0 else costs[each.aspect]
                    yield 1.5 * distance + cost + at + 2 * (not each.is_meant), each
        missing = [p for p in self._leaves if p.kind == "tensor" and self._value(p) is None]
        yield 3, self._set("kind", {each.name: self._values.usual(each) for each in missing})

    def options(self, names: Collection[str] | None = None) -> Iterator[Decision]:
        """The other value of each flag, optional argument and listed choice, or of those named."""
        for parameter in self._named(names):
            yield from self._options(parameter)

    def omissions(self, names: Collection[str]) -> Iterator[Decision]:
        """None for each optional argument that is given, and has one of some names."""
        for parameter in self._named(names):
            if parameter.may_be_none and self._value(parameter) is not None:
                yield self._change("kind", parameter, None)

    def together(self, names: Collection[str]) -> Iterator[Decision]:
        """Each way to change two or three of the options that have one of some names."""
        changes = list(filter(None, (next(self._options(p), None) for p in self._named(names))))
        for group in itertools.chain(*(itertools.combinations(changes[:4], n) for n in (2, 3))):
            values = {each.subject: cast(Call, each.option).part(each.subject) for each in group}
            yield self._set("value", values, is_meant=False)

    def float_types(self) -> Iterator[Decision]:
        """Tensors that have the type of the first float one that a kernel uses change together."""
        given = self._demands.family.tensors.items()
        ordered = sorted(given, key=lambda each: not self._usage(each[0]).is_addressed)
        floats = {name: tensor for name, tensor in ordered if tensor.dtype in FLOATS}
        first = next((each.dtype for each in floats.values()), None)
        for dtype in (each for each in FLOATS if first and each != first):
            changed = {
                name: replace(tensor, dtype=dtype, storage=None)
                for name, tensor in floats.items()
                if tensor.dtype == first and dtype in (self._usage(name).dtypes or FLOATS)
            }
            yield self._set("dtype", changed)

    def gradients(self) -> Iterator[Decision]:
        """Those that `sum`, `transpose` and `cat` send back, and none at all."""
        outputs = [each for each in self._demands.attempt.outputs if each.numel > 1]
        matrices = [each for each in outputs if len(each.shape) > 1]
        for layouts in (
            [replace(each, strides=(0,) * len(each.shape)) for each in outputs],
            [each.by_columns() for each in matrices],
            [each.sliced() for each in matrices],
        ):
            if layouts:
                yield Decision("gradient", "", replace(self._call, gradients=tuple(layouts)))
        if self._call.gradients is not None:
            yield Decision("gradient", "", self._call.without_backward())

    def kinds(self, parameter: Parameter) -> Iterator[Decision]:
        usage, value, values = parameter.usage, self._value(parameter), self._values
        change = partial(self._change, "kind", parameter)
        if value is None:
            yield change(values.usual(parameter) if parameter.kind else values.tensor(parameter))
        elif parameter.may_be_none:
            yield change(None)
        if isinstance(value, Tensor) and parameter.maker and not self._signature.is_kernel:
            yield change(values.usual(replace(parameter, kind="object")))
        if parameter.kind == "integers" and not usage.annotations:
            for dtype in ("float32", "int32"):
                tensor = Tensor.made_up(dtype, values.tensor(parameter).shape)
                yield change([tensor] * max(usage.items, 1), False)
        if not (usage.annotations or usage.tensor or parameter.kind in ("flag", "object")):
            is_open = parameter.required or value is None
            others = (4, 0.5, values.tensor(parameter), False, (137, 88), None) * is_open
            yield from (change(each, False) for each in others if type(each) is not type(value))

    def values(self, parameter: Parameter) -> Iterator[Decision]:
        usage, value = parameter.usage, self._value(parameter)
        listed = [*usage.passed, *usage.choices[:_MOST_CHOICES]]
        listed += preferred("others", parameter.name) or ()
        others: list[Value] = []
        match value:
            case bool():
                listed = [not value]
            case int():
                is_size = parameter.required and value > 0
                listed = [n for n in listed if not is_size or n in usage.passed or n == 0]
                listed += [4] * (value <= 0 and (usage.flag or usage.counts or bool(usage.choices)))
                others = [2, 1, 16, 64, 128, 0] if parameter.required else [16, 64]
            case float():
                listed = [float(each) for each in listed if type(each) in (int, float)]
                listed, others = listed + [0.5] * (value == 0), [0.0, 1.0] * parameter.required
            case str():
                others = [UNLISTED]
            case Named(kind=kind) if kind != "torch.device":
                listed = [Named(kind, each) for each in usage.dtypes]
                others = [Named(kind, each) for each in FLOATS]
            case [first, *_] if not usage.items or usage.annotations:
                others = [type(value)([first] * count) for count in range(1, _MOST_CHOICES + 1)]
            case Tensor():
                return
        for at, each in enumerate((*listed, *others)):
            if each != value:
                yield self._change("value", parameter, each, at < len(listed))

    def ranks(self, parameter: Parameter) -> Iterator[Decision]:
        tensor, usage = self._value(parameter), parameter.usage
        if not isinstance(tensor, Tensor):
            return
        rank, tensors = len(tensor.shape), self._demands.family.tensors
        meant = [*usage.ranks, *usage.other_ranks]
        stated = [*meant, *map(len, usage.shapes)]
        alike = [name for name, each in tensors.items() if each.shape == tensor.shape]
        for new in dict.fromkeys((*stated, rank + 1, rank - 1, rank + 2, 1, rank - 2, 0)):
            if new != rank and 0 <= new <= 6:
                shape = Values(self._signature, self._call).tensor(parameter, new).shape
                for names in dict.fromkeys(((parameter.name,), tuple(alike))):
                    changed = {name: tensors[name].resized(shape) for name in names}
                    yield self._set("rank", changed, new in meant)

    def dtypes(self, parameter: Parameter) -> Iterator[Decision]:
        """A stated type also goes to the tensors that had the same type, and may have it."""
        tensor, usage = self._value(parameter), parameter.usage
        if not isinstance(tensor, Tensor):
            return
        meant, tensors = [*usage.dtypes, *usage.other_dtypes], self._demands.family.tensors
        meant = [each for each in meant if not (usage.integers and "float" in each)]
        for dtype in dict.fromkeys((*meant, *["float32"] * (tensor.dtype in FLOATS), *_DTYPES)):
            alike = (n for n, t in tensors.items() if t.dtype == tensor.dtype)
            unstated = FLOATS if tensor.dtype in FLOATS and dtype in meant else ()
            group = (name for name in alike if dtype in (self._named_dtypes(name) or unstated))
            together = tuple(dict.fromkeys((parameter.name, *group)))
            for names in dict.fromkeys((together, together[:1])) if dtype != tensor.dtype else ():
                changed = {n: Tensor.made_up(dtype, tensors[n].shape) for n in names}
                yield self._set("dtype", changed, dtype in meant and names == together)

    def _named(self, names: Collection[str] | None) -> list[Parameter]:
        return [
            p for p in self._leaves if names is None or any(n in names for n in p.usage.aliases)
        ]

    def _options(self, parameter: Parameter) -> Iterator[Decision]:
        for each in (*self.kinds(parameter), *self.values(parameter)):
            if each.is_meant or parameter.kind == "text":
                yield each
        for group in (self.ranks(parameter), self.dtypes(parameter)):
            yield from (each for each in group if each.is_meant)

    def _groups(self, parameter: Parameter) -> Iterator[Iterable[Decision]]:
        yield from (self.kinds(parameter), self.values(parameter), self.ranks(parameter))
        if isinstance(tensor := self._value(parameter), Tensor):
            yield self.dtypes(parameter)
            yield [self._change("layout", parameter, tensor.by_columns())] * (len(tensor.shape) > 1)
            plain = self._call.with_part(parameter.name, replace(tensor, requires_grad=False))
            yield [Decision("gradient", parameter.name, plain)] * tensor.requires_grad

    def _retyped_together(self) -> Iterator[Decision]:
        tensors = self._demands.family.tensors
        for old, new in (("int64", "int32"), ("int32", "int64")):
            indices = {n: t for n, t in tensors.items() if t.dtype == old}
            yield self._set("dtype", {n: Tensor.made_up(new, t.shape) for n, t in indices.items()})
        yield from self.float_types()
        for dtype in ("float8_e4m3fn", "int8"):  # a quantised product takes two of a kind
            pair = list(tensors.items())[:2]
            yield self._set("dtype", {n: Tensor.made_up(dtype, t.shape) for n, t in pair}, False)

    def _usage(self, name: str) -> Usage:
        return self._signature.leaves[name].usage if name in self._signature.leaves else Usage()

    def _named_dtypes(self, name: str) -> list[str]:
        return [*self._usage(name).dtypes, *self._usage(name).other_dtypes]

    def _value(self, parameter: Parameter) -> Value:
        return self._signature.value_of(self._call, parameter.name)

    def _change(
        self, aspect: Aspect, parameter: Parameter, value: Value, is_meant: bool = True
    ) -> Decision:
        return self._set(aspect, {parameter.name: value}, is_meant)

    def _set(self, aspect: Aspect, values: Mapping[str, Value], is_meant: bool = True) -> Decision:
        call = self._call
        for name, value in values.items():
            call = self._signature.with_value(call, name, value)
        return Decision(aspect, next(iter(values), ""), call, is_meant)


def _costs_of_aspects(failure: Rejection) -> dict[Aspect, int]:
    """By the type of the exception, and by what the failing statement asks of tensors."""
    costs: dict[Aspect, int] = {"value": 1, "rank": 3, "dtype": 4, "kind": 4}
    costs |= {"layout": 9, "gradient": 9}
    if failure.stage is Stage.KERNEL:
        return costs | {"dtype": 1, "kind": 3, "rank": 9}
    for aspect, words in _WORDS.items():
        distance = min(failure.names.get(word, _FAR) for word in words)
        costs[aspect] = min(costs[aspect], 2 * distance)
    if not failure.is_deliberate:
        costs["rank"] = 0 if failure.is_a(IndexError, ValueError) else costs["rank"]
        costs["kind"] = 0 if failure.is_a(TypeError, AttributeError) else costs["kind"]
        costs["value"] = -1 if failure.is_a(ZeroDivisionError) else costs["value"]
        costs |= {"rank": 1, "dtype": 2, "gradient": 4} if failure.is_a(RuntimeError) else {}
    return costs


def _usual_sizes(failure: Rejection) -> Iterator[tuple[int, Condition]]:
    """What `tl.arange`, `tl.dot` and broadcasting ask for, each with its distance."""
    sizes = [(failure.names.get(name, _FAR), size) for name, size in failure.sizes.items()]
    near = [size for distance, size in sizes if distance < _FAR]
    for distance, size in sizes:
        yield distance - 2, _is_power(size)
    yield 0, all_of(map(_is_power, near))
    yield from ((distance, size.at_least(_LEAST_OF_DOT)) for distance, size in sizes)
    yield 0, all_of(size.at_least(_LEAST_OF_DOT) for size in near)
    yield from ((1, a.equals(b)) for a, b in itertools.combinations(near[:5], 2))
    yield from ((2, size.equals(number)) for number in _ROUND_SIZES for size in near[:3])
    yield from ((3, (a % b).equals(0)) for a, b in itertools.permutations(near[:3], 2))


def _is_power(size: Size) -> Condition:
    return applied("next_power_of_2", size).equals(size)
