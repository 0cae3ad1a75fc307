"""Picks which tests to run next: a varied few of each one's parametrisations, small ones first."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from maskwright.launches.testing.ranking import Candidate

_MOST_RUNS = 8  # of one test function
_PATIENCE = 2  # runs of one test function in a row that show nothing new
_IDLE_FUNCTIONS = 4  # test functions in a row that show nothing new, once all kernels are reached


@dataclass
class CaseGroup:
    """The parametrisations of one test function that are yet to run."""

    candidate: Candidate
    cases: list[tuple[Any, Mapping[str, Any]]]  # each pytest item with its parameters
    runs: int = 0
    misses: int = 0
    slow: bool = False
    tried: set[str] = field(default_factory=set)

    def take(self, large: bool) -> Any:
        """The smallest at first, then the one that differs most from those before, for its size."""
        least = min(size_of(parameters) for _, parameters in self.cases)

        def merit(case: tuple[Any, Mapping[str, Any]]) -> float:
            cost = math.log2(size_of(case[1]) / least)
            if large:
                return cost
            return len(_choices(case[1]) - self.tried) * bool(self.runs) - cost / 4

        chosen = max(range(len(self.cases)), key=lambda at: merit(self.cases[at]))
        item, parameters = self.cases.pop(chosen)
        self.tried |= _choices(parameters)
        self.runs += 1
        return item


class Chooser:
    def __init__(self, kernels: set[str]) -> None:
        self.missing = set(kernels)
        self._features: set[tuple[str, str]] = set()
        self._saw_new = False

    def saw(self, features: set[tuple[str, str]]) -> None:
        self._saw_new |= not features <= self._features
        self._features |= features
        self.missing -= {kernel for kernel, _ in features}

    def schedule(self, groups: list[CaseGroup]) -> Iterator[tuple[CaseGroup, Any]]:
        """Go round the functions, so that a slow one cannot use up the budget of the others."""
        for turn in range(_MOST_RUNS):
            idle = 0
            promising = sorted(groups, key=lambda group: group.misses) if turn else groups
            for group in promising:
                needed = bool(group.candidate.kernels & self.missing)
                exhausted = group.misses >= _PATIENCE + needed or (group.slow and not needed)
                if not group.cases or exhausted or (idle >= _IDLE_FUNCTIONS and not needed):
                    continue
                self._saw_new = False
                # Wrappers often keep a kernel for large inputs.
                yield group, group.take(large=needed and group.misses == _PATIENCE)
                group.misses = 0 if self._saw_new else group.misses + 1 + (not turn and not needed)
                idle = 0 if self._saw_new else idle + 1


def size_of(parameters: Mapping[str, Any]) -> float:
    return math.prod(float(size) for value in parameters.values() for size in _sizes(value))


def _sizes(value: Any) -> list[int]:
    if type(value) is int:
        return [value] if 0 < value < 1 << 40 else []
    if isinstance(value, tuple | list):
        sizes = [size for item in value for size in _sizes(item)]
        return sizes[-1:] if len(sizes) > 2 and value[0] == 0 else sizes[:8]  # running totals
    return []


def _choices(parameters: Mapping[str, Any]) -> set[str]:
    """The traits of a test's parameters that may select code. Tolerances select none."""
    choices = set()
    for name, value in parameters.items():
        if isinstance(value, float):
            choices.add(f"{name} zero={value == 0}")
        elif sizes := _sizes(value):
            kinds = {(size % 16 == 0, size & (size - 1) == 0) for size in sizes}
            choices |= {f"{name} {kind}" for kind in kinds}
        elif value is None or isinstance(value, int | str | torch.dtype):
            choices.add(f"{name}={value}")
        else:
            choices.add(f"{name}={getattr(value, '__name__', type(value).__name__)}")
    return choices
