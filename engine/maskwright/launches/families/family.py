"""The calls that differ from one only in their sizes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from maskwright.launches.families import index_data
from maskwright.model.call import Call, Tensor, Value
from maskwright.model.report import Span
from maskwright.model.sizes import LIMIT, ZERO, Atom, Condition, Size, product
from maskwright.model.traces import Role, SymbolicLayout, end_of, largest_of

_MOST_ELEMENTS, _MOST_INDICES = 1 << 27, 1 << 22  # unlike floats, indices take real memory


class Evidence(NamedTuple):
    """What the code around a function says of the calls that it is meant for."""

    preconditions: tuple[str, ...] = ()  # what all its callers test, as Python
    shapes: tuple[Condition, ...] = ()  # what prose and callers state
    guessed_ranks: tuple[str, ...] = ()  # the made-up tensors whose rank nothing states
    has_callers: bool = False
    settled: frozenset[Span] = frozenset()  # the sites that calls of its callers have reached
    is_vouched: bool = False  # a flag is set by which the caller promises round sizes
    asks_for_multiples: bool = False  # its docstring does


@dataclass(frozen=True)
class Family:
    """Each axis of each tensor is a symbol, as is each positive integer. Their names are Python."""

    call: Call
    roles: Mapping[str, Role] = field(default_factory=dict)
    required: tuple[Condition, ...] = ()  # what the wrapper or the compiler was seen to demand
    evidence: Evidence = field(default_factory=Evidence)
    is_real: bool = False  # it goes back to a call of the user's
    original: Call | None = None  # the user's call that it was made from, whatever has changed
    is_from_test: bool = False  # a test made that call
    roomy: frozenset[str] = frozenset()  # the tensors that the user made larger than is needed
    misread: frozenset[Condition] = frozenset()  # ties that the user's call does without
    shown: tuple[Condition, ...] = ()  # how the user's call relates sizes that the code does not

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {name: leaf for name, leaf in self.call.leaves() if isinstance(leaf, Tensor)}

    @cached_property
    def integers(self) -> dict[Atom, int]:
        leaves = self.call.leaves()
        return {Atom(name): leaf for name, leaf in leaves if type(leaf) is int and 0 < leaf < LIMIT}

    @cached_property
    def floats(self) -> set[str]:
        return {name for name, leaf in self.call.leaves() if type(leaf) is float}

    @cached_property
    def layouts(self) -> dict[str, SymbolicLayout]:
        return {name: _layout(name, tensor) for name, tensor in self.tensors.items()}

    @cached_property
    def contents(self) -> dict[Atom, int]:
        """The symbols of the index tensors' roles."""
        found = (index_data.measured(name, self.roles, self.tensors) for name in self.roles)
        return {symbol: value for each in found for symbol, value in (each or {}).items()}

    @cached_property
    def placeholders(self) -> set[Atom]:
        """The symbols of made-up index data, and the numbers of its sequences."""
        counts = (self.layouts[n].shape for n, role in self.roles.items() if role.kind == "offsets")
        return (
            set() if self.is_real else {*self.contents}.union(*(product(c).symbols for c in counts))
        )

    @cached_property
    def values(self) -> dict[Atom, int]:
        sizes: dict[Atom, int] = {}
        for name, tensor in self.tensors.items():
            shape, strides, _ = self.layouts[name]
            pairs = zip((*shape, *strides), (*tensor.shape, *tensor.strides), strict=True)
            sizes |= {size.atom: number for size, number in pairs if size.atom}
        return sizes | self.integers | self.contents

    @cached_property
    def domain(self) -> list[Condition]:
        """What holds of every call in it."""
        least = {s: int(s not in self.contents and n > 0) for s, n in self.values.items()}
        return [Size.of(symbol).at_least(number) for symbol, number in least.items()]

    @cached_property
    def disjoint(self) -> list[Condition]:
        """That the axes of each tensor keep their order in memory, and do not overlap."""
        found = (_without_overlap(self.tensors[n], layout) for n, layout in self.layouts.items())
        return [each for group in found for each in group if each.symbols]

    @cached_property
    def possible(self) -> list[Condition]:
        """What holds of those that `at` can make."""
        found = [*self.domain, *self.required, *self.disjoint]
        for name, layout in self.layouts.items():
            if name in self.roles:
                found += index_data.possible(name, self.roles, product(layout.shape))
        return [each for each in found if each.symbols <= self.values.keys()]

    @cached_property
    def expected(self) -> list[Condition]:
        """Those of `shown` that still speak of its arguments."""
        return [each for each in self.shown if each.symbols <= self.values.keys()]

    @property
    def is_unlike_user(self) -> bool:
        return not all(each.holds(self.values) for each in self.expected)

    @cached_property
    def given(self) -> dict[str, Tensor]:
        """The tensors of the user's call."""
        return (
            Family(self.original).tensors if self.original else self.tensors if self.is_real else {}
        )

    @property
    def has_own_indices(self) -> bool:
        """Whether its integer tensors hold what the user's did."""
        indices = ((n, t) for n, t in self.tensors.items() if t.holds_indices)
        return self.is_real and all(t.data == self.given.get(n, t).data for n, t in indices)

    @property
    def is_packed_whole(self) -> bool:
        """Whether its offsets, if any, end where the first float tensor does, as a single batch."""
        shape = next((t.shape for t in self.tensors.values() if not t.holds_indices), None)
        ends = [end_of(name, role) for name, role in self.roles.items() if role.kind == "offsets"]
        length = next((n for n in shape or () if n > 1), 1)
        return not (shape and ends) or any(end.value(self.values) == length for end in ends)

    def owner_of(self, symbol: Atom) -> str:
        """The tensor whose size or stride a symbol is, if any."""
        name = symbol.rpartition(".")[0]
        return name if name in self.tensors and symbol not in self.contents else ""

    def at(self, changes: Mapping[Atom, int]) -> Family | None:
        """The family around another of its calls; None if that one is too large to make."""
        values = {**self.values, **changes}
        moved = {symbol for symbol, old in self.values.items() if values[symbol] != old}
        counts = {name: product(each.shape).value(values) for name, each in self.layouts.items()}
        if moved and any(
            not 0 < count <= (_MOST_INDICES if self.tensors[name].data else _MOST_ELEMENTS)
            for name, count in counts.items()
        ):
            return None

        def changed(name: str, leaf: Value) -> Value:
            if not isinstance(leaf, Tensor):
                return values[Atom(name)] if name in self.integers else leaf
            shape, strides = (
                tuple(s.value(values) for s in each) for each in self.layouts[name][:2]
            )
            resized = leaf.resized(shape)
            if name in self.roles:
                return index_data.filled(name, resized, self.roles, values)
            return resized if resized.data else replace(resized, strides=strides)

        found = replace(self, call=self.call.with_leaves(changed)) if moved else self
        return found if found.contents.keys() >= self.contents.keys() else None

    def with_call(self, call: Call) -> Family:
        """With other arguments. What was known of those that changed their rank is dropped."""
        other = Family(call)
        roles = {n: r for n, r in self.roles.items() if _holds_indices(other.tensors, n, r)}
        same = {n for n, t in other.tensors.items() if _rank(self.tensors.get(n)) == len(t.shape)}
        known = {s for s in self.values if self.owner_of(s) in same or s in other.integers}
        required = tuple(each for each in self.required if each.symbols <= known)
        shown = tuple(c for c in self.shown if c.symbols <= known | self.contents.keys())
        return replace(self, call=call, required=required, shown=shown, roles={}).with_roles(roles)

    def with_roles(self, roles: Mapping[str, Role]) -> Family:
        """Made-up contents follow the roles. The user's own keep the roles that they play."""
        roles = {n: r for n, r in roles.items() if _holds_indices(self.tensors, n, r)}
        failing = [name for name in roles if not index_data.measured(name, roles, self.tensors)]
        if self.is_real:
            return replace(self, roles={n: r for n, r in roles.items() if n not in failing})
        roles = {n: r for n, r in roles.items() if self.tensors[n].numel <= _MOST_INDICES}
        if roles == self.roles and not failing:
            return self
        values = dict(_first_values(roles, self.tensors)) | replace(self, roles=roles).contents

        def changed(name: str, leaf: Value) -> Value:
            is_index = isinstance(leaf, Tensor) and name in roles
            return index_data.filled(name, self.tensors[name], roles, values) if is_index else leaf

        found = replace(self, call=self.call.with_leaves(changed))
        kept = {n: r for n, r in roles.items() if index_data.measured(n, roles, found.tensors)}
        return replace(found, roles=kept)


