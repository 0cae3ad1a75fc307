"""What a comparison would give if each kernel's result matched its reference and were finite.

Such a value is the same for every element. It lets a test pass, and never stands in for data.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch

from maskwright.runtime.tensors.allocation import skipped_version
from maskwright.runtime.tensors.operators import names

# `a - b` is ordinary arithmetic too. Only its magnitude is taken for an error.
DIFFERENCE = object()

_KEEPING = names("_to_copy clone max min amax amin mean median any all sqrt abs")
_KEEPING_ZERO = names("sum nansum count_nonzero linalg_vector_norm norm pow mul div std var")
_MAGNITUDES = names("abs pow linalg_vector_norm norm")
_OF_PAIRS = {
    "sub": DIFFERENCE,
    "eq": True,
    "ne": False,
    "dist": 0.0,
    "mse_loss": 0.0,
}
_OF_FINITE = {"isnan": False, "isinf": False, "isposinf": False, "isneginf": False}
_COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_SOME_TOLERANCE = 1e-30


def agreed_value(name: str, args: Sequence[Any]) -> Any:
    """The value of an operator's result, or None where agreement says nothing about it."""
    if not args or not isinstance(args[0], torch.Tensor):
        return None
    first = _agreed(args[0])
    other = args[1] if len(args) > 1 else None
    second = _agreed(other) if isinstance(other, torch.Tensor) else None
    if first is None and second is None:
        return _started(name, args[0], other)
    if first is DIFFERENCE:
        return 0.0 if name in _MAGNITUDES else first if name in ("div", "_to_copy") else None
    if second is DIFFERENCE:
        return None
    return _carried(name.rstrip("_"), first, second, other)


def assume(tensor: Any, value: bool) -> None:
    """Set the value of a fresh result that torch built from several operators."""
    if version := skipped_version(tensor):
        version.agreed = value


def _agreed(tensor: Any) -> Any:
    version = skipped_version(tensor)
    return None if version is None else version.agreed


def _started(name: str, left: Any, right: Any) -> Any:
    if name in _OF_FINITE:
        return _OF_FINITE[name]
    if name not in _OF_PAIRS or not isinstance(right, torch.Tensor) or left.shape != right.shape:
        return None
    versions = [skipped_version(left), skipped_version(right)]
    return _OF_PAIRS[name] if any(v and v.inexact for v in versions) else None


def _carried(name: str, first: Any, second: Any, other: Any) -> Any:
    logic = name.removeprefix("logical_").removeprefix("bitwise_")
    if logic in _LOGIC:
        if first is not None and second is not None:
            return _LOGIC[logic](bool(first), bool(second))
        decided = bool(second if first is None else first)
        return decided if (logic, decided) in (("and", False), ("or", True)) else None
    if first is None:
        return None
    if logic == "not":
        return not first
    if name in _COMPARISONS:
        if second is None:
            second = _SOME_TOLERANCE if isinstance(other, torch.Tensor) else other
        return _COMPARISONS[name](first, second)
    if name in _KEEPING and not isinstance(other, torch.Tensor):
        return first
    return 0 if name in _KEEPING_ZERO and not first else None
