"""A comparison with a reference that fails on the computed values."""

from typing import NamedTuple

from maskwright.model.launch import Place


class Culprit(NamedTuple):
    """The store that wrote an element."""

    kernel: str
    place: Place
    program: tuple[int, ...]
    first_non_finite: tuple[Place, ...] = ()  # the op that made it so, then its callers


class Mismatch(NamedTuple):
    compared_at: Place
    element: tuple[int, ...]  # of the first element that differs by more than rounding can
    actual: float
    expected: float
    wrong: int  # of such elements
    total: int
    culprit: Culprit | None
    test: str = ""
