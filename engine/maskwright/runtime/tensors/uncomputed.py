"""Numbers and arrays that host code holds although nobody has computed them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from maskwright.model.reasons import Reason
from maskwright.runtime.errors import UnknownValue
from maskwright.runtime.tensors.branches import caller, passing_truth
from maskwright.runtime.tensors.uses import only_checked


class Uncomputed(float):
    """A lazy number. It passes checks, and is computed once it is a size or an index."""

    compute: Callable[[], Any]  # raises UnknownValue
    agreed: Any  # its value if kernels agree with their references, or None
    integral: bool

    # For a measure of an error: told how to find out whether a check that was made to pass does.
    on_forced: Callable[[Callable[[], bool]], None] | None = None

    def __new__(
        cls, compute: Callable[[], Any], agreed: Any = None, integral: bool = False
    ) -> Uncomputed:
        self = super().__new__(cls, math.nan if agreed is None else agreed)
        self.compute, self.agreed, self.integral = compute, agreed, integral
        return self

    def __bool__(self) -> bool:
        passing = passing_truth(caller())
        if passing is None and self.agreed is None:
            return bool(self.compute())
        truth = bool(self.agreed) if passing is None else passing
        if self.on_forced:
            self.on_forced(lambda: bool(self.compute()) == truth)
        return truth

    def _number(self) -> float:
        number: float = self.compute()
        return number

    def __int__(self) -> int:
        return int(self._number())

    def __index__(self) -> int:
        return operator.index(self.compute())

    def __trunc__(self) -> int:
        return int(self)

    def __floor__(self) -> int:
        return math.floor(self._number())

    def __ceil__(self) -> int:
        return math.ceil(self._number())

    def __round__(self, digits: Any = None) -> Any:
        return round(self.compute()) if digits is None else _combined(round, self, digits)

    def __abs__(self) -> Uncomputed:
        return _combined(abs, self)

    def __neg__(self) -> Uncomputed:
        return _combined(operator.neg, self)

    def __format__(self, spec: str) -> str:
        return "<not computed>"

    def __repr__(self) -> str:
        return "<not computed>"

    def __hash__(self) -> int:
        return hash(self.compute())

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return float, (math.nan,)


def computed(value: Any) -> Any:
    return value.compute() if isinstance(value, Uncomputed) else value


def _combined(function: Callable[..., Any], *operands: Any) -> Uncomputed:
    integral = function is not operator.truediv and all(
        each.integral if isinstance(each, Uncomputed) else isinstance(each, int)
        for each in operands
    )
    agreed = _agreed(function, operands)
    result = Uncomputed(lambda: function(*map(computed, operands)), agreed, integral)
    result.on_forced = next(filter(None, (getattr(o, "on_forced", None) for o in operands)), None)
    return result


def _agreed(function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
    values = [each.agreed if isinstance(each, Uncomputed) else each for each in operands]
    if function in (operator.truediv, operator.mul) and values[0] == 0:
        return 0.0
    try:
        return None if any(value is None for value in values) else function(*values)
    except ArithmeticError:
        return None


def _binary(function: Callable[..., Any], swapped: bool = False) -> Callable[..., Any]:
    def method(self: Uncomputed, other: Any) -> Any:
        if isinstance(other, int | float | np.number):
            return _combined(function, *((other, self) if swapped else (self, other)))
        if function is operator.eq and (passing := passing_truth(caller())) is not None:
            return passing  # against `pytest.approx`, say
        return NotImplemented

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Uncomputed, f"__{_name}__", _binary(getattr(operator, _name)))
    setattr(Uncomputed, f"__r{_name}__", _binary(getattr(operator, _name), swapped=True))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Uncomputed, f"__{_name}__", _binary(getattr(operator, _name)))


class SkippedArray(np.ndarray):
    """A tensor's values, or NaNs in their place, that pass the checks that they meet."""

    reason: Reason | None = None  # why the values are placeholders; None where they are real

    def __array_finalize__(self, source: Any) -> None:
        self.reason = getattr(source, "reason", None)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options:
            options["out"] = tuple(map(_plain, options["out"]))
        with np.errstate(all="ignore"):
            result = getattr(ufunc, method)(*map(_plain, inputs), **options)
        reason = next(filter(None, (getattr(x, "reason", None) for x in (self, *inputs))), None)
        return (
            skipped_array(result, reason) if isinstance(result, np.ndarray | np.generic) else result
        )

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.allclose, np.array_equal, np.array_equiv):
            if (passing := passing_truth(caller())) is not None or only_checked(caller()):
                return passing is not False
            _require_real(*args[:2])
            return function(*map(_plain, args), **kwargs)
        if function in (np.nonzero, np.flatnonzero, np.argwhere, np.argsort, np.argmax, np.argmin):
            _require_real(self)
        return super().__array_function__(function, types, args, kwargs)

    def __getitem__(self, index: Any) -> Any:
        picked = super().__getitem__(index)
        return skipped_array(picked, self.reason) if self.reason else picked

    def __repr__(self) -> str:
        return "<not computed>" if self.reason else repr(_plain(self))

    __str__ = __repr__

    def __bool__(self) -> bool:
        passing = passing_truth(caller())
        if passing is not None:
            return passing
        _require_real(self)
        return bool(_plain(self))

    def __int__(self) -> int:
        _require_real(self)
        return int(_plain(self))

    def __index__(self) -> int:
        _require_real(self)
        return operator.index(_plain(self))

    def item(self, *index: Any) -> Any:
        return self._escaping().item(*index)

    def tolist(self) -> Any:
        return self._escaping().tolist()

    def _escaping(self) -> Any:
        """A NaN shows that it is no real value, but what is computed from it may not."""
        if self.dtype.kind != "f" and not only_checked(caller()):
            _require_real(self)
        return _plain(self)


def _require_real(*values: Any) -> None:
    for value in values:
        if isinstance(value, SkippedArray) and value.reason:
            raise UnknownValue(value.reason)


def skipped_array(values: Any, reason: Reason | None) -> SkippedArray:
    array = np.asarray(values).view(SkippedArray)
    array.reason = reason
    return array


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, SkippedArray) else value
