"""The values that the evidence prefers, and the first call that they make up."""

import ast
import itertools
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from maskwright.launches.evidence.names import AxisKind, preferred
from maskwright.launches.evidence.parameters import Parameter, Signature
from maskwright.launches.evidence.prose import asks_for_multiples
from maskwright.launches.families.family import Evidence, Family
from maskwright.model.call import Call, Named, Tensor, Value
from maskwright.model.sizes import Condition, Size
from maskwright.model.traces import Role

# No size is a multiple of 16, and each leaves a ragged tail. Widths are multiples of 8, which
# packed types and descriptors need and hardly any wrapper troubles to say.
_SIZES: dict[AxisKind, tuple[int, ...]] = {
    "batch": (2, 5, 7),
    "heads": (3,),
    "count": (5, 7),
    "length": (137, 83, 45, 101, 59),
    "width": (88, 40, 24, 56, 72, 104),
}
_ROW, _FLAT, _TILE, _PROGRAMS = 200, 2600, 64, 3
_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul"}
_OPERATORS |= dict.fromkeys((ast.Div, ast.FloorDiv), "floordiv")


def first_call(signature: Signature, empty: Call) -> Family:
    """`empty` names the function, and says whether a backward pass follows."""
    call, values = empty, Values(signature)
    if signature.is_kernel:
        call = replace(call, grid=(_PROGRAMS,) * signature.reading.grid_rank)
    needed = [p for p in signature.parameters.values() if p.required or signature.is_kernel]
    # Sizes are given out to the best understood tensor first.
    for parameter in sorted(needed, key=lambda each: each is not values.primary):
        # Sizes are fitted to each other far more surely without packed sequences, which come later.
        is_packing = parameter.holds_indices and preferred("role", parameter.name) == "offsets"
        is_given = parameter.required and not (is_packing and parameter.usage.optional)
        value = values.usual(parameter) if is_given else parameter.default
        call = signature.with_value(call, parameter.name, value)
    return with_evidence(signature, Family(call))


def with_evidence(signature: Signature, family: Family) -> Family:
    """With what the code says of its arguments. Made-up index tensors get contents by name."""
    reading, known = signature.reading, signature.leaves
    flags = (each for each in known.values() if each.usage.promises)
    evidence = Evidence(
        tuple(reading.preconditions),
        settled=family.evidence.settled,
        has_callers=reading.has_callers,
        is_vouched=any(signature.value_of(family.call, each.name) is True for each in flags),
        asks_for_multiples=bool(reading.node and asks_for_multiples(reading.node)),
    )
    if family.is_real:
        return replace(family, evidence=evidence)
    named = {n: Role(preferred("role", n.rpartition(".")[2]) or "indices") for n in family.tensors}
    family = family.with_roles({**named, **family.roles})
    ranks = {name: known[name].usage.rank for name in family.tensors if name in known}
    guessed = tuple(
        name for name, rank in ranks.items() if rank is None and name not in family.given
    )
    stated = tuple(_stated(signature, family))
    return replace(family, evidence=evidence._replace(shapes=stated, guessed_ranks=guessed))


def _stated(signature: Signature, family: Family) -> Iterator[Condition]:
    """That the tensors have the shapes which prose or callers give them."""
    known: dict[str, Size] = {name: Size.symbol(name) for name in family.integers}
    axes = [
        pair
        for name, layout in family.layouts.items()
        if name in signature.leaves
        for pair in zip(
            _shape(signature.leaves[name], len(layout.shape)), layout.shape, strict=False
        )
    ]
    for text, size in axes:
        if text.isidentifier() and text != "_":
            known.setdefault(text, size)
    for text, size in axes:
        if (wanted := _evaluated(text, known.__getitem__)) is not None and wanted != size:
            yield size.equals(wanted)


