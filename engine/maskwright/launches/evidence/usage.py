"""What is known of a parameter before any call is made."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple


class Term(NamedTuple):
    """One summand of an address in a kernel."""

    factors: frozenset[str]  # the parameters in it
    moves: bool  # with the lanes, the programs, a loop or a loaded index


@dataclass
class Usage:
    """Each list has the best evidence first."""

    tensor: bool = False
    is_addressed: bool = False  # by a kernel
    integers: bool = False  # its elements are used as only integers can be
    counts: bool = False  # it is used as only an integer can be
    flag: bool = False  # its truth is tested
    optional: bool = False  # it is compared with None, and not just to refuse that
    iterated: bool = False
    is_tile: bool = False  # it is the length of a tile, and so a power of two
    promises: bool = False  # a kernel leaves masks out on its word
    annotations: list[str] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)  # its names in callees
    choices: list[Any] = field(default_factory=list)  # the constants that it is compared with
    passed: list[Any] = field(default_factory=list)  # the constants that callers pass
    items: int = 0  # it is indexed with constants below this
    # Its attributes, as ".name", and its values under constant keys.
    members: dict[str, Usage] = field(default_factory=dict)
    # The rest holds only of this very tensor, and not of a view or a cast of it.
    dtypes: list[str] = field(default_factory=list)
    other_dtypes: list[str] = field(default_factory=list)  # those that code branches on
    other_ranks: list[int] = field(default_factory=list)  # likewise
    ranks: list[int] = field(default_factory=list)  # those that code or prose states
    likely_ranks: list[int] = field(default_factory=list)  # by its strides, or by a view of it
    least_rank: int = 0
    axes: dict[int, str] = field(default_factory=dict)  # their names; negative ones from the end
    shapes: list[tuple[str, ...]] = field(default_factory=list)  # as prose or a caller has them

    def absorb(self, other: Usage, same_shape: bool = True, same_type: bool = True) -> None:
        """Add weaker evidence."""
        for name in (each.name for each in fields(self)):
            if (name.endswith("dtypes") and not same_type) or (
                name in _OF_SHAPE and not same_shape
            ):
                continue
            own, theirs = getattr(self, name), getattr(other, name)
            if isinstance(own, list):
                own += [each for each in theirs if each not in own]
            elif name == "axes":
                self.axes = theirs | own
            elif name != "members":
                setattr(self, name, max(own, theirs))
        for name, usage in list(other.members.items()):
            if usage is not self:
                self.member(name).absorb(usage)

    def member(self, key: str) -> Usage:
        return self.members.setdefault(key, Usage(aliases=[key.lstrip(".")]))

    def has_axis(self, axis: int) -> None:
        self.tensor = True
        self.least_rank = max(self.least_rank, axis + 1 if axis >= 0 else -axis)

    @property
    def rank(self) -> int | None:
        """The best that is stated."""
        stated = [*self.ranks, *(len(each) for each in self.shapes if len(each) >= self.least_rank)]
        return next((each for each in stated if each >= self.least_rank), next(iter(stated), None))


_OF_SHAPE = ("ranks", "other_ranks", "likely_ranks", "least_rank", "axes", "shapes")


@dataclass
class Reading:
    """What a function, with its callees, does with its parameters."""

    usages: dict[str, Usage]
    node: ast.FunctionDef | None = None
    grid_rank: int = 1  # of a kernel: the axes whose program id it asks for
    addresses: dict[str, list[Term]] = field(default_factory=dict)  # of a kernel, by pointer
    has_callers: bool = False  # in its package
    # What every caller tests before it calls, as Python over the parameters.
    preconditions: list[str] = field(default_factory=list)
