"""Solves for the smallest call at which an access's offset wraps int32.

A lane counts only if, computed without wrapping, it is active and inside its tensor. This finds
faults, and proves nothing.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from maskwright.analysis.proofs.index_facts import index_facts, source_of
from maskwright.analysis.proofs.intent import Intent
from maskwright.analysis.proofs.lane_sizes import is_own, lane_of
from maskwright.analysis.proofs.queries import Solver
from maskwright.analysis.symbolic.walker import Part, own_lane
from maskwright.ir.nodes import Access, Node, reachable
from maskwright.ir.ops import Op
from maskwright.model.launch import View
from maskwright.model.sizes import FALSE, TRUE, Atom, Condition, Size, all_of, any_of, total
from maskwright.model.traces import Role, SymbolicLayout

WRAP = 1 << 31
# An index or a length neither wraps by itself, nor makes up for a wrap.
_LEAST_LOADED, _MOST_LOADED = -(1 << 20), 1 << 28
_MAY_WRAP = (Op.ADDI, Op.SUBI, Op.MULI, Op.SHLI, Op.TRUNCI)


class Calls(NamedTuple):
    """The calls to choose from."""

    fixed: Mapping[Atom, int]
    preferred: Mapping[Atom, int]  # the symbols that may grow, those that do so first last
    conditions: Sequence[Condition]


class Wrap(NamedTuple):
    values: Mapping[Atom, int]  # of the call's symbols
    view: View
    cause: Node  # the operation that makes the offset large
    is_flat: bool  # the offset counts elements one by one, with no stride
    loaded_from: str  # the argument from which it loads an index that it multiplies, if any


class Wraps:
    def __init__(
        self, lanes: Intent, equal: Mapping[Atom, Size], roles: Mapping[str, Role], solver: Solver
    ) -> None:
        """`equal` replaces the symbols that follow from others."""
        self._lanes, self._equal, self._roles, self._solver = lanes, equal, roles, solver

    def smallest(self, access: Access, calls: Calls) -> Wrap | None:
        lanes, pointer = self._lanes, self._lanes.pointer(access)
        if pointer is None:
            return None
        numbers = {symbol: Size.of(value) for symbol, value in calls.fixed.items()}

        def own(condition: Condition) -> Condition:
            return condition.substituted(self._equal).substituted(numbers)

        span = span_of(lanes.layout(pointer.view))
        wraps = own(any_of(self._wrapping(access)))
        is_large = all_of(map(own, (span.at_least(WRAP), *calls.conditions)))
        if FALSE in (wraps, is_large):
            return None
        inside = pointer.offset.at_least(0), pointer.offset.below(span * pointer.view.itemsize)
        lane = all_of(map(own, self._with_facts([wraps, lanes.active(access), *inside])))
        required = [is_large, lane]
        grown = [each for each in calls.preferred if each in all_of(required).symbols]
        wanted = [Size.of(each).equals(calls.preferred[each]) for each in grown]
        if self._solver.is_impossible([is_large]):
            return None
        found = self._solver.solve(required, wanted, grown)
        if not found:
            return None
        values = {**lanes.numbers, **calls.fixed, **calls.preferred, **found}
        values |= {symbol: size.value(values) for symbol, size in self._equal.items()}
        return self._explained(access, pointer.view, values)

    def _behind(self, access: Access) -> list[Part]:
        """What an address is computed from, without the addresses of the values that it loads."""
        parts = [(access.pointer, own_lane(access.pointer, lane_of(access)))]
        seen = set(parts)
        for part in parts:
            needs = () if part[0].op is Op.LOAD else self._lanes.needs.get(part, ())
            parts += (new := [each for each in dict.fromkeys(needs) if each not in seen])
            seen.update(new)
        return parts

    def _wrapping(self, access: Access) -> Iterator[Condition]:
        for part in self._behind(access):
            for value, bits, is_signed in self._lanes.observed.get(part, ()):
                if bits == 32 and is_own(value) and not value.atom:
                    limit = WRAP if is_signed else 2 * WRAP
                    yield all_of((value.at_least(limit), *self._narrow_arguments(part[0])))

    def _narrow_arguments(self, user: Node) -> Iterator[Condition]:
        """Triton passes an integer that int32 cannot hold as int64, which widens its uses."""
        operands = [each for each in user.args if each.type.is_int and each.type.bits == 32]
        for node in sorted(computed_in(*operands), key=lambda each: each.serial):
            if node.op is Op.PARAM and type(size := self._lanes.of(node)) is Size:
                yield size.below(WRAP)

    def _with_facts(self, conditions: list[Condition]) -> list[Condition]:
        """The conditions, and what is known of the kernel's symbols in them."""
        lanes, found, seen = self._lanes, list(conditions), set[Atom]()
        while new := sorted(all_of(found).symbols - seen):
            seen.update(new)
            found += (lanes.facts.get(symbol, TRUE) for symbol in new)
        loads = {atom: load for atom, load in lanes.loads.items() if atom in seen}
        for size in map(Size.of, loads):
            found += size.at_least(_LEAST_LOADED), size.at_most(_MOST_LOADED)
        facts = index_facts(lanes, list(loads.values()), self._roles)
        return found + [fact.margin.at_least(0) for fact in facts]

    def _explained(self, access: Access, view: View, values: Mapping[Atom, int]) -> Wrap | None:
        lanes, numbers = self._lanes, defaultdict(int, values)
        narrow = [
            (node, size)
            for node, lane in self._behind(access)
            if node.op in _MAY_WRAP and node.type.bits == 32 and node.serial >= 0
            if type(size := lanes.values[node, lane]) is Size
        ]
        # Just at the threshold only the last sum wraps, so take the first value that comes near.
        wrapped = computed_in(*(node for node, size in narrow if size.value(numbers) >= WRAP))
        large = [e for e in narrow if e[0] in wrapped and e[1].value(numbers) >= WRAP // 4]
        if not large:
            return None
        cause, size = min(large, key=lambda each: each[0].serial)
        loaded = (source_of(lanes, lanes.loads[a]) for a in size.factors if a in lanes.loads)
        indices = (n for n in loaded if n in self._roles and self._roles[n].kind == "indices")
        call = {symbol: value for symbol, value in values.items() if not is_own(Size.of(symbol))}
        return Wrap(call, view, cause, self._is_flat(access), next(indices, ""))

    def _is_flat(self, access: Access) -> bool:
        """Whether the tensor has one axis, or a mask such as `at < n` bounds the whole offset."""
        pointer = self._lanes.pointer(access)
        assert pointer
        offset = pointer.offset // pointer.view.itemsize
        margins = self._lanes.margins(access)
        return len(pointer.view.shape) < 2 or any(not is_own(m + offset) for m in margins)


def computed_in(*values: Node) -> set[Node]:
    """What some values are computed from, without the addresses of those that are loaded."""
    return reachable(values, {node for node in reachable(values) if node.op is Op.LOAD})


def span_of(layout: SymbolicLayout) -> Size:
    """The elements from a tensor's first to its last."""
    return total((size - 1) * stride for size, stride in zip(*layout[:2], strict=True)) + 1
