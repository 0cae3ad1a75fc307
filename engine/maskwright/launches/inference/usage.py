"""What a function asks of its parameters."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Usage:
    tensor: bool = False
    holds_indices: bool = False
    rank: int | None = None
    least_rank: int = 0
    has_rows: bool = False  # its first stride is asked for
    viewed_rank: int = 0  # of a view that the function takes of it
    items: int = 0  # it is indexed with constants below this
    iterated: bool = False
    axis_names: dict[int, str] = field(default_factory=dict)  # negative axes count from the end
    optional: bool = False  # it is compared with None
    flag: bool = False  # its truth is tested
    counts: bool = False  # it is used as only an integer can be
    choices: list[Any] = field(default_factory=list)  # the constants that it is compared with
    aliases: list[str] = field(default_factory=list)  # its names in callees
    attributes: dict[str, Usage] = field(default_factory=dict)  # those that no tensor has

    def absorb(self, other: Usage, same_shape: bool) -> None:
        self.tensor |= other.tensor
        self.holds_indices |= other.holds_indices
        self.optional |= other.optional
        self.flag |= other.flag
        self.counts |= other.counts
        self.iterated |= other.iterated
        self.items = max(self.items, other.items)
        self.choices += [choice for choice in other.choices if choice not in self.choices]
        self.aliases += other.aliases
        for name, usage in list(other.attributes.items()):
            self.attributes.setdefault(name, Usage()).absorb(usage, same_shape=True)
        if same_shape:
            self.rank = other.rank if self.rank is None else self.rank
            self.least_rank = max(self.least_rank, other.least_rank)
            self.has_rows |= other.has_rows
            self.viewed_rank = self.viewed_rank or other.viewed_rank
            self.axis_names = {**other.axis_names, **self.axis_names}

    def has_axis(self, axis: int) -> None:
        self.least_rank = max(self.least_rank, axis + 1 if axis >= 0 else -axis)


@dataclass
class Reading:
    """The usage of each parameter of a function, through its callees, and its docstring."""

    usages: dict[str, Usage]
    prose: str  # its docstring
    grid_rank: int = 1  # of a kernel: the axes whose program id it asks for
