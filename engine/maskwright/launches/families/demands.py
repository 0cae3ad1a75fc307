"""What the launches of one call ask of its arguments."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from maskwright.analysis.proofs.intent import Intent, Need
from maskwright.analysis.proofs.roles import roles_in
from maskwright.ir.locations import code_digest
from maskwright.launches.families.family import Family
from maskwright.model.call import GRID
from maskwright.model.launch import Launch, Place, Scalar
from maskwright.model.report import Span
from maskwright.model.results import AnalysedLaunch, CallAttempt, Run
from maskwright.model.sizes import TRUE, Atom, Condition, Size, all_of, product
from maskwright.model.traces import Premises, Role, end_of, floors_in, is_free, largest_of
from maskwright.workspace.files import Workspace

_ROLES = ("indices", "lengths", "prefixes", "starts", "offsets")  # a later one says more
APART = 19  # how far two sizes are set from each other, where one only bounds the other
Intents = dict[object, Intent | None]  # shared by all calls, by all that an Intent is made from


class Demands:
    def __init__(
        self, family: Family, attempt: CallAttempt, workspace: Workspace, intents: Intents
    ) -> None:
        self.family, self.attempt, self._workspace = family, attempt, workspace
        self._intents = intents

    def about(self, family: Family) -> "Demands":
        """The same launches, with more known of their call."""
        return Demands(family, self.attempt, self._workspace, self._intents)

    def with_lessons(self, is_fit: bool = False) -> "Demands":
        """The same launches, with what a real call shows for those that are made from it.

        Some tensors may be larger than they need be, and some share axes. A tie that the call
        does not keep, though it is in bounds or `is_fit` says that its sizes suit, was misread.
        """
        family, largest = self.family, {need.axes: need for need in self.needs[::-1]}.values()
        spare = (n for n in largest if self.number(n.size) != self.number(n.extent))
        inexact = (n for n in spare if n.extent and n.extent.symbols.isdisjoint(family.contents))
        roomy = {family.owner_of(s) for n in inexact if not self.is_own(n) for s in n.size.symbols}
        noted = self.about(family := replace(family, roomy=frozenset(roomy - {""})))
        is_fit = is_fit or all(each.is_sound for each in self.attempt.checked)
        misread = (c for c in noted.fitting if is_fit and not c.holds(family.values))
        return self.about(
            replace(
                family,
                misread=family.misread.union(misread),
                shown=tuple(
                    itertools.chain(
                        self._twins(), self._ones(), self._orders(), self._roofs(), self._columns()
                    )
                ),
            )
        )

    def _twins(self) -> Iterator[Condition]:
        """Tensors that begin with the same axes share those, unless the code reads both sizes.

        Among several that it reads, the kernels tell which one goes with another, if they can.
        """
        axes: dict[tuple[int, ...], dict[Size, tuple[int, ...]]] = {}
        for name, tensor in self.family.tensors.items():
            for at, size in enumerate(self.family.layouts[name].shape * (len(tensor.shape) > 2)):
                axes.setdefault(tensor.shape[: at + 1], {})[size] = tensor.shape
        tested = all_of(g.condition for g in self.attempt.guards if g.is_branch).symbols
        told = all_of(each for each in self.assumed if each.op == "==").symbols
        for group in axes.values():
            read = [s for s in group if s.atom in self._given_to_kernels | tested] or [*group][:1]
            for size, shape in group.items():
                if size not in read and (len(read) == 1 or size.atom not in told):
                    yield size.equals(max(read, key=lambda each: group[each] == shape))

    def _ones(self) -> Iterator[Condition]:
        """An inner axis of size 1 that the code never asks for, such as one token's, stays so."""
        inner = (size for layout in self.family.layouts.values() for size in layout.shape[1:-1])
        asked = self._named | all_of(g.condition for g in self.attempt.guards if g.is_branch).atoms
        return (
            each.equals(1) for each in inner if self.number(each) == 1 and each.atom not in asked
        )

    def _orders(self) -> Iterator[Condition]:
        """Of two tensors that are alike but for one outer axis, the shorter stays no longer."""
        tensors, layouts = self.family.tensors, self.family.layouts
        for one, other in itertools.permutations(tensors, 2):
            short, long = tensors[one].shape, tensors[other].shape
            if len(short) == len(long) > 2 and short[-1] == long[-1] and short < long:
                at, *more = (n for n, size in enumerate(short) if size != long[n])
                if not more and layouts[other].shape[at].atom in self.used:
                    yield layouts[one].shape[at].at_most(layouts[other].shape[at])

    def _roofs(self) -> Iterator[Condition]:
        """The longest sequence stays within any maximum, and outer axes that it nearly fills."""
        layouts = (
            self.family.layouts[n] for n, t in self.family.tensors.items() if not t.holds_indices
        )
        axes = [size for layout in layouts for size in layout.shape[:-1]]
        maxima = [Size.of(each) for each in self.family.integers if re.search("max.*len", each)]
        for name, role in self.family.roles.items():
            if role.kind in ("offsets", "lengths"):
                longest = self.number(size := largest_of(name, role))
                yield from (size.at_most(m) for m in maxima if longest <= self.number(m))
                yield from (
                    size.at_most(a) for a in axes if longest <= self.number(a) < 2 * longest
                )

    def _columns(self) -> Iterator[Condition]:
        """A table of indices keeps as many columns as an integer says."""
        for name, tensor in self.family.tensors.items():
            is_table = tensor.holds_indices and len(tensor.shape) > 1
            for symbol, value in self.family.integers.items() if is_table else ():
                if value == tensor.shape[-1] > 1:
                    yield self.family.layouts[name].shape[-1].equals(Size.of(symbol))

    def span_of(self, checked: AnalysedLaunch, index: int) -> Span:
        return self._workspace.span_of(checked.launch, checked.facts.accesses[index])

    def intent_of(self, launch: Launch) -> Intent | None:
        values = launch.origins.values if launch.origins else {}
        key = form_of(launch), *self.family.roles.items(), *{**values, **self.family.values}.items()
        if key not in self._intents:
            try:
                known = self.family.roles, self.family.values, self._line_at
                self._intents[key] = Intent(launch, *known) if launch.origins else None
            except ValueError:  # the IR cannot be read, as its sites say
                self._intents[key] = None
        return self._intents[key]

    @cached_property
    def roles(self) -> dict[str, Role]:
        """The role of each index tensor, by how the kernels use it, or else by its name."""
        found: dict[str, Role] = {}
        for name, role in (each for intent in self._read for each in roles_in(intent).items()):
            other = found.get(name, role)
            best = max(other, role, key=lambda each: (_ROLES.index(each.kind), each.prefixes))
            sentinels = tuple(sorted({*role.sentinels} | {*other.sentinels}))
            found[name] = best._replace(sentinels=sentinels if best.kind == "indices" else ())
        # A kernel that loads one offset and not the next uses it as any other index.
        named = {n: r for n, r in self.family.roles.items() if r.kind in ("offsets", "lengths")}
        kept = {n: r for n, r in named.items() if found.get(n, r).kind == "indices"}
        return {**self.family.roles, **found, **kept}

    @cached_property
    def path(self) -> list[Condition]:
        """The guards on the call's own symbols."""
        return [guard.condition for guard in self.attempt.guards if not is_free(guard.condition)]

    @cached_property
    def needs(self) -> list[Need]:
        """How much of each axis the kernels use: the largest first, and none twice."""
        accesses = ((intent, access) for intent in self._read for access in intent.accesses)
        every = dict.fromkeys(
            need for intent, access in accesses for need in intent.needs_of(access)
        )
        known = [n for n in every if n.extent and not (is_free(n.extent) or is_free(n.size))]
        found: list[Need] = []
        for need in sorted(known, key=lambda each: -self.number(each.extent)):
            if not any(_includes(other, need) for other in found):
                found.append(need)
        return found

    @property
    def shortfalls(self) -> list[Need]:
        """The needs that the call does not meet, but for those that look like the code's slips."""
        short = (n for n in self.needs if self.number(n.extent) > self.number(n.size))
        return [n for n in short if n.extent and not self._has_margin(n.size, n.extent)]

    @cached_property
    def misfits(self) -> list[str]:
        """The tensors that may have the wrong rank: no tie makes them nearly large enough."""
        short = (n for n in self.needs if self.number(n.extent) > self.number(n.size) * 5 // 4 + 1)
        given = (need.size for need in short if need.size.atoms == need.size.symbols)
        owners = {self.family.owner_of(symbol) for size in given for symbol in size.symbols}
        return [name for name in self.family.evidence.guessed_ranks if name in owners]

    @cached_property
    def singles(self) -> list[Condition]:
        """Conditions under which a loop that ran once runs thrice, or a grid has more tiles."""
        found = []
        for checked in self._first_configs:
            intent, once = self.intent_of(checked.launch), checked.facts.loops
            labels = {each.label for each in once if each.most < 2}
            for loop in intent.kernel.loops if intent else ():
                if intent and loop.bounds and loop.label in labels:
                    start, stop, step = map(intent.of, loop.bounds)
                    longest = intent.largest(stop - start) or stop - start
                    found.append(longest.at_least(step * 2 + 1))
        tiles = (n for n in self._counts if n.factors[0].op == "//" and not is_free(n))
        found += (each.at_least(2) for each in tiles if self.number(each) == 1)
        return [
            c for c in dict.fromkeys(found) if c.symbols and c.symbols <= self.family.values.keys()
        ]

    @cached_property
    def lone_axes(self) -> list[Atom]:
        """The axes of size 1 that host code names and a grid goes over, but for a packed batch."""
        if any(role.kind == "offsets" for role in self.family.roles.values()):
            return []
        named = (n.atom for n in self._counts if n.atom in self._named and self.number(n) == 1)
        return [symbol for symbol in named if symbol and self.family.owner_of(symbol)]

    @cached_property
    def _counts(self) -> list[Size]:
        return list(dict.fromkeys(n for intent in self._read for n in intent.origins.counts))

    @cached_property
    def _named(self) -> set[Atom | None]:
        """The symbols that a variable of the host code or an argument of a kernel holds."""
        origins = [intent.origins for intent in self._read]
        sizes = (size for each in origins for _, size in (*each.names, *each.integers.items()))
        return {size.atom for size in sizes if size.atom in self.family.values}

    @cached_property
    def divisions(self) -> list[tuple[Size, Size]]:
        found = (each for intent in self._read for each in intent.exact_divisions())
        return [each for each in dict.fromkeys(found) if not any(map(is_free, each))]

    @cached_property
    def coverage(self) -> list[Condition]:
        """Equations between each integer that sets a grid and the bound in the masks."""
        found = []
        for reach, bound in dict.fromkeys(e for intent in self._read for e in intent.coverage()):
            setting = reach.symbols & self.family.integers.keys()
            if not (setting and bound.symbols) or setting & bound.symbols or is_free(reach - bound):
                continue
            if fewer := {s: Size.of(s) - 1 for s in setting if s.startswith(GRID)}:
                found.append(all_of((reach.at_least(bound), reach.substituted(fewer).below(bound))))
            else:
                found.append(reach.equals(bound))
        return found

    @cached_property
    def floors(self) -> list[tuple[Size, Size]]:
        """The sizes that a grid, or a test on the way to it, divides without rounding up."""
        origins = [each for checked in self.attempt.checked if (each := checked.launch.origins)]
        return floors_in(size for o in origins for size in (*o.grid, *(c.size for c in o.path)))

    @property
    def drops_remainder(self) -> bool:
        known = (a % b for a, b in self.floors if not is_free(a + b))
        return any(map(self.number, known))

    @cached_property
    def unpadded(self) -> list[Condition]:
        """Conditions under which each size that is padded to a power of two needs no padding."""
        origins = filter(None, (each.launch.origins for each in self.attempt.checked))
        atoms = {atom for each in origins for size in each.integers.values() for atom in size.atoms}
        return [Size.of(a).equals(a.args[0]) for a in sorted(atoms) if a.op == "next_power_of_2"]

    @cached_property
    def read_by_host(self) -> list[Size]:
        """The longest lengths that host code read, and made a grid of."""
        roles = self.family.roles.items()
        longest = (largest_of(name, role) for name, role in roles if role.kind == "lengths")
        grids = [size for intent in self._read for size in intent.origins.grid]
        return [each for each in longest if any(each.symbols <= size.symbols for size in grids)]

    @cached_property
    def unrolled(self) -> list[Size]:
        """The sizes that set how often an access is repeated in the compiled code."""
        found: list[Size] = []
        for checked in self._first_configs:
            launch = checked.launch
            spans = (self._workspace.span_of(launch, each) for each in checked.facts.accesses)
            copies = set(Counter(spans).values())
            sizes = launch.origins.integers if launch.origins else {}
            found += (s for n, s in sizes.items() if launch.constants.get(n) in copies and s.atom)
        return [each for each in dict.fromkeys(found) if not is_free(each)]

    @cached_property
    def alike(self) -> list[Condition]:
        """Equations that tie each axis that no kernel knows of to an equal one that it does."""
        family, found = self.family, list[Condition]()
        for name, layout in family.layouts.items():
            leaders = sorted(self._given_to_kernels - family.contents.keys())
            for axis, size in enumerate(layout.shape):
                equal = [s for s in leaders if family.values[s] == self.number(size) > 1]
                equal = [s for s in equal if family.owner_of(s) not in ("", name)]
                if equal and size.atom not in self._given_to_kernels:
                    leader = max(equal, key=lambda each: each.endswith(f"[{axis}]"))
                    leaders.remove(leader)
                    found.append(size.equals(Size.of(leader)))
        return found

    @cached_property
    def used(self) -> frozenset[Atom]:
        """The symbols that steer the host code or a kernel, as against only sizing a tensor."""
        return self._given_to_kernels | all_of(self.path).symbols.intersection(self.family.values)

    @cached_property
    def _given_to_kernels(self) -> frozenset[Atom]:
        sizes = [need.extent for need in self.needs if need.extent and not need.is_borrowed]
        sizes += (size for intent in self._read for size in intent.origins.grid)
        found = frozenset[Atom]().union(*(each.symbols for each in sizes))
        return found.intersection(self.family.values)

    @cached_property
    def ties(self) -> list[Condition]:
        """The equations that would make each tensor just as large as the kernels need."""
        largest = {need.axes: need for need in self.needs[::-1]}.values()
        invented = self.family.integers.keys() | self.family.contents.keys()
        needs = (
            n for n in self.needs if n in largest or (n.extent and n.extent.symbols & invented)
        )
        found = [tie for need in needs for tie in self.ties_of(need)]
        return [*((a % b).equals(0) for a, b in self.divisions), *dict.fromkeys(found)]

    @cached_property
    def capacities(self) -> set[Size]:
        """The integer arguments that a kernel gets for no address, and so only to bound one.

        They count only where any contents of the arguments are valid: with no index tensor.
        """
        if self.family.roles or any(
            t.dtype in ("int32", "int64") for t in self.family.tensors.values()
        ):
            return set()
        given = {size for intent in self._read for size in intent.origins.integers.values()}
        pointers = (intent.pointer(each) for intent in self._read for each in intent.accesses)
        addressing = {symbol for each in pointers if each for symbol in each.offset.symbols}
        return {size for size in given if size.atom in self.family.integers.keys() - addressing}

    @cached_property
    def measured(self) -> list[Condition]:
        """Conditions that grow the outer axis of each tensor that computed indices overran."""
        found = []
        sizes = sorted(
            map(Size.of, sorted(self.used - self.family.contents.keys())), key=self.number
        )
        for checked in self.attempt.checked:
            intent = self.intent_of(checked.launch) if checked.faulty else None
            for at, facts in enumerate(checked.facts.accesses):
                needs = (
                    intent.needs_of(intent.kernel.accesses[at]) if intent and facts.fault else []
                )
                if not (needs and facts.fault and facts.touched) or needs[-1].extent:
                    continue
                axis, view = needs[-1].axes[0], checked.launch.views[facts.fault.view]
                is_idle = axis.atom in self.family.values.keys() - self._given_to_kernels
                if is_idle and axis not in self.capacities:
                    count = facts.touched[0].high // view.itemsize // max(view.strides) + 1
                    known = (s for s in sizes if s != axis and count <= self.number(s) < 2 * count)
                    found += [axis.at_least(count), axis.equals(next(known, count))]
        return found

    @cached_property
    def assumed(self) -> list[Condition]:
        """The relations between sizes that the kernels rely on, and that hold in this call."""
        found = [*((a % b).equals(0) for a, b in self.divisions), *self.coverage]
        for need in self.needs:
            ties = list(self.ties_of(need))
            if all(tie.holds(self.family.values) for tie in ties) and ties:
                found += ties
            elif need.extent and not self.is_own(need):
                found.append(need.size.at_least(need.extent))
        return [c for c in dict.fromkeys(found) if c != TRUE and c.holds(self.family.values)]

    @cached_property
    def premises(self) -> Premises:
        return Premises(
            (*self.family.domain, *self.granted, *self.path), self.family.roles, self.family.values
        )

    @cached_property
    def granted(self) -> list[Condition]:
        """`assumed`, with `largest index == size - 1` weakened to `<=`."""
        roles = self.family.roles.items()
        largest = [largest_of(n, role).factors[0] for n, role in roles if role.kind == "indices"]
        found = []
        for each in self.assumed:
            signs = [each.size.terms[s,] for s in largest if (s,) in each.size.terms]
            is_tight = each.op == "==" and len(signs) == 1 and len(each.symbols) == 2
            found.append((each.size * signs[0]).at_most(0) if is_tight else each)
        return found

    @cached_property
    def fitting(self) -> list[Condition]:
        """The equations between the arguments' sizes, without those on divisibility.

        An axis that the user's call shares with another is not tied to a constant.
        """
        shared = all_of(each for each in self.family.expected if each.op == "==").symbols
        fixed = (
            c for c in self.ties if len(c.size.terms.keys() - {()}) == 1 and c.symbols & shared
        )
        left_out = {*self._dividing, *self.family.misread, *fixed}
        return [each for each in (*self.coverage, *self.ties) if each not in left_out]

    @property
    def fitted(self) -> list[Condition]:
        """Those of `fitting` that this call meets, and that a resized one should keep."""
        return [each for each in self.fitting if each.holds(self.family.values)]

    @cached_property
    def _dividing(self) -> list[Condition]:
        return [(a % b).equals(0) for a, b in (*self.divisions, *self.floors)]

    def as_run(self) -> Run | None:
        """The attempt, for rules to read; None unless the arguments fit each other."""
        attempt, values = self.attempt, self.family.values
        if attempt.error or attempt.refused or attempt.is_unfinished or self.misfits:
            return None
        if self.family.evidence.is_vouched or self.family.evidence.settled:
            return None
        if self.family.is_unlike_user or not all(each.holds(values) for each in self.fitting):
            return None
        writes = ((i, a) for i in self._read for a in i.accesses if a.kind != "load")
        extents = [need.extent for intent, access in writes for need in intent.needs_of(access)]
        is_sure = (
            all(extents)
            and not (self.family.roomy or self.family.misread)
            # Its callers know better how such integers go with the tensors.
            and not (self.family.evidence.has_callers and self.used & self.family.integers.keys())
            and all(not is_free(each) and each.holds(values) for each in self._dividing)
            and self.family.is_packed_whole
        )
        indices = (name for name, tensor in self.family.tensors.items() if tensor.holds_indices)
        roles = {self.family.roles.get(name, Role("indices")).kind for name in indices}
        doubts = not is_sure, self.family.evidence.has_callers, bool(roles - {"offsets"})
        return Run(attempt.journal, attempt.checked, attempt.call, *doubts)

    def number(self, size: Size | None) -> int:
        return size.value(self.family.values) if size else 0

    def is_own(self, need: Need) -> bool:
        """Whether one tensor's sizes decide if it is met, so that no other argument is to blame."""
        symbols = need.size.symbols | (need.extent.symbols if need.extent else set())
        is_steered = (
            bool(need.size.symbols and need.extent and need.extent.symbols) and symbols <= self.used
        )
        return is_steered and any(symbols <= each for each in self._axes_alike)

    def ties_of(self, need: Need) -> Iterator[Condition]:
        assert need.extent
        owners = {self.family.owner_of(symbol) for symbol in need.size.symbols}
        is_data = not need.extent.symbols.isdisjoint(self.family.contents)
        if self.is_own(need) or (owners & self.family.roomy and not is_data):
            return
        axes, extent = [], need.extent
        for axis in need.axes:
            alike = (
                Size.of(a) for a in extent.factors if self.number(Size.of(a)) == self.number(axis)
            )
            factor = next(
                (f for f in (axis, *alike) if f.terms and not extent.split(f)[1].terms), None
            )
            if factor is None or axis.constant is not None:
                axes.append(axis)
            else:
                extent = extent.split(factor)[0]
                yield axis.equals(factor)
        yield from self._spread(axes, extent)

    def _spread(self, axes: list[Size], extent: Size) -> Iterator[Condition]:
        """Ties for the axes that match no factor of the extent as they are."""
        size = product(axes)
        is_short = self.number(size) < self.number(extent)
        if extent.constant is not None and size.symbols <= self.used and not is_short:
            return
        if self._has_margin(size, extent) and is_short:
            return
        whole = extent - extent.terms.get((), 0)
        extent = whole if whole.atom in self._ends else extent  # packed sequences fill their tensor
        factors = _factors(extent)
        if len(axes) < 2 or size.symbols & self.used:
            yield size.equals(extent)
        else:
            rest = len(axes) - 1
            padded = [Size.of(1)] * rest + factors
            yield from map(Size.equals, axes, (product(padded[:-rest]), *padded[-rest:]))

    @cached_property
    def _ends(self) -> set[Atom | None]:
        roles = self.family.roles.items()
        return {end_of(name, role).atom for name, role in roles if role.kind == "offsets"}

    def _has_margin(self, size: Size, extent: Size) -> bool:
        """Whether it takes a few elements more than a size, which is how a slip looks."""
        owners = (self.family.tensors.get(self.family.owner_of(each)) for each in size.symbols)
        is_plain = extent.symbols and extent.atoms == extent.symbols - self.family.contents.keys()
        is_index = any(each and each.holds_indices for each in owners)
        is_strided = any(factor < 0 for factor in extent.terms.values())
        return bool(is_plain) and not is_strided and extent.terms.get((), 0) > 0 and not is_index

    @cached_property
    def _axes_alike(self) -> list[frozenset[Atom]]:
        """For each tensor, its symbols and those that the host code finds equal or orders."""
        equal = (c for c in self.path if c.op == "==" and _is_pair(c))
        related = [each.symbols for each in (*equal, *self._ordered)]
        groups = [
            product((*a.shape, *filter(lambda s: s.terms, a.strides))).symbols
            for a in self.family.layouts.values()
        ]
        for pair in related * 2:
            groups = [each | pair if each & pair else each for each in groups]
        return groups

    @cached_property
    def _ordered(self) -> list[Condition]:
        """The asserts that one size is at least another, which show that it may be larger."""
        asserted = {g.condition for g in self.attempt.guards if g.is_certain and g.is_branch}
        return [c for c in self.path if c.op == ">=" and c in asserted and _is_pair(c)]

    @property
    def slack(self) -> list[Condition]:
        """That each size which is only asserted to be at least another is well above it."""
        return [each.size.at_least(APART) for each in self._ordered]

    @cached_property
    def _read(self) -> list[Intent]:
        return list(filter(None, (self.intent_of(each.launch) for each in self._first_configs)))

    @cached_property
    def _first_configs(self) -> list[AnalysedLaunch]:
        """One config of each launch, since they all mean the same."""
        firsts = {(c.launch.kernel, c.launch.stack): c for c in self.attempt.checked[::-1]}
        return list(firsts.values())[::-1]

    def _line_at(self, place: Place) -> str:
        source = self._workspace.text(place.path)
        return source.line(place.line) if source else ""


def form_of(launch: Launch) -> object:
    """A key that is equal for launches which are alike at every size."""
    origins = launch.origins
    sizes = origins and (*origins.integers.items(), *origins.layouts.items(), origins.grid)
    scalars = tuple(each for each in launch.arguments if isinstance(each, Scalar))
    return code_digest(launch.ir), sizes, scalars, origins and origins.path


def _is_pair(condition: Condition) -> bool:
    return len(condition.size.terms) == len(condition.symbols) == 2


def _includes(larger: Need, smaller: Need) -> bool:
    assert larger.extent and smaller.extent
    return larger.axes == smaller.axes and smaller.extent.symbols <= larger.extent.symbols


def _factors(size: Size) -> list[Size]:
    """The atoms that divide it, after what is left of it."""
    found = []
    for factor in map(Size.of, size.factors):
        while size.terms and not size.split(factor)[1].terms:
            size = size.split(factor)[0]
            found.append(factor)
    return [size] * (size.constant != 1) + found
