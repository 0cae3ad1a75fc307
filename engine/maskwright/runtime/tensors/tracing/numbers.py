"""Numbers that know their origin. A comparison adds to the path, and an escape pins the value."""

from __future__ import annotations

import dis
import math
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from types import FrameType, GenericAlias
from typing import Any, NamedTuple

import numpy as np
import torch

from maskwright.model.sizes import COMPARISONS, TRUE, Atom, Condition, Size, applied
from maskwright.model.traces import FREE, Guard, is_free
from maskwright.runtime.tensors.branches import caller, passing_truth
from maskwright.runtime.tensors.tracing.lookups import Memoised, numbers_in, searched_by
from maskwright.runtime.tensors.uses import only_checked

_CONTAINS = dis.opmap["CONTAINS_OP"]


class Path:
    """The symbols of one call, and what its host code has found out about them."""

    def __init__(self, values: Mapping[Atom, int]) -> None:
        self.values = dict(values)
        self._positive = {symbol for symbol, value in values.items() if value > 0}
        self.guards: dict[Condition, Guard] = {}  # the latest one last
        self.floats: set[str] = set()  # the float arguments that decided something
        self.follows_data = False  # something that no condition on the arguments states did
        self.is_open = True  # afterwards its numbers, which a cache may keep, are constants

    def guard(self, condition: Condition, holds: bool = True, is_pin: bool = False) -> bool:
        known = condition if holds else ~condition
        if self.is_open and not self._is_plain(known):
            frame = caller()
            is_certain = not is_pin and _is_asserted(frame)
            if is_free(known) and is_certain:
                return holds
            self.follows_data |= is_free(known)
            earlier = self.guards.pop(known, Guard(known))
            is_branch = not is_pin and (frame is sys._getframe(3) or earlier.is_branch)
            place = frame.f_code.co_filename, frame.f_lineno
            self.guards[known] = Guard(
                known, *place, is_branch, is_pin, is_certain or earlier.is_certain
            )
        return holds

    def read_data(self) -> None:
        """Note that the running code gets a value which the tracer does not follow."""
        self.follows_data = self.follows_data or not only_checked(caller())

    def _is_plain(self, condition: Condition) -> bool:
        """Whether it follows from sizes being positive."""
        terms = condition.size.terms
        is_growing = all(factor > 0 for term, factor in terms.items() if term) and all(
            atom in self._positive or atom.op == "next_power_of_2"
            for atom in condition.size.factors
        )
        least = {">=": 0, "!=": 1}.get(condition.op)
        return condition == TRUE or (
            least is not None and is_growing and sum(terms.values()) >= least
        )

    def number(self, size: Size, value: int | None = None) -> Any:
        value = size.value(self.values) if value is None else value
        return value if size.constant is not None else TracedInt(value, size, self)

    def free(self, value: int, is_size: bool = True) -> Any:
        """A number of which nothing is known, but that a size is not negative."""
        symbol = Atom(f"{FREE}{len(self.values)}")
        self.values[symbol] = value
        if is_size:
            sign = Size.of(symbol).at_least(0)
            self.guards[sign] = Guard(sign, is_certain=True)
        return self.number(Size.of(symbol), value)


def _is_asserted(frame: FrameType) -> bool:
    """A test with `in` is left out, since it has several ways to pass."""
    return frame.f_code.co_code[frame.f_lasti] != _CONTAINS and passing_truth(frame) is not None


class TracedInt(torch.SymInt):  # type: ignore[misc]
    """torch hands a SymInt to the tracer untouched, where it would unpack any other class."""

    __class__ = property(lambda self: int)  # for `isinstance`

    def __init__(self, value: int, size: Size, path: Path) -> None:
        self.value, self.size, self.path = value, size, path

    def __index__(self) -> int:
        self.path.guard(self.size.equals(self.value), is_pin=True)
        return self.value

    __int__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        if not self.path.is_open:
            return hash(self.value)
        container = searched_by(sys._getframe(1))
        if type(container) is Memoised:
            return id(self)  # a miss, so that the function runs and its tests are seen
        keys = numbers_in(container)
        if keys is None or any(type(key) is int and key == self.value for key in keys):
            return hash(int(self))
        for key in sorted(keys, key=plain):  # a lookup that misses compares nothing
            bool(self == key)
        return hash(self.value)

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __invert__(self) -> Any:
        return -1 - self

    def __pos__(self, *digits: int) -> Any:
        return round(int(self), *digits) if digits else self

    __round__ = __floor__ = __ceil__ = __trunc__ = __pos__

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __repr__(self) -> str:
        return repr(_for_text(self))

    def __format__(self, spec: str) -> str:
        return format(_for_text(self), spec)

    def __deepcopy__(self, cache: Any) -> TracedInt:
        return self

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return int, (int(self),)

    def bit_length(self) -> int:
        bits, magnitude = self.value.bit_length(), abs(self)
        self.path.guard(size_of(magnitude).at_least((1 << bits) >> 1))
        self.path.guard(size_of(magnitude).below(1 << bits))
        return bits

    def __getattr__(self, name: str) -> Any:
        getattr(int, name)
        return getattr(int(self), name)


class TracedFloat(torch.SymFloat):  # type: ignore[misc]
    """It pins the numbers that it was made of only if it decides something."""

    __class__ = property(lambda self: float)

    def __init__(self, value: float, parts: Iterable[Any], is_ratio: bool = False) -> None:
        self.value, self.parts, self.is_ratio = value, tuple(parts), is_ratio

    def __float__(self) -> float:
        for part in self.parts:
            float(part)
        return self.value

    def __floor__(self) -> Any:
        return self.parts[0] // self.parts[1] if self.is_ratio else math.floor(float(self))

    def __ceil__(self) -> Any:
        if self.is_ratio and self.parts[1] > 0:
            return (self.parts[0] - 1) // self.parts[1] + 1
        return math.ceil(float(self))

    def __neg__(self) -> Any:
        return TracedFloat(-self.value, [self])

    def __hash__(self) -> int:
        return hash(float(self))

    def __repr__(self) -> str:
        return repr(_for_text(self))

    def __format__(self, spec: str) -> str:
        return format(_for_text(self), spec)


