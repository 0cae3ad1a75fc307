"""Solves for another call of a family."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from maskwright.analysis.proofs.queries import Solver
from maskwright.launches.families.demands import Demands
from maskwright.launches.families.family import Family
from maskwright.model.sizes import Atom, Condition, Size, all_of, applied, product
from maskwright.model.traces import end_of, largest_of

_SEQUENCES, LONGEST, _SHORT = 3, 83, 7
_GROUP = 3  # of the heads that share one, say
_LARGEST_COUNT = 16  # of heads or batch items
_UNROLLED = 4  # copies of a loop's body, each of which takes time
_SIMPLE = 3  # terms of a tie
_COMFORTABLE = 1 << 22  # elements of one tensor
_NARROW = 128  # a width that is cheap as it is
_MOST_DISTINCT = 1 << 12  # indices of one tensor


class _Sizes(NamedTuple):
    """No multiples of 16. Widths are multiples of 8, which packed types and descriptors need."""

    lengths: tuple[int, ...]
    widths: tuple[int, ...]
    counts: tuple[int, ...]


_MODERATE = _Sizes((137, 83, 45, 101, 59), (88, 40, 56, 72, 104), (3, 5, 7, 6))
_MODEST = _Sizes((69, 37, 21, 45), (40, 24, 56, 72), (2, 3, 5))


class Resizer:
    def __init__(self, solver: Solver, demands: Demands) -> None:
        self._solver, self._demands, self._family = solver, demands, demands.family

    def fitted(self) -> Family | None:
        """A call whose tensors are just as large as its kernels need."""
        demands = self._demands
        # With one tile, axes that count tiles have size 1, and their strides tell nothing.
        longer = [
            each.equals(LONGEST) for each in demands.read_by_host if demands.number(each) < _SHORT
        ]
        if longer and (family := self.meeting(*longer, *demands.path)):
            return family
        shorter = [size.equals(_UNROLLED) for size in demands.unrolled if demands.number(size) > 16]
        if shorter and (family := self._solved(shorter, self._staying(demands.path))):
            return family
        wanted = [*self._apart(demands.used), *((a // b).at_least(2) for a, b in demands.divisions)]
        # The path that placeholders for index data happened to take is not worth odd sizes.
        chance = [each for each in demands.path if each.symbols & self._family.placeholders]
        ties = (each for each in demands.ties if each not in self._family.misread)
        wanted += (*ties, *demands.coverage)
        wanted += (*(each for each in demands.path if each not in chance), *demands.measured)
        wanted += self._family.evidence.shapes
        natural = list(self._natural())
        natural += (
            (a // b).at_most(_GROUP)
            for a, b in demands.divisions
            if b.symbols - self._family.integers.keys()
        )
        natural += chance
        wanted += (
            Size.of(s).at_least(2) for s in sorted(demands.used) if self._family.values[s] > 1
        )
        if all(
            each.holds(self._family.values) for each in (*wanted, *natural, *self._family.possible)
        ):
            return self._family
        return self._solved([], [*wanted, *natural, *self._kept(*self._by_weight())])

    def meeting(self, *required: Condition, wanted: Iterable[Condition] = ()) -> Family | None:
        """The nearest call that meets some conditions, on the same path as far as can be."""
        demands = self._demands
        return self._solved(required, self._staying([*wanted, *demands.assumed, *demands.path]))

    def renamed(self) -> Family | None:
        """A call in which long axes that were equal still are, at sizes that no tile has.

        It needs no reading of the kernels, whose constants may be taken for each other.
        """
        family, groups = self._family, dict[int, list[Atom]]()
        for symbol, value in family.values.items():
            if value > _LARGEST_COUNT and symbol not in family.integers:
                groups.setdefault(value, []).append(symbol)
        lengths, widths = map(itertools.cycle, _MODERATE[:2])
        wanted = list(self._demands.path)
        for value, symbols in sorted(groups.items(), reverse=True):
            is_width = (all if value == max(groups) else any)(s in self._widths for s in symbols)
            new = next(widths if is_width else lengths)
            wanted += (Size.of(each).equals(new) for each in symbols)
        return self._solved([], [*wanted, *self._kept(family.values)])

    def ragged(self) -> Family | None:
        """A call of moderate sizes, none of which fills a tile."""
        return self._drawn_from(_MODERATE, self._demands.path)

    def batched(self) -> Family | None:
        """The same call with several batch items and heads, where it has one."""
        if not (demands := self._demands).lone_axes:
            return None
        wanted = (Size.of(s).equals(n) for s, n in zip(demands.lone_axes, (2, 3, 2), strict=False))
        return self.meeting(wanted=[*demands.path, *demands.fitted, *wanted])

    def modest(self) -> Family | None:
        """A ragged call that is quick to compute. It takes whichever branches that leads to."""
        guards = self._demands.attempt.guards
        demanded = [g.condition for g in guards if g.is_certain or not (g.is_branch or g.is_pin)]
        # The code may take only some widths.
        narrow = (s for s in sorted(self._widths) if self._family.values[s] <= _NARROW)
        path = [c for c in demanded if c in self._demands.path]
        return self._drawn_from(_MODEST, [*path, *self._kept(narrow)])

    @cached_property
    def _widths(self) -> set[Atom]:
        layouts = self._family.layouts.values()
        return {atom for each in layouts if each.shape[1:] and (atom := each.shape[-1].atom)}

    def _drawn_from(self, sizes: _Sizes, path: list[Condition]) -> Family | None:
        lengths, widths, counts = map(itertools.cycle, sizes)
        wanted = []
        for symbol in itertools.chain(*self._by_weight()):
            value = self._family.values[symbol]
            if self._family.owner_of(symbol) and value > 1:
                pool = widths if symbol in self._widths else lengths
                pool = counts if value <= _LARGEST_COUNT else pool
                wanted.append(Size.of(symbol).equals(next(pool)))
        demands = self._demands
        # Where sizes are round and equal, an intricate tie is often read from a coincidence.
        simple = [each for each in demands.assumed if len(each.size.terms) <= _SIMPLE]
        fitting = [*simple, *path, *demands.alike, *self._natural()]
        return self._solved([], self._staying([*fitting, *wanted, *demands.assumed]))

    def short(self) -> Family | None:
        """A call whose sequences all end in their first tile, whichever tiles its indices pick."""
        roles, demands = self._family.roles.items(), self._demands
        longest = [largest_of(n, role) for n, role in roles if role.kind in ("offsets", "lengths")]
        wanted = [*demands.coverage, *demands.assumed, *demands.path]
        wanted += (each.equals(_SHORT) for each in longest)
        return self.meeting(wanted=wanted) if longest else None

    def smallest(self, *required: Condition) -> Family | None:
        """The smallest call on the same path that meets some conditions."""
        demands = self._demands
        ragged = [~each for each in demands.unpadded]
        given = [*self._family.possible, *demands.assumed, *demands.path, *required]
        used = [s for group in self._by_weight() for s in group if s not in self._options()]
        wanted = [*self._family.expected, *demands.coverage, *self._kept(self._options()), *ragged]
        found = self._solver.solve(given, wanted, least=used)
        return self._family.at(found) if found else None

    def _staying(self, first: list[Condition]) -> list[Condition]:
        alike, apart = self._demands.alike, self._apart(self._family.values)
        axes = self._family.values.items()
        return [
            *first,
            *self._family.evidence.shapes,
            *alike,
            *apart,
            *(Size.of(s).at_least(2) for s, n in axes if n > 1 and self._family.owner_of(s)),
            *self._kept(*self._by_weight()),
        ]

    def _solved(self, required: Sequence[Condition], wanted: list[Condition]) -> Family | None:
        family = self._family
        wanted = [*self._family.expected, *wanted]
        follow = self._followers(wanted, all_of((*required, *family.required)).symbols)
        given = [each.substituted(follow) for each in (*family.possible, *required)]
        own = (
            c
            for c in (*wanted, *self._nearby())
            if c.symbols.isdisjoint(follow) or c not in self._of_values
        )
        wanted = [
            each for each in dict.fromkeys(c.substituted(follow) for c in own) if each.symbols
        ]
        counts = [product(layout.shape).substituted(follow) for layout in family.layouts.values()]
        found = self._solver.solve(given, wanted)
        if found and any(count.value(family.values | found) > _COMFORTABLE for count in counts):
            small = [count.at_most(_COMFORTABLE) for count in counts]
            at = next((at for at, each in enumerate(wanted) if each in self._of_values), 0)
            found = self._solver.solve(given, [*wanted[:at], *small, *wanted[at:]]) or found
        if found is None:
            return None
        return family.at(
            found | {s: size.value(family.values | found) for s, size in follow.items()}
        )

    def _followers(self, wanted: list[Condition], bound: frozenset[Atom]) -> dict[Atom, Size]:
        """The axes that only follow other sizes. Without them a query is mostly linear."""
        family, main, found = self._family, self._by_weight()[0], dict[Atom, Size]()
        idle = (
            {symbol for symbol in family.values if family.owner_of(symbol)}
            - self._demands.used
            - bound
        )
        for tie in (each for each in wanted if each.op == "==" and each not in self._of_values):
            symbol, *others = sorted(tie.symbols & idle) or [Atom()]
            if (
                others
                or symbol in found
                or (sign := tie.size.terms.get((symbol,), 0)) not in (1, -1)
            ):
                continue
            size = Size.of(symbol) - tie.size * sign
            is_count = symbol in main and size.atom in family.integers
            if symbol not in size.symbols and not is_count:
                found[symbol] = size
        return found

    @cached_property
    def _of_values(self) -> set[Condition]:
        return {*self._kept(self._family.values), *self._nearby()}

    def _options(self) -> list[Atom]:
        """The integers that no tensor's size goes with."""
        tied = {symbol for each in self._demands.assumed for symbol in each.symbols}
        return [symbol for symbol in self._family.integers if symbol not in tied]

    def _by_weight(self) -> list[list[Atom]]:
        """The symbols, in the order in which they should keep their values."""
        family, used = self._family, self._demands.used
        floats = [name for name, tensor in family.tensors.items() if not tensor.holds_indices]
        main = max(
            floats or family.tensors, key=lambda n: len(family.tensors[n].shape) > 1, default=""
        )
        groups: list[list[Atom]] = [[], [], [], [], []]
        for symbol in family.values:
            owner = family.owner_of(symbol)
            rank = (
                2 if symbol in family.contents else 3 if not owner else 1 if symbol in used else 4
            )
            groups[0 if owner and owner == main else rank].append(symbol)
        return groups

    def _kept(self, *groups: Iterable[Atom]) -> list[Condition]:
        return [Size.of(s).equals(self._family.values[s]) for group in groups for s in group]

    def _apart(self, symbols: Iterable[Atom]) -> Iterator[Condition]:
        """That axes of one tensor go on differing, since equal ones hide a mix-up."""
        values = self._family.values
        for one, other in itertools.combinations(sorted(symbols), 2):
            owner = self._family.owner_of(one)
            if owner and owner == self._family.owner_of(other) and values[one] != values[other]:
                yield ~Size.of(one).equals(Size.of(other))

    def _natural(self) -> Iterator[Condition]:
        """A few sequences, of which one is longer than a tile, and indices that can differ."""
        family, used = self._family, self._demands.used
        for name, role in family.roles.items():
            count, largest = product(family.layouts[name].shape), largest_of(name, role)
            if role.kind in ("offsets", "lengths"):
                yield count.equals(_SEQUENCES + (role.kind == "offsets"))
                yield largest.equals(LONGEST)
            elif role.kind == "indices" and largest.symbols <= used:
                yield largest.at_least(applied("min", count - 1, Size.of(_MOST_DISTINCT)))

    def _nearby(self) -> Iterator[Condition]:
        """For the symbols that have to change."""
        sizes = [(Size.of(symbol), value) for symbol, value in self._family.values.items()]
        yield from (size.at_least(min(value, 2)) for size, value in sizes)
        for name, role in self._family.roles.items():
            count = product(self._family.layouts[name].shape)
            if role.kind == "indices":
                yield largest_of(name, role).at_most(count + 1)
            elif role.kind in ("offsets", "starts"):
                yield end_of(name, role).equals(_MODERATE.lengths[0])
        for factor in (64, 8, 2):
            yield from (size.at_most(value * factor) for size, value in sizes)
        for factor in (2, 4, 8):
            yield from (size.at_least(value // factor) for size, value in sizes if value > factor)
        yield from (~(size % 8).equals(0) for size, value in sizes if value % 8)