class Values:
    """Gives equal sizes to axes of the same name, and distinct ones to others."""

    def __init__(self, signature: Signature, call: Call | None = None) -> None:
        """With a call, the values that it gives out agree with that call's."""
        self._signature = signature
        tensors = [p for p in signature.parameters.values() if p.required and p.kind == "tensor"]
        floats = [p for p in tensors if not p.holds_indices] or tensors
        floats = [p for p in floats if preferred("rank", p.name) != 1] or floats
        stated = (p for p in floats if p.usage.rank)
        known = (p for p in floats if p.usage.least_rank or p.usage.axes)
        self.primary = next(itertools.chain(stated, known, floats), None)
        self._sizes: dict[str, int] = {}
        self._used: set[int] = set()
        self._model: Tensor | None = None
        for name, value in call.leaves() if call else ():
            if type(value) is int and value > 0:
                self._sizes[name] = value
            elif isinstance(value, Tensor) and (parameter := signature.leaves.get(name)):
                names = _axis_names(parameter, len(value.shape))
                self._sizes |= {each: value.shape[axis] for axis, each in names.items()}
                self._used |= set(value.shape)
                self._model = value if parameter is self.primary else self._model

    def usual(self, parameter: Parameter) -> Value:
        name, usage = parameter.name, parameter.usage
        passed = [each for each in usage.passed if each or parameter.kind != "integer"]
        match parameter.kind:
            case "tensor":
                return self.tensor(parameter)
            case "tensors":
                return [self.tensor(parameter)] * max(usage.items, 3 if usage.items < 2 else 0)
            case "integers" if preferred("others", name):
                return tuple(range(-max(usage.items, 1), 0))
            case "integers":
                trailing = self._model.shape[-max(usage.items, 1) :] if self._model else (8,)
                return trailing if name.endswith("shape") else (8,) * usage.items
            case "object" if parameter.maker and parameter.maker.arguments is None:
                return parameter.maker
            case "object":
                given = parameter.fields.items()
                fields = {n: self.usual(f) if f.required else f.default for n, f in given}
                return replace(parameter.maker, arguments=fields) if parameter.maker else fields
            case "flag":
                return False
            case "integer":
                return self._integer(parameter, [each for each in passed if type(each) is int])
            case "float":
                return preferred("float", *usage.aliases) or 0.5
            case "text":
                return next((each for each in (*passed, *usage.choices) if type(each) is str), "")
            case "dtype":
                kind = "triton.dtype" if self._signature.is_kernel else "torch.dtype"
                return Named(kind, next(iter(usage.dtypes), "float32"))  # type: ignore[arg-type]
            case "device":
                return Named("torch.device", "cuda")
        return None

    def tensor(self, parameter: Parameter, rank: int | None = None) -> Tensor:
        model, is_index = self._model.shape if self._model else (), parameter.holds_indices
        rank = self._rank(parameter, len(model)) if rank is None else rank
        names = _axis_names(parameter, rank)
        # An index tensor goes with the rows of the first tensor, and others with its columns.
        inherited = model[:rank] if is_index or rank > 1 else model[-rank:]
        inherited = inherited if len(inherited) == rank else (0,) * rank
        shape = tuple(
            self._size(names.get(axis), _axis_kind(names.get(axis), axis, rank, is_index), rank, n)
            for axis, n in enumerate(inherited)
        )
        is_half = self._model and self._model.dtype in ("float16", "bfloat16")
        usual = self._model.dtype if self._model and is_half else "float32"
        is_free = not parameter.dtype or usual in parameter.usage.dtypes
        tensor = Tensor.made_up(usual if is_free else parameter.dtype or usual, shape)
        self._model = self._model or tensor
        return tensor

    def _rank(self, parameter: Parameter, model_rank: int) -> int:
        usage, least = parameter.usage, parameter.usage.least_rank
        if self._signature.is_kernel or usage.rank is not None:
            return 1 if self._signature.is_kernel else usage.rank or 0
        likely = [*usage.likely_ranks, preferred("rank", *usage.aliases) or -1]
        if model_rank:
            likely.append(1 if parameter.holds_indices else model_rank)
        else:
            likely.append(1 if parameter.holds_indices or (least, [*usage.axes]) == (1, [0]) else 2)
        return next((each for each in likely if each >= least), least)

    def _size(self, name: str | None, kind: AxisKind, rank: int, inherited: int) -> int:
        if name and not name.isidentifier():
            size = _evaluated(name, lambda part: self._named(part, preferred("axis", part) or kind))
            return max(size.constant, 1) if size else _SIZES[kind][0]
        if name is None and inherited:
            return inherited
        first = (
            (_FLAT,)
            if rank == 1 and kind == "width"
            else (_ROW,)
            if rank == 2 and kind == "width"
            else ()
        )
        return self._named(name, kind, first if self._model is None else ())

    def _named(self, name: str | None, kind: AxisKind, first: tuple[int, ...] = ()) -> int:
        given = self._signature.parameters.get(name or "")
        if name not in self._sizes and given and given.kind == "integer":
            self._sizes[given.name] = self._integer(given, []) if given.required else given.default  # type: ignore[assignment]
        if size := self._sizes.get(name or ""):
            return size
        pool = (*first, *_SIZES[kind])
        size = next((each for each in pool if each not in self._used), pool[0])
        self._used.add(size)
        self._sizes |= {name: size} if name else {}
        return size

    def _integer(self, parameter: Parameter, passed: list[int]) -> int:
        usage = parameter.usage
        known = (self._sizes.get(name) for name in usage.aliases)
        tile = _TILE if usage.is_tile else None
        options = (*known, *passed, preferred("integer", *usage.aliases), tile)
        usual = _ROW if self._signature.is_kernel else 4
        return next((each for each in options if each is not None), usual)


def _shape(parameter: Parameter, rank: int) -> tuple[str, ...]:
    return next((each for each in parameter.usage.shapes if len(each) == rank), ())


def _axis_names(parameter: Parameter, rank: int) -> dict[int, str]:
    names = {axis: name for axis, name in enumerate(_shape(parameter, rank)) if name != "_"}
    in_code = {axis % rank: n for axis, n in parameter.usage.axes.items() if -rank <= axis < rank}
    return names | in_code | {axis: n for axis, n in names.items() if not n.isidentifier()}


def _axis_kind(name: str | None, axis: int, rank: int, holds_indices: bool) -> AxisKind:
    kind: AxisKind | None = preferred("axis", name or "")
    if axis == rank - 1:
        # Rows of indices are short: the experts of a token, or the pages of a sequence.
        return ((kind or "count") if rank > 1 else "length") if holds_indices else "width"
    if kind and rank > 2:
        return kind
    if axis == 0 and rank > 2:
        return "batch"
    return "length" if axis == rank - 2 else "heads"


def _evaluated(text: str, named: Callable[[str], Any]) -> Any:
    """The value of an axis such as `2 * heads + 1`; None if it is no such arithmetic."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int(number)):
                return Size.of(number)
            case ast.Name(id=name):
                return Size.of(named(name))
            case ast.BinOp(left=left, op=op, right=right):
                return getattr(operator, _OPERATORS[type(op)])(value(left), value(right))
        raise KeyError(text)

    with suppress(KeyError, SyntaxError):
        return value(ast.parse(text, mode="eval").body)
    return None
