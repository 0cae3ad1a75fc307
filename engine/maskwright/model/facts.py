"""What analysis learns about one launch.

Facts name source positions by the IR's location labels, so they stay true when a kernel only
moves within its file.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from maskwright.model.reasons import Reason

Verdict = Literal["safe", "out-of-bounds", "unknown", "unreached"]
VERDICTS: tuple[Verdict, ...] = ("out-of-bounds", "unknown", "safe", "unreached")  # worst first
AccessKind = Literal["load", "store", "atomic"]
AccessForm = Literal["pointer", "block-pointer", "descriptor"]


@dataclass(frozen=True)
class Fault:
    """A lane that goes out of bounds, and how many do."""

    view: int  # index into `Launch.views`
    lanes: int
    lanes_exact: bool  # otherwise `lanes` is a lower bound
    leaves_storage: bool
    program: tuple[int, int, int]
    iterations: tuple[tuple[str, int], ...]  # (loop's label, iteration from 0), outermost first
    lane: tuple[int, ...]
    offset: int  # bytes from the view's first element
    unmasked_axes: tuple[int, ...] = ()  # tile axes that move the address but not the mask
    whole_tile: bool = False  # every active lane of that tile is out
    wrap: str | None = None  # label of the 32-bit operation whose wrap is the cause
    wrap_op: str = ""  # that operation, such as "muli"


@dataclass(frozen=True)
class Touched:
    """The lowest and highest byte offset at which active lanes start, within one view."""

    view: int
    low: int
    high: int


@dataclass(frozen=True)
class AccessFacts:
    """One access of the IR. A helper called twice, or an unrolled loop, has several per site."""

    label: str
    callers: tuple[str, ...]  # labels of the calls that lead to it, outermost first
    kind: AccessKind
    form: AccessForm
    masked: bool
    tile: tuple[int, ...]
    width: int  # bytes
    verdict: Verdict
    reason: Reason | None = None  # why it is unknown, or why its counts are estimates
    lanes: int = 0
    active_lanes: int = 0
    exact: bool = True
    touched: tuple[Touched, ...] = ()
    edge: tuple[str, ...] = ()  # a partly masked tile, shrunk: "#" active, "." masked, "+" both
    fault: Fault | None = None


@dataclass(frozen=True)
class LoopFacts:
    label: str
    fewest: int
    most: int
    constant: bool  # its bounds are compile-time constants
    unrolled: bool  # it asks for unrolling


@dataclass(frozen=True)
class BrokenAssumption:
    """A `tl.assume` or an active `tl.device_assert` that is false in this launch."""

    label: str
    kind: Literal["assume", "assert"]
    program: tuple[int, int, int]


@dataclass(frozen=True)
class LaunchFacts:
    accesses: tuple[AccessFacts, ...]  # in the order of `Kernel.accesses`
    loops: tuple[LoopFacts, ...] = ()
    broken: tuple[BrokenAssumption, ...] = ()
    read: frozenset[int] = frozenset()  # views whose contents the verdicts depend on
    written: frozenset[int] = frozenset()  # views that the launch may write
    out_of_time: bool = False  # a larger budget could decide more


def worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=VERDICTS.index, default="unreached")
