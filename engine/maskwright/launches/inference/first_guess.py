"""A wrapper's parameters, and a first call worked out from its text."""

from __future__ import annotations

import inspect
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from maskwright.launches.family import Family
from maskwright.launches.inference import conventions
from maskwright.launches.inference.conventions import AxisKind
from maskwright.launches.inference.objects import recipe_for
from maskwright.launches.inference.reader import Reader
from maskwright.launches.inference.usage import Reading, Usage
from maskwright.model.call import Call, Instance, Named, Tensor, Value
from maskwright.recording.describe import Describer, Indescribable
from maskwright.recording.signatures import find, parameters_of
from maskwright.runtime.compat.launch_spy import python_function
from maskwright.workspace.wrappers import Wrapper

ParameterKind = Literal[
    "tensor",
    "tensors",
    "flag",
    "integer",
    "integers",
    "float",
    "text",
    "dtype",
    "device",
    "object",
    "other",
]

# No size is a multiple of 16, and each leaves a ragged tail. Widths are multiples of 8, which
# packed types and descriptors need and hardly any wrapper troubles to say.
_SIZES: dict[AxisKind, tuple[int, ...]] = {
    "batch": (2, 5, 7),
    "heads": (3,),
    "count": (5, 7),
    "length": (137, 83, 45, 101, 59),
    "width": (88, 40, 24, 56, 72, 104),
}
_ROW = 200
_FLAT = 2600
_DEEPEST = 3  # of objects that are made of objects
_PROGRAMS = 3


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: ParameterKind
    usage: Usage
    required: bool
    default: Value
    holds_indices: bool
    maker: Instance | None = None  # for an object: its class, without the arguments
    fields: tuple[Parameter, ...] = ()  # what that takes


@dataclass(frozen=True)
class Signature:
    wrapper: Wrapper
    parameters: dict[str, Parameter]
    reading: Reading

    def with_value(self, call: Call, name: str, value: Value) -> Call:
        """Keeps the arguments in order, and without gaps where they are passed by position."""
        given = {**call.arguments, name: _differentiable(value, call)}
        names = list(self.parameters)
        if call.function.endswith(".apply"):
            names = names[: max(map(names.index, given)) + 1]
        else:
            names = [each for each in names if each in given]
        return replace(call, arguments={n: given.get(n, self.parameters[n].default) for n in names})

    def guessed(self, family: Family, call: Call) -> Family:
        """A family around a changed call. New index tensors get contents by their names."""
        family = replace(family, is_real=False).with_call(call)
        named = {name: conventions.usual_role(name) for name in family.tensors}
        return family.with_roles({**named, **family.roles})

    def stated_rank(self, parameter: Parameter) -> int | None:
        """By the code, or else by the docstring."""
        usage = parameter.usage
        documented = conventions.documented_axes(self.reading.prose, parameter.name) or []
        is_possible = documented and len(documented) >= usage.least_rank
        return len(documented) if usage.rank is None and is_possible else usage.rank

    def value_of(self, call: Call, name: str) -> Value:
        return call.arguments.get(name, self.parameters[name].default)


def signature_in(namespace: Mapping[str, Any], wrapper: Wrapper, reader: Reader) -> Signature:
    target = find(namespace, wrapper.function)
    reading = reader.read(target) or Reading({}, "")
    declared = parameters_of(python_function(target) if wrapper.is_kernel else target) or []
    owner = find(namespace, wrapper.function.rpartition(".")[0])
    if isinstance(owner, type) and declared and declared[0].name == "self":
        declared[0] = declared[0].replace(annotation=owner)
    parameters = _parameters(declared, reading.usages, namespace, reader, 0, wrapper.is_kernel)
    return Signature(wrapper, {each.name: each for each in parameters}, reading)


def _parameters(
    declared: Iterable[inspect.Parameter],
    usages: Mapping[str, Usage],
    namespace: Mapping[str, Any],
    reader: Reader,
    depth: int = 0,
    in_kernel: bool = False,
) -> Iterator[Parameter]:
    for each in declared:
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        usage = usages.get(each.name) or Usage(aliases=[each.name])
        annotation = "" if each.annotation is each.empty else str(each.annotation)
        literals = re.findall(r"'([\w-]+)'", annotation) if "Literal" in annotation else []
        usage.choices += [choice for choice in literals if choice not in usage.choices]
        required = each.default is each.empty
        indices = usage.holds_indices or "LongTensor" in annotation or "IntTensor" in annotation
        stated = "" if "constexpr" in annotation else annotation
        usage.counts |= in_kernel and not (
            usage.tensor or usage.flag or conventions.usual_float(each.name)
        )
        parameter = Parameter(
            each.name,
            _kind(each.name, usage, stated, None if required else each.default),
            usage,
            required,
            None if required else _plain(each.default),
            indices or conventions.suggests_indices(each.name),
        )
        made = recipe_for(each, usage, namespace, reader) if depth < _DEEPEST else None
        if made:
            fields = _parameters(made.declared, made.usages, made.namespace, reader, depth + 1)
            parameter = replace(parameter, kind="object", maker=made.maker, fields=tuple(fields))
        yield parameter


