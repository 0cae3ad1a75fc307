"""Applies a node's rule, whatever is and is not known of its operands."""

from collections.abc import Sequence

import numpy as np

from maskwright.analysis.concrete import rounding, semantics, tiles
from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.float_bounds import with_bounds
from maskwright.analysis.concrete.masks import TRUE
from maskwright.analysis.concrete.semantics import KEEP_ADDRESSES, RULES, Machine
from maskwright.analysis.concrete.tables import Array, Sum, TooBig, spread, tabulate
from maskwright.analysis.concrete.values import (
    TOO_BIG,
    Floats,
    PartlyKnown,
    Pointer,
    Unknown,
    Value,
    bounded,
    coarsen,
    known_part,
    partly_known,
    unknown,
)
from maskwright.ir.nodes import Combiner, Node
from maskwright.ir.ops import ACROSS_LANES, MOVES, Op
from maskwright.model.reasons import Why

_NEED_CARE = frozenset({PartlyKnown, Pointer, Unknown})
_REDUCERS = {
    **dict.fromkeys((Op.ADDI, Op.ADDF), np.add),
    **dict.fromkeys((Op.MAXSI, Op.MAXIMUMF), np.maximum),
    **dict.fromkeys((Op.MINSI, Op.MINIMUMF), np.minimum),
    Op.MAXNUMF: np.fmax,
    Op.MINNUMF: np.fmin,
}


class Evaluator:
    def __init__(self, machine: Machine, addresses: Addresses) -> None:
        self._machine = machine
        self._addresses = addresses
        self.coarsened = False  # some table did not fit

    def apply(self, node: Node, args: Sequence[Value]) -> Value:
        try:
            return self._apply(node, args)
        except TooBig:
            self.coarsened = True
        try:
            return self._apply(node, [coarsen(arg) for arg in args])
        except TooBig:
            return unknown(node.type, TOO_BIG)

    def combine(self, node: Node, args: Sequence[Value]) -> Sequence[Value]:
        """The results of a reduction or a scan."""
        combiner: Combiner = node.attr
        count = len(combiner.results)
        try:
            return self._combine(node, args[:count], dict(zip(node.args, args, strict=True)))
        except TooBig:
            self.coarsened = True
            return [unknown(result.type, TOO_BIG) for result in combiner.results]

    def plain(self, value: Value) -> Value:
        """A number in place of an address that is tied to its tensor."""
        return self._addresses.number(value) if isinstance(value, Pointer) else value

    def _apply(self, node: Node, args: Sequence[Value]) -> Value:
        rule = RULES[node.op]
        if rule is None:
            return semantics.unsupported(node)
        if node.op in MOVES or _NEED_CARE.isdisjoint(map(type, args)):
            return rule(self._machine, node, *args)
        deciding = args[:1] if node.op is Op.SELECT else args
        if any(isinstance(arg, Unknown) for arg in deciding):
            return with_bounds(node, args)
        if any(isinstance(arg, PartlyKnown) for arg in deciding):
            return self._apply_partly_known(node, args)
        if not _keeps_address(node, args):
            args = [self.plain(arg) for arg in args]
        return rule(self._machine, node, *args)

    def _apply_partly_known(self, node: Node, args: Sequence[Value]) -> Value:
        loose = bounded(self._apply(node, [bounded(arg) for arg in args]))
        if node.op in ACROSS_LANES:
            return loose
        known, value = known_part(self._apply(node, [known_part(arg)[1] for arg in args]))
        for arg in args:
            known &= arg.known if isinstance(arg, PartlyKnown) else TRUE
        return partly_known(known, value, loose)

    def _combine(
        self, node: Node, inputs: Sequence[Value], scope: dict[Node, Value]
    ) -> Sequence[Value]:
        combiner: Combiner = node.attr
        shape = node.args[0].type.shape
        dim, size = len(shape) - 1 - combiner.axis, shape[combiner.axis]
        steps = [step for step in combiner.body if isinstance(step, Node)]
        if len(steps) < len(combiner.body) or not all(RULES[step.op] for step in steps):
            doubt = Why.UNSUPPORTED_COMBINER()
            return [unknown(result.type, doubt) for result in combiner.results]

        def once(left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
            scope.update(zip(combiner.parameters, (*left, *right), strict=True))
            for step in steps:
                scope[step] = self.apply(step, [scope[arg] for arg in step.args])
            return [scope[result] for result in combiner.results]

        if at_once := self._combine_at_once(node, inputs[0], dim, size):
            results: Sequence[Value] = [at_once]
        elif node.op is Op.SCAN:
            results = tiles.scan(inputs, dim, size, combiner.reverse, once)
        else:
            results = tiles.reduce(inputs, dim, size, once)
        if node.op is Op.SCAN:
            return results
        return [tiles.drop_axis(r, combiner.axis, len(shape), self._machine.rank) for r in results]

    def _combine_at_once(self, node: Node, value: Value, dim: int, size: int) -> Value | None:
        """Sums, maxima and minima of known values."""
        combiner: Combiner = node.attr
        step = combiner.results[0]
        simple = combiner.body == [step] and set(step.args) == set(combiner.parameters)
        reducer = _REDUCERS.get(step.op) if simple and not combiner.reverse else None
        if reducer is None or not isinstance(value, Sum | Floats):
            return None
        is_total = reducer is np.add and node.op is Op.REDUCE
        if is_total and isinstance(value, Sum) and (value * size).has_headroom:
            return self._machine.wrapped(step, tiles.total_along(value, dim, size))

        def combined(array: Array) -> Array:
            array = spread(array, {dim: size})
            if node.op is Op.SCAN:
                return reducer.accumulate(array, -1 - dim)
            return np.asarray(reducer.reduce(array, -1 - dim, keepdims=True))

        if isinstance(value, Sum):
            return self._machine.wrapped(step, tabulate(combined(value.dense())))
        result = semantics.from_floats(combined(value.array), step.type)
        if node not in self._machine.rounded:
            return result
        ends: Sequence[Array] = [combined(end) for end in rounding.ends_of(value)]
        if reducer is np.add:
            ends = rounding.of_sum(value, step.type.element, combined, size)
        return semantics.with_ends(result, ends, step.type)


def _keeps_address(node: Node, args: Sequence[Value]) -> bool:
    tied = [isinstance(bounded(arg), Pointer) for arg in args]
    if node.op is Op.SELECT:
        return tied[1] == tied[2]
    if node.op is Op.ADDI:
        return not all(tied)
    if node.op is Op.BITCAST:
        return node.type.pointer or node.type.is_int
    return node.op in KEEP_ADDRESSES and not any(tied[1:])
