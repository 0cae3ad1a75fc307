"""The shapes of an operator's results, found without running it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
import torch._meta_registrations

from maskwright.runtime.tensors.cuda_results import CORRECTIONS
from maskwright.runtime.tensors.operators import Operator, mapped, tensors_in
from maskwright.runtime.tensors.storage import CPU, Tensor, TorchLayout, zeroed

_META = torch.device("meta")
_empty, _empty_like, _empty_strided = torch.empty, torch.empty_like, torch.empty_strided
_ones = torch.ones
_TRIAL_S = 1e-3
_CAPACITY = 20_000


@dataclass(frozen=True)
class Result:
    layout: TorchLayout
    nbytes: int
    argument: int | None  # its position among the tensor arguments, where it is one of them


@dataclass(frozen=True)
class Outcome:
    returned: Any  # as the operator returns it, with a Result for each tensor
    results: tuple[Result, ...]
    cost_s: float
    has_floats: bool


_outcomes: dict[Any, Outcome] = {}
_without_native_rule: set[Any] = set()


@cache
def prefer_native_rules() -> None:
    """Uncover torch's C++ shape rules, which are many times faster than its Python ones."""
    library = getattr(torch._meta_registrations, "_meta_lib_dont_use_me_use_register_meta", None)
    if library is not None:
        library._destroy()


def predict(operator: Operator, args: Any, kwargs: dict[str, Any]) -> Outcome | None:
    """The layouts of the results; None if they depend on values, or arguments are wrong."""
    key = (operator.call, _key(args), tuple(kwargs), _key(kwargs.values()))
    outcome = _outcomes.get(key)
    if outcome is None:
        outcome = _first_outcome(operator, args, kwargs)
        if len(_outcomes) > _CAPACITY:
            _outcomes.clear()
        if outcome is not None:
            _outcomes[key] = outcome
    return outcome


def raise_if_invalid(operator: Operator, args: Any, kwargs: dict[str, Any]) -> None:
    """Raise torch's own error for wrong arguments, where it can be had without their values."""
    if not operator.shaped_by_values and operator.call not in _without_native_rule:
        _apply(operator, operator.call, args, kwargs)


def _first_outcome(operator: Operator, args: Any, kwargs: dict[str, Any]) -> Outcome | None:
    for rule in _rules(operator, tensors_in(args)):
        try:
            return _apply(operator, rule, args, kwargs)
        except NotImplementedError:
            if rule is operator.call and not operator.shaped_by_values:
                _without_native_rule.add(rule)
        except Exception:
            continue
    return None


def _rules(operator: Operator, tensors: list[Tensor]) -> Iterator[Any]:
    """The ways to predict shapes, quickest first. The Python rules import SymPy."""
    call = operator.call
    if call not in _without_native_rule:
        yield call
    if operator.shaped_by_values:
        return
    if operator.pointwise and not operator.written:
        yield partial(_pointwise, call)
    elif operator.name in ("max", "min") and len(call._schema.arguments) == 1:
        yield lambda tensor: tensor.new_empty(())
    elif operator.cost_s(tensors, 0) <= _TRIAL_S and not operator.random:
        yield partial(_tried_on_zeros, call)
    yield partial(_by_python_rules, call)


def _by_python_rules(call: Any, *args: Any, **kwargs: Any) -> Any:
    with torch._C._EnablePythonDispatcher():
        return call(*args, **kwargs)


def _pointwise(call: Any, *args: Any, **kwargs: Any) -> Any:
    tensors = tensors_in([*args, *kwargs.values()])
    shape = torch.broadcast_tensors(*tensors)[0].shape
    model = next((t for t in tensors if t.shape == shape), None)
    model = _empty(shape, device=_META) if model is None else model
    args, kwargs = mapped(
        (args, kwargs), torch.Tensor, lambda t: _ones([1] * t.dim(), dtype=t.dtype)
    )
    return mapped(call(*args, **kwargs), torch.Tensor, lambda t: _empty_like(model, dtype=t.dtype))


def _tried_on_zeros(call: Any, *args: Any, **kwargs: Any) -> Any:
    originals = {}

    def zeros(tensor: Tensor) -> Tensor:
        layout = TorchLayout.of(tensor)
        stand_in = layout.over(zeroed(layout.nbytes))
        originals[id(stand_in)] = tensor
        return stand_in

    args, kwargs = mapped((args, kwargs), torch.Tensor, zeros)
    if kwargs.get("device") is not None:
        kwargs["device"] = CPU
    returned = call(*args, **kwargs)
    for tensor in tensors_in([returned]):
        if id(tensor) in originals:
            originals[id(tensor)].resize_(tensor.shape)
    return mapped(returned, torch.Tensor, lambda tensor: originals.get(id(tensor), tensor))


def _key(values: Any) -> tuple[Any, ...]:
    parts: list[Any] = []
    for value in values:
        if isinstance(value, torch.Tensor):
            parts.append((value.dtype, value.shape, value.stride()))
        elif isinstance(value, list | tuple):
            parts.append(_key(value))
        else:
            parts.append(None if isinstance(value, torch._C.Generator) else (type(value), value))
    return tuple(parts)


def _apply(operator: Operator, rule: Any, args: Any, kwargs: dict[str, Any]) -> Outcome:
    args, kwargs = mapped((args, kwargs), torch.Tensor, _on_meta)
    if kwargs.get("device") is not None:
        kwargs["device"] = _META
    if "generator" in kwargs:
        kwargs["generator"] = None
    tensors = tensors_in([*args, *kwargs.values()])
    given = {id(tensor): at for at, tensor in enumerate(tensors)}
    results = []

    def describe(tensor: Tensor) -> Result:
        if tensor.layout is not torch.strided:
            raise NotImplementedError("a sparse result has no shape without its values")
        layout = TorchLayout(tensor.dtype, tensor.shape, tensor.stride())
        results.append(Result(layout, layout.nbytes, given.get(id(tensor))))
        return results[-1]

    returned = rule(*args, **kwargs)
    if (correct := CORRECTIONS.get(operator.name)) and not operator.written:
        returned = correct(args, returned)
    if isinstance(returned, tuple):
        returned = tuple(returned)  # Python rules return named tuples
    return Outcome(
        mapped(returned, torch.Tensor, describe),
        tuple(results),
        operator.cost_s(tensors, sum(math.prod(result.layout.shape) for result in results)),
        any(result.layout.dtype.is_floating_point for result in results),
    )


def _on_meta(tensor: Tensor) -> Tensor:
    return _empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=_META)