def first_guess(signature: Signature) -> Family:
    wrapper = signature.wrapper
    call = Call(wrapper.path, wrapper.function, {}, () if wrapper.has_backward else None)
    if wrapper.is_kernel:
        call = replace(call, grid=(_PROGRAMS,) * signature.reading.grid_rank)
    shaper = Shaper(signature)
    required = [
        each for each in signature.parameters.values() if each.required or wrapper.is_kernel
    ]
    # Sizes are given out to the best understood tensor first.
    for parameter in sorted(required, key=lambda each: each is not shaper.primary):
        value = shaper.value(parameter) if parameter.required else parameter.default
        call = signature.with_value(call, parameter.name, value)
    return signature.guessed(Family(call), call)


class Shaper:
    """Gives equal sizes to axes of the same name, and distinct ones to others."""

    def __init__(self, signature: Signature, call: Call | None = None) -> None:
        """With a call, the values that it gives out agree with that call's."""
        self._prose, self._is_flat = signature.reading.prose, signature.wrapper.is_kernel
        self._rank = signature.stated_rank
        tensors = [p for p in signature.parameters.values() if p.required and p.kind == "tensor"]
        floats = [p for p in tensors if not p.holds_indices] or tensors
        floats = [p for p in floats if not conventions.suggests_vector(p.name)] or floats
        known = (p for p in floats if p.usage.least_rank or p.usage.axis_names)
        self.primary = next(itertools.chain(filter(self._rank, floats), known, floats), None)
        self._sizes: dict[str, int] = {}
        self._used: set[int] = set()
        self._model: Tensor | None = None
        for name, value in call.arguments.items() if call else ():
            if isinstance(value, Tensor):
                names = self._axis_names(signature.parameters[name], len(value.shape))
                self._sizes |= {each: value.shape[axis] for axis, each in names.items()}
                self._used |= set(value.shape)
                if signature.parameters[name] is self.primary:
                    self._model = value

    def value(self, parameter: Parameter) -> Value:
        name, usage = parameter.name, parameter.usage
        match parameter.kind:
            case "tensor":
                return self.tensor(parameter)
            case "tensors":
                return [self.tensor(parameter)] * 3
            case "integers" if conventions.suggests_axes(name):
                return tuple(range(-max(usage.items, 1), 0))
            case "integers":
                trailing = self._model.shape[-max(usage.items, 1) :] if self._model else (8,)
                return trailing if name.endswith("shape") else (8,) * usage.items
            case "object" if parameter.maker and parameter.maker.arguments is not None:
                fields = (each for each in parameter.fields if each.required)
                return replace(parameter.maker, arguments={f.name: self.value(f) for f in fields})
            case "object":
                return parameter.maker
            case "flag":
                return False
            case "integer":
                return self._integer(parameter)
            case "float":
                return next(filter(None, map(conventions.usual_float, [name, *usage.aliases])), 0.5)
            case "text":
                return next((each for each in usage.choices if isinstance(each, str)), "none")
            case "dtype" if self._is_flat:
                return Named("triton.dtype", "float32")
            case "dtype":
                return Named("torch.dtype", "float32")
            case "device":
                return Named("torch.device", "cuda")
        return None

    def tensor(self, parameter: Parameter) -> Tensor:
        model = self._model.shape if self._model else ()
        rank = 1 if self._is_flat else self._rank(parameter)
        if rank is None:
            rank = self._likely_rank(parameter, len(model))
        names = self._axis_names(parameter, rank)
        # An index tensor goes with the rows of the first tensor, and others with its columns.
        inherited = model[:rank] if parameter.holds_indices or rank > 1 else model[-rank:]
        inherited = inherited if len(inherited) == rank else ()
        roles = [_role(names.get(a), a, rank, parameter.holds_indices) for a in range(rank)]
        shape = tuple(
            self._size(names.get(axis), role, rank, inherited[axis] if inherited else None)
            for axis, role in enumerate(roles)
        )
        floats = self._model.dtype if self._model and not self._model.holds_indices else "float32"
        tensor = Tensor.dense(floats, shape)
        if parameter.holds_indices:
            tensor = Tensor.dense("int64", shape, 0)
        self._model = self._model or tensor
        return tensor

    def _likely_rank(self, parameter: Parameter, model_rank: int) -> int:
        least = parameter.usage.least_rank
        if not model_rank:
            only_first = least == 1 and set(parameter.usage.axis_names) == {0}
            return max(least, parameter.usage.viewed_rank, 1 if only_first else 2)
        if least <= 1 and any(map(conventions.suggests_vector, parameter.usage.aliases)):
            return 1
        return max(least, 1 + parameter.usage.has_rows if parameter.holds_indices else model_rank)

    def _axis_names(self, parameter: Parameter, rank: int) -> dict[int, str]:
        documented = conventions.documented_axes(self._prose, parameter.name) or []
        names = dict(enumerate(documented)) if len(documented) == rank else {}
        stated = parameter.usage.axis_names.items()
        return names | {axis % rank: name for axis, name in stated if -rank <= axis < rank}

    def _size(self, name: str | None, role: AxisKind, rank: int, inherited: int | None) -> int:
        if name is not None and name.isdigit():
            return int(name)
        if name in self._sizes:
            return self._sizes[name]
        if name is None and inherited is not None:
            return inherited
        first = (_FLAT,) if rank == 1 else (_ROW,) if rank == 2 and role == "width" else ()
        pool = (*(first if self._model is None else ()), *_SIZES[role])
        size = next((each for each in pool if each not in self._used), pool[0])
        self._used.add(size)
        if name is not None:
            self._sizes[name] = size
        return size

    def _integer(self, parameter: Parameter) -> int:
        for name in parameter.usage.aliases:
            if name in self._sizes:
                return self._sizes[name]
            if (usual := conventions.usual_integer(name)) is not None:
                return usual
        return _ROW if self._is_flat else 4


