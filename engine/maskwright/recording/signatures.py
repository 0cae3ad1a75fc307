"""Finds a function by its name in a module, and reads its parameters."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch

from maskwright.runtime.compat import launch_spy


def find(namespace: Mapping[str, Any], dotted: str) -> Any:
    """The object with a dotted name in a namespace, or None."""
    first, *rest = dotted.split(".")
    found = namespace.get(first)
    for name in rest:
        found = getattr(found, name, None)
    return found


def is_autograd_function(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, torch.autograd.Function)


def takes_context(function_class: Any) -> bool:
    """Whether `forward` has a `ctx` parameter, as it does without a `setup_context`."""
    return function_class.setup_context is torch.autograd.Function.setup_context


def _written(target: Any) -> Any:
    """The function behind a custom operator, which shows no signature of its own."""
    return target if launch_spy.innermost_kernel(target) else launch_spy.python_function(target)


def parameters_of(target: Any) -> list[inspect.Parameter] | None:
    """What a caller passes; None where a decorator hides it."""
    owner = getattr(target, "__self__", None)
    applies = is_autograd_function(owner) and target.__name__ == "apply"
    try:
        signature = inspect.signature(owner.forward if applies else _written(target))  # type: ignore[union-attr]
    except (TypeError, ValueError):
        return None
    parameters = list(signature.parameters.values())
    if applies and takes_context(owner):
        parameters = parameters[1:]
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return parameters if named else None
