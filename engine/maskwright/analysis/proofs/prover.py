"""Proves that an access stays in its tensor at every size that some conditions allow."""

from collections.abc import Iterable, Iterator

from maskwright.analysis.proofs.equalities import replacements
from maskwright.analysis.proofs.index_facts import index_facts, source_of
from maskwright.analysis.proofs.lane_sizes import OWN, LaneSizes, Observed, by_axis, lane_of
from maskwright.analysis.proofs.queries import Solver
from maskwright.analysis.symbolic.walker import Part, own_lane
from maskwright.ir.nodes import Access, Loop
from maskwright.model.launch import Launch
from maskwright.model.sizes import (
    FALSE,
    LIMIT,
    TRUE,
    Atom,
    Condition,
    Size,
    all_of,
    any_of,
    product,
)
from maskwright.model.traces import Premises


def pins(launch: Launch) -> list[Condition]:
    """That the integers which were compiled into the kernel have the values that they had."""
    integers = launch.origins.integers if launch.origins else {}
    constants = ((integers.get(name), value) for name, value in launch.constants.items())
    return [size.equals(value) for size, value in constants if size and type(value) is int]


class Prover(LaneSizes):
    def __init__(
        self, launch: Launch, written: frozenset[int], premises: Premises, solver: Solver
    ) -> None:
        assert launch.origins
        given = [*premises.conditions, *launch.origins.path, *pins(launch)]
        values = {**premises.values, **launch.origins.values}
        symbols = replacements(given, values)
        known = all_of(each.substituted(symbols) for each in given).conjuncts
        # Atoms such as `next_power_of_2(n)` stand in the IR as their values.
        numbers = {
            part.size.factors[0]: Size.of(-part.size.terms.get((), 0))
            for part in known
            if part.op == "==" and (part.size - part.size.terms.get((), 0)).atom
        }
        super().__init__(launch, symbols | numbers, values)
        self._solver, self._roles = solver, premises.roles
        self._definitions = [Size.of(atom).equals(size) for atom, size in symbols.items()]
        self._known = known
        self._written = {launch.views[at].buffer for at in written}
        self._proved: dict[Access, bool] = {}
        self._failing: dict[Access, Condition] = {}

    def proves(self, access: Access) -> bool:
        if access not in self._proved:
            self._proved[access] = False
            self._proved[access] = self._is_inside(access) and self._never_wraps(access)
        return self._proved[access]

    def breaking(self, access: Access) -> Condition | None:
        """What holds of sizes at which an unproved access may leave its tensor.

        None if that rests on values which no size sets, since any sizes would then seem to do.
        """
        failing = None if self.proves(access) else self._failing.get(access)
        return failing and self.reaching(access, failing)

    def reaching(self, access: Access, *more: Condition) -> Condition | None:
        """Likewise, of sizes at which some lane is active."""
        own = all_of([self.active(access), *more])
        loaded = {a for a, load in self.loads.items() if source_of(self, load) in self._roles}
        if any(s.startswith(f"{OWN}value") and s not in loaded for s in own.symbols):
            return None
        return all_of([*self._with_facts([own]), *self._known, *self._definitions])

    def is_quotient(self, dividend: Size, divisor: Size) -> bool:
        signs = (size for size in (dividend, divisor - 1) if not self._is_plainly_unsigned(size))
        return self._is_impossible([any_of(size.below(0) for size in signs)])

    def _is_plainly_unsigned(self, size: Size) -> bool:
        return min(size.terms.values(), default=0) >= 0 and all(
            a in self.counts for a in size.factors
        )

    def _is_inside(self, access: Access) -> bool:
        """One obligation for each axis. An index that runs on is held against the next axis too."""
        active, pointer = self.active(access), self.pointer(access)
        if pointer is None or pointer.view.itemsize != access.node.type.itemsize:
            return self._is_impossible([active])
        layout = self.layout(pointer.view)
        if (axes := by_axis(pointer, layout)) is None:
            return self._is_impossible([active])
        empty = any_of(size.below(1) for size in layout.shape)
        index, count, stride = Size.of(0), Size.of(1), None
        for axis, own in axes:
            if stride and layout.strides[axis] != stride * count:
                return False
            index, count = own * count + index, layout.shape[axis] * count
            self._failing[access] = any_of((index.below(0), index.at_least(count)))
            if self._is_impossible([active, self._failing[access]]):
                index, count, stride = Size.of(0), Size.of(1), None
                del self._failing[access]
            else:
                stride = stride or layout.strides[axis]
        return not stride and self._is_impossible([active, empty])

    def _never_wraps(self, access: Access) -> bool:
        """Each condition is exact wherever those before it hold, and then so is the address."""
        before: list[Condition] = []
        for parts, observed, condition in self._steps(access):
            wraps = any_of(map(_wraps, dict.fromkeys([*self._observed_in(parts), *observed])))
            if not self._is_impossible([*before, wraps], limited=True):
                return False
            before.append(condition)
        return True

    def _steps(self, access: Access) -> Iterator[tuple[list[Part], list[Observed], Condition]]:
        lane = lane_of(access)
        for loop in access.loops:
            if loop.guard:
                yield [(loop.guard, ())], [], self.of(loop.guard)
            yield self._loop_step(loop)
        for node in filter(None, (access.guard, access.mask)):
            yield [(node, own_lane(node, lane))], [], self.of(node, lane)
        if pointer := self.pointer(access):
            elements = pointer.offset // pointer.view.itemsize
            yield [], [], all_of((elements.at_least(0), elements.below(LIMIT)))
            yield [(access.pointer, own_lane(access.pointer, lane))], [], TRUE

    def _loop_step(self, loop: Loop) -> tuple[list[Part], list[Observed], Condition]:
        """A counter that only goes up is exact, if the step that ends its loop does not wrap."""
        if not loop.bounds:
            assert loop.condition
            return [(loop.condition, ())], [], self.of(loop.condition)
        (start, stop, step), bits = map(self.of, loop.bounds), loop.bounds[0].type.bits
        ends = [Observed(each, bits) for each in (start, stop, stop + step - 1)]
        inside = self.of(loop.condition) if loop.condition else self.of(loop.index).below(stop)  # type: ignore[arg-type]
        return [(n, ()) for n in loop.bounds], [*ends, Observed(step - 1, bits, False)], inside

    def _observed_in(self, parts: list[Part]) -> Iterator[Observed]:
        seen = set(parts)
        for part in parts:
            yield from self.observed.get(part, ())
            new = [each for each in self.needs.get(part, ()) if each not in seen]
            seen.update(new)
            parts += new

    def _is_impossible(self, conditions: list[Condition], limited: bool = False) -> bool:
        if FALSE in conditions:
            return True
        own = self._with_facts(conditions)
        given = [*self._known, *(self._limits() if limited else ())]
        return self._solver.is_impossible([*own, *_connected(given, all_of(own).symbols)])

    def _limits(self) -> Iterator[Condition]:
        for symbol in self.numbers:
            size = self.own(Size.of(symbol))
            yield all_of((size.at_least(-LIMIT), size.below(LIMIT)))
        yield from (self.own(programs).below(LIMIT) for programs in self.origins.grid)
        for layout in map(self.layout, self.launch.views):
            yield product(layout.shape).below(LIMIT)
            yield from (stride.below(LIMIT) for stride in layout.strides)

    def _with_facts(self, conditions: list[Condition]) -> list[Condition]:
        """The conditions, and all that is known of the kernel's symbols in them."""
        found, seen = list(conditions), set[Atom]()
        while new := sorted(all_of(found).symbols - seen):
            seen.update(new)
            found += (self.facts[symbol] for symbol in new if symbol in self.facts)
            if not self.loads.keys().isdisjoint(new):
                found += self._index_facts(seen)
        return found

    def _index_facts(self, symbols: set[Atom]) -> Iterator[Condition]:
        loads = [load for atom, load in list(self.loads.items()) if atom in symbols]
        loads = [
            load
            for load in loads
            if load.pointer.view.buffer not in self._written and self.proves(load.access)
        ]
        for margin, made, unless in index_facts(self, loads, self._roles):
            holds = any_of([margin.at_least(0), *map(margin.equals, unless)])
            yield all_of(load.active for load in made).implies(holds)


def _wraps(observed: Observed) -> Condition:
    value, half = observed.value, 1 << observed.bits - 1
    return any_of((value.below(-half if observed.is_signed else 0), value.at_least(half)))


def _connected(conditions: Iterable[Condition], symbols: frozenset[Atom]) -> list[Condition]:
    """Those that share a symbol with these, or with one that does."""
    pending, found = {each: each.symbols for each in conditions}, []
    while near := [each for each, own in pending.items() if not own.isdisjoint(symbols)]:
        found += near
        symbols = symbols.union(*map(pending.pop, near))
    return found