def _role(name: str | None, axis: int, rank: int, holds_indices: bool) -> AxisKind:
    role = conventions.role_of(name) if name else None
    if axis == rank - 1:
        # Rows of indices are short: the experts of a token, or the pages of a sequence.
        return (role or "count") if holds_indices and rank > 1 else "width"
    if role and rank > 2:
        return role
    if axis == 0 and rank > 2:
        return "batch"
    return "length" if axis == rank - 2 else "heads"


def _kind(name: str, usage: Usage, annotation: str, default: Any) -> ParameterKind:
    if "Tensor" in annotation:
        return (
            "tensors"
            if re.match(r"(typing\.)?(list|tuple|sequence)\[", annotation, re.I)
            else "tensor"
        )
    if default is None and re.search(r"(list|tuple|sequence)\[int", annotation, re.I):
        usage.items = usage.items or 2
        return "integers"
    stated = type(default).__name__ if default is not None else annotation
    kinds: dict[str, ParameterKind] = {
        "bool": "flag",
        "float": "float",
        "int": "integer",
        "str": "text",
    }
    kinds |= {"Literal": "text", "dtype": "dtype", "device": "device"}
    if found := re.search(rf"\b({'|'.join(kinds)})\b", stated):
        return kinds[found[1]]
    if stated and "Any" not in stated:
        return "other"
    return "tensor" if usage.tensor else _kind_by_use(name, usage)


def _kind_by_use(name: str, usage: Usage) -> ParameterKind:
    is_listed = usage.iterated and conventions.suggests_axes(name)
    if usage.items or name.endswith("shape") or is_listed:
        return "integers"
    if any(isinstance(choice, str) for choice in usage.choices):
        return "text"
    if name.endswith(("dtype", "device")):
        return "dtype" if name.endswith("dtype") else "device"
    if usage.counts or conventions.suggests_count(name):
        return "integer"
    if any(conventions.usual_float(alias) for alias in usage.aliases):
        return "float"
    if usage.flag or conventions.suggests_flag(name):
        return "flag"
    if usage.optional:
        return "other"
    is_integer = conventions.usual_integer(name) is not None or usage.choices
    return "integer" if is_integer or len(usage.aliases) > 1 else "tensor"


def _plain(default: Any) -> Value:
    try:
        return Describer(None).value(default)
    except Indescribable:
        return None


def _differentiable(value: Value, call: Call) -> Value:
    if isinstance(value, Tensor):
        takes_grad = call.gradients is not None and not value.holds_indices
        return replace(value, requires_grad=takes_grad)
    return [_differentiable(item, call) for item in value] if isinstance(value, list) else value
