"""Comparisons that fail on the computed values."""

from enum import Enum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from maskwright.model.launch import Place
from maskwright.model.picture import Picture, picture_of_differences


class Culprit(NamedTuple):
    """The store that wrote an element."""

    kernel: str
    place: Place
    program: tuple[int, ...]
    first_non_finite: tuple[Place, ...] = ()  # the op that made it so, then its callers


class Oracle(Enum):
    """What a wrapper's results are held against. The values are their names in JSON."""

    REFERENCE = "reference"
    GRADIENT = "reference-gradient"
    TEST = "test"
    DIFFERENCE = "finite-difference"
    LAYOUT = "layout"
    CONFIG = "autotune-config"
    SPLIT = "other-split"
    UNUSED = "unused-memory"
    REPEAT = "second-run"
    RANGE = "large-values"
    FINITE = "finite"
    COMMITTED = "committed"


class Elements(NamedTuple):
    """Those of a tensor that differ by more than rounding can."""

    shape: tuple[int, ...]
    count: int  # type: ignore[assignment]
    bounds: tuple[range, ...]  # the smallest box around them
    first: tuple[int, ...]
    actual: float  # at `first`
    expected: float
    picture: Picture | None = None

    @classmethod
    def of(cls, wrong: NDArray[np.bool_], ours: NDArray[Any], theirs: NDArray[Any]) -> Self:
        at = np.argwhere(wrong)
        first, bounds = tuple(map(int, at[0])), tuple(map(range, at.min(0), at.max(0) + 1))
        values = float(ours[first]), float(theirs[first])
        return cls(wrong.shape, len(at), bounds, first, *values, picture_of_differences(wrong))


class Mismatch(NamedTuple):
    """One of the code's own comparisons that fails."""

    compared_at: Place
    elements: Elements
    culprit: Culprit | None
    test: str = ""  # with the sizes that it was given
    wrapper: Place | None = None  # whose results lead there
    is_hint: bool = False


class Dispute(NamedTuple):
    """A wrapper's result that an oracle rejects."""

    code: str
    wrapper: Place
    subject: str  # such as "the gradient of `x`"
    claim: str  # what is wrong with it; without `elements`, the rest of the sentence
    call: str
    elements: Elements | None = None
    other: str = ""  # what has the expected value, such as "the reference has"
    culprit: Culprit | None = None
    is_hint: bool = False
    equation: str = ""  # with the reference, where the wrapper's file has all its names
