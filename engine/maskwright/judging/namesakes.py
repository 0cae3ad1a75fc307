"""The function of torch that a wrapper is named after, as a reference that may agree."""

import ast
import inspect
import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any

import torch

from maskwright.judging.declarations import Equation
from maskwright.judging.references import Reference, stem_of, words_of
from maskwright.recording.signatures import parameters_of

_HOMES = {"torch": torch, "F": torch.nn.functional, "torch.special": torch.special}
_SPELLINGS = {
    "weight": ("w", "gamma"),
    "bias": ("b", "beta"),
    "dim": ("axis",),
    "eps": ("epsilon",),
}
_LAST_AXIS = {"dim": "-1", "normalized_shape": "{}.shape[-1:]"}  # for a wrapper that has no choice
_Signature = dict[str, bool]  # whether each parameter is required


def torch_reference(function: str, target: Any) -> Reference | None:
    stem, ours = stem_of(words_of(function)), parameters_of(target) or []
    runs = (stem[a:b] for a, b in itertools.combinations(range(len(stem) + 1), 2))
    spelt = ("".join(run) for run in runs if 2 * len(run) >= len(stem))
    known = max((each for each in spelt if each in _functions()), key=len, default=None)
    if not (known and ours):
        return None
    own = [each.name for each in ours]
    calls = [
        (f"{home}.{name}", given)
        for home, name in _functions()[known]
        for signature in _signatures(getattr(_HOMES[home], name), name)
        if (given := _arguments(ours, signature))
    ]
    if not calls:
        return None
    callee, given = max(calls, key=lambda each: len({*each[1].values()} & {*own}))
    first, *rest = given.items()
    right = f"{callee}({', '.join([first[1], *map('='.join, rest)])})"
    left = f"{function}({', '.join(itertools.takewhile({*given.values()}.__contains__, own))})"
    call, value = (ast.parse(each, mode="eval").body for each in (left, right))
    assert isinstance(call, ast.Call)
    found = Equation(call, value).reference(target, dict, False)
    return found._replace(text=f"{left} == {right}", is_namesake=True)


@cache
def _functions() -> dict[str, list[tuple[str, str]]]:
    """By name, without underscores. Those that work in place are left out."""
    found: dict[str, list[tuple[str, str]]] = {}
    for home, module in _HOMES.items():
        for name, value in vars(module).items():
            is_operator = inspect.isbuiltin(value) or (home == "F" and inspect.isfunction(value))
            if is_operator and name.strip("_") == name:
                found.setdefault(name.replace("_", ""), []).append((home, name))
    return found


def _signatures(target: Any, name: str) -> Iterator[_Signature]:
    if inspect.isfunction(target):
        yield {each.name: each.default is each.empty for each in parameters_of(target) or []}
        return
    packet = getattr(torch.ops.aten, name, None) or getattr(torch.ops.aten, f"special_{name}", None)
    for overload in packet.overloads() if packet else ():
        arguments = getattr(packet, overload)._schema.arguments
        if not any(each.is_out for each in arguments):
            yield {each.name: not each.has_default_value() for each in arguments}


def _arguments(ours: list[inspect.Parameter], theirs: _Signature) -> dict[str, str]:
    """By name, and the required ones by place. Empty if one of those is left."""
    mine = {each.name.lower().strip("_"): each.name for each in ours[1:]}
    named = {
        other: mine[spelling]
        for other in list(theirs)[1:]
        for spelling in (*_SPELLINGS.get(other, ()), other)
        if spelling in mine
    }
    left = (each.name for each in ours if each.name not in named.values())
    found: dict[str, str] = {}
    for other, is_required in theirs.items():
        if other in named:
            found[other] = named[other]
        elif other in _LAST_AXIS and is_required:
            found[other] = _LAST_AXIS[other].format(ours[0].name)
        elif is_required:
            found[other] = next(left, "")
    return found if all(found.values()) else {}