class FloatArgument(NamedTuple):
    """The only part of a TracedFloat that the call was given."""

    name: str
    path: Path

    def __float__(self) -> float:
        self.path.floats.add(self.name)
        return 0.0


_TRACED = (TracedInt, TracedFloat)


class _AsType(type):
    def __call__(cls, *args: Any) -> Any:
        return args[0].__class__ if len(args) == 1 and type(args[0]) in _TRACED else type(*args)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, type)


class Type(type, metaclass=_AsType):
    """`type` for traced code: `type(n) is int` must hold, as it does with plain numbers."""

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]


class Conversion:
    """Carries a traced number past `int(n)`, which must return a plain one."""

    def __init__(self) -> None:
        self._held: list[TracedInt] = []

    def before(self, value: Any) -> Any:
        self._held = [value] if is_traced(value) else []
        return value.value if self._held else value

    def after(self, result: Any) -> Any:
        held, self._held = self._held, []
        return held[0] if held and result is held[0].value else result


def _for_text(number: Any) -> Any:
    """Text may be a key, or be parsed again, unless it is only shown."""
    return number.value if only_checked(caller()) else pinned(number)


def is_traced(value: Any) -> bool:
    return type(value) is TracedInt and value.path.is_open


def may_refuse_tracing(error: BaseException | None) -> bool:
    """Whether plain numbers might not have raised it."""
    names_ours = any(kind.__name__ in str(error) for kind in _TRACED)
    return isinstance(error, TypeError | AttributeError) or names_ours


def size_of(number: Any) -> Size:
    return number.size if is_traced(number) else Size.of(operator.index(number))


def plain(value: Any, unwrap: Callable[[Any], Any] = operator.attrgetter("value")) -> Any:
    """An argument with ordinary numbers. Nothing is pinned, unless `unwrap` does it."""
    kind: Any = type(value)
    if kind in _TRACED:
        return unwrap(value)
    if kind is slice:
        return slice(*plain((value.start, value.stop, value.step), unwrap))
    if kind is dict:
        return {name: plain(item, unwrap) for name, item in value.items()}
    if kind is list or issubclass(kind, tuple):
        items = [plain(item, unwrap) for item in value]
        if any(map(operator.is_not, items, value)):
            return kind(*items) if hasattr(value, "_fields") else kind(items)
    return value


def pinned(value: Any) -> Any:
    return plain(value, lambda each: int(each) if type(each) is TracedInt else float(each))


def next_power_of_2(original: Callable[[int], int], n: Any) -> Any:
    if is_traced(n) and n > 0:
        return n.path.number(applied("next_power_of_2", n.size))
    return original(pinned(n))


def square_root(original: Callable[[float], float], x: Any) -> Any:
    return TracedFloat(original(x.value), [x]) if type(x) in _TRACED else original(x)


def as_json(original: Callable[[Any, Any], Any], encoder: Any, value: Any) -> Any:
    return pinned(value) if type(value) in _TRACED else original(encoder, value)


_RING = ("add", "sub", "mul")
_OF_FLOATS = (*_RING, "truediv", "pow")


def _on_integers(name: str, left: Any, right: Any, value: Any) -> Any:
    path = (left if is_traced(left) else right).path
    a, b = size_of(left), size_of(right)
    if name in COMPARISONS:
        return path.guard(COMPARISONS[name](a, b), value)
    if name in _RING or (name in ("floordiv", "mod") and right > 0):
        return path.number(getattr(operator, name)(a, b), value)
    if name == "floordiv":
        return -left // -right
    if name in ("lshift", "rshift"):
        return left * (1 << int(right)) if name == "lshift" else left // (1 << int(right))
    if name == "and" and b.constant is not None and right > 0 and right & (right + 1) == 0:
        return left % (right + 1)
    if name == "pow" and b.constant in range(5):
        return math.prod([left] * right)
    if name == "truediv":
        return TracedFloat(value, [left, right], is_ratio=True)
    pinned((left, right))
    return value


def _binary(name: str, swapped: bool) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        other = other.item() if isinstance(other, np.number) else other
        if not isinstance(other, int | float):
            return NotImplemented
        left, right = (other, self) if swapped else (self, other)
        value = getattr(operator, f"__{name}__")(plain(left), plain(right))
        if isinstance(left, int) and isinstance(right, int):
            is_live = is_traced(left) or is_traced(right)
            return _on_integers(name, left, right, value) if is_live else value
        if name in _OF_FLOATS and type(value) is float:
            return TracedFloat(value, [each for each in (left, right) if type(each) in _TRACED])
        pinned((left, right))
        return value

    return method


for _kind in _TRACED:
    for _name in (*_OF_FLOATS, "floordiv", "mod", "lshift", "rshift", "and", "or", "xor"):
        setattr(_kind, f"__{_name}__", _binary(_name, swapped=False))
        setattr(_kind, f"__r{_name}__", _binary(_name, swapped=True))
    for _name in COMPARISONS:
        setattr(_kind, f"__{_name}__", _binary(_name, swapped=False))
for _name in ("int", "bool", "abs", "round", "trunc", "pos"):
    setattr(
        TracedFloat,
        f"__{_name}__",
        lambda self, *rest, name=_name: getattr(float(self), f"__{name}__")(*rest),
    )
