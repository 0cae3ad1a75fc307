"""Where the integers of a launch came from, in terms of the call behind it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from maskwright.model.sizes import Atom, Condition, Size

FREE = "?"  # starts the name of a symbol that no argument sets, such as the result of `.item()`


class SymbolicLayout(NamedTuple):
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]
    source: str = ""  # the argument whose elements it holds, unchanged and in order


class Guard(NamedTuple):
    """A condition that the host code's path rests on, and the line that tested it."""

    condition: Condition
    path: str = ""
    line: int = 0
    is_branch: bool = False  # the user's own code compared, and not a function of torch's
    is_pin: bool = False  # the number was used as a plain one
    is_certain: bool = False  # every call that gets past the line meets it, as with an assert


@dataclass(frozen=True)
class Origins:
    """By the names of a launch's arguments. An integer that is not listed is a constant."""

    integers: Mapping[str, Size]
    layouts: Mapping[str, SymbolicLayout]
    grid: tuple[Size, ...]
    path: tuple[Condition, ...]
    values: Mapping[Atom, int]  # of the symbols, in the call that was made
    follows_data: bool = False  # the way here also rests on something that `path` cannot state
    names: tuple[tuple[str, Size], ...] = ()  # the host code's variables that hold sizes
    constexprs: frozenset[str] = frozenset()  # the parameters that are declared so

    @property
    def counts(self) -> list[Size]:
        """The sizes and the numbers of tiles that the grid is made of."""
        atoms = dict.fromkeys(atom for size in self.grid for atom in size.factors)
        return [Size.of(a) + int(a.op == "//" and _is_rounded_up(a)) for a in atoms]

    def rounds_down(self, axis: int) -> bool:
        """Whether the grid drops a remainder along an axis."""
        pairs = (
            (a.value(self.values), b.value(self.values))
            for a, b in floors_in(self.grid[axis : axis + 1])
        )
        return any(size > 0 and size % tile for size, tile in pairs)


class Role(NamedTuple):
    """What an integer tensor means to the kernels that load it.

    offsets: sorted from 0, one more than there are sequences. lengths: one for each sequence.
    prefixes: each under its sequence's length. starts: where the sequences begin when they are
    packed without their prefixes. indices: anything from 0 up.
    """

    kind: Literal["offsets", "lengths", "prefixes", "starts", "indices"]
    lengths: str = ""  # the tensor that prefixes or starts go with
    prefixes: str = ""  # likewise, for starts
    sentinels: tuple[int, ...] = ()  # negative indices that the code tests for


class Premises(NamedTuple):
    """What a proof may take for granted about a call."""

    conditions: Sequence[Condition]
    roles: Mapping[str, Role]
    values: Mapping[Atom, int]  # of the symbols, in one call that meets the conditions


def largest_of(name: str, role: Role) -> Size:
    """The symbol for the longest sequence, or for the largest index."""
    return Size.symbol(f"{name}.diff().max()" if role.kind == "offsets" else f"{name}.max()")


def end_of(name: str, role: Role) -> Size:
    """The symbol for where the last sequence of some offsets or starts ends."""
    if role.kind == "offsets":
        return Size.symbol(f"{name}[-1]")
    return Size.symbol(f"({name} + {role.lengths}{role.prefixes and ' - '}{role.prefixes}).max()")


def floors_in(sizes: Iterable[Size]) -> list[tuple[Size, Size]]:
    """The dividend and divisor of each quotient that is not rounded up."""
    quotients = sorted({atom for size in sizes for atom in size.atoms if atom.op == "//"})
    return [(q.args[0], q.args[1]) for q in quotients if not _is_rounded_up(q)]


def _is_rounded_up(quotient: Atom) -> bool:
    """Such a quotient is kept as `(n - 1) // tile + 1`."""
    return () in quotient.args[0].terms


def is_free(condition: Condition | Size) -> bool:
    """Whether it speaks of a symbol that no argument sets."""
    return any(symbol.startswith(FREE) for symbol in condition.symbols)