def _layout(name: str, tensor: Tensor) -> SymbolicLayout:
    """A stride follows from the axes inside it, unless they leave a gap."""
    shape = tuple(Size.symbol(f"{name}.shape[{axis}]") for axis in range(len(tensor.shape)))
    strides, step, number = [ZERO] * len(shape), Size.of(1), 1
    for axis in _inside_out(tensor):
        if tensor.strides[axis] != number:
            step, number = Size.symbol(f"{name}.stride({axis})"), tensor.strides[axis]
        strides[axis], step, number = step, step * shape[axis], number * tensor.shape[axis]
    return SymbolicLayout(shape, tuple(strides), name)


def _inside_out(tensor: Tensor) -> list[int]:
    moving = (axis for axis, stride in enumerate(tensor.strides) if stride)
    return sorted(moving, key=lambda axis: (tensor.strides[axis], tensor.shape[axis] > 1, -axis))


def _without_overlap(tensor: Tensor, layout: SymbolicLayout) -> Iterator[Condition]:
    span = Size.of(1)
    for axis in _inside_out(tensor):
        yield layout.strides[axis].at_least(span)
        span = layout.strides[axis] * layout.shape[axis]


def _rank(tensor: Tensor | None) -> int:
    return len(tensor.shape) if tensor else -1


def _holds_indices(tensors: Mapping[str, Tensor], name: str, role: Role) -> bool:
    found = (tensors.get(each) for each in (name, role.lengths, role.prefixes) if each)
    return all(each and each.dtype in ("int32", "int64") and each.numel for each in found)


def _first_values(
    roles: Mapping[str, Role], tensors: Mapping[str, Tensor]
) -> Iterator[tuple[Atom, int]]:
    """Small, since host code may index with them before anything is known of their range."""
    for name, role in roles.items():
        yield largest_of(name, role).factors[0], 1 if role.kind in ("indices", "prefixes") else 5
        yield end_of(name, role).factors[0], 3 * tensors[name].numel
