"""Applies a node's rule, whatever is and is not known of its operands."""

from collections.abc import Sequence

import numpy as np

from maskwright.analysis import rules, tiles
from maskwright.analysis.addresses import Addresses
from maskwright.analysis.float_bounds import bounded
from maskwright.analysis.masks import TRUE
from maskwright.analysis.rules import KEEP_ADDRESSES, MOVES, RULES, Machine
from maskwright.analysis.tables import Sum, TooBig, spread, tabulate
from maskwright.analysis.values import (
    TOO_BIG,
    Doubt,
    Floats,
    Patchy,
    Pointer,
    Unknown,
    Value,
    coarsen,
    patches,
    patchy,
    rough,
    unknown,
)
from maskwright.ir.nodes import Combiner, Node

_NEED_CARE = frozenset({Patchy, Pointer, Unknown})
_ACROSS_LANES = frozenset({"gather", "histogram", "dot"})
_REDUCERS = {
    **dict.fromkeys(("addi", "addf"), np.add),
    **dict.fromkeys(("maxsi", "maximumf"), np.maximum),
    **dict.fromkeys(("minsi", "minimumf"), np.minimum),
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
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
        rule = RULES.get(node.op)
        if rule is None:
            return rules.unsupported(node)
        if node.op in MOVES or _NEED_CARE.isdisjoint(map(type, args)):
            return rule(self._machine, node, *args)
        deciding = args[:1] if node.op == "select" else args
        if any(isinstance(arg, Unknown) for arg in deciding):
            return bounded(node, args)
        if any(isinstance(arg, Patchy) for arg in deciding):
            return self._apply_patchy(node, args)
        if not _keeps_address(node, args):
            args = [self.plain(arg) for arg in args]
        return rule(self._machine, node, *args)

    def _apply_patchy(self, node: Node, args: Sequence[Value]) -> Value:
        loose = rough(self._apply(node, [rough(arg) for arg in args]))
        if node.op in _ACROSS_LANES:
            return loose
        known, value = patches(self._apply(node, [patches(arg)[1] for arg in args]))
        for arg in args:
            known &= arg.known if isinstance(arg, Patchy) else TRUE
        return patchy(known, value, loose)

    def _combine(
        self, node: Node, inputs: Sequence[Value], scope: dict[Node, Value]
    ) -> Sequence[Value]:
        combiner: Combiner = node.attr
        shape = node.args[0].type.shape
        dim, size = len(shape) - 1 - combiner.axis, shape[combiner.axis]
        steps = [step for step in combiner.body if isinstance(step, Node)]
        if len(steps) < len(combiner.body) or any(step.op not in RULES for step in steps):
            doubt = Doubt("the function of a reduction or scan is not supported")
            return [unknown(result.type, doubt) for result in combiner.results]

        def once(left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
            scope.update(zip(combiner.parameters, (*left, *right), strict=True))
            for step in steps:
                scope[step] = self.apply(step, [scope[arg] for arg in step.args])
            return [scope[result] for result in combiner.results]

        if at_once := self._combine_at_once(node, inputs[0], dim, size):
            results: Sequence[Value] = [at_once]
        elif node.op == "scan":
            results = tiles.scan(inputs, dim, size, combiner.reverse, once)
        else:
            results = tiles.reduce(inputs, dim, size, once)
        if node.op == "scan":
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
        is_total = reducer is np.add and node.op == "reduce"
        if is_total and isinstance(value, Sum) and (value * size).is_roomy:
            return self._machine.wrapped(step, tiles.total_along(value, dim, size))
        array = spread(value.array if isinstance(value, Floats) else value.dense(), {dim: size})
        if node.op == "scan":
            array = reducer.accumulate(array, -1 - dim)
        else:
            array = reducer.reduce(array, -1 - dim, keepdims=True)
        if isinstance(value, Floats):
            return rules.from_floats(array, step.type)
        return self._machine.wrapped(step, tabulate(array))


def _keeps_address(node: Node, args: Sequence[Value]) -> bool:
    tied = [isinstance(rough(arg), Pointer) for arg in args]
    if node.op == "select":
        return tied[1] == tied[2]
    if node.op == "addi":
        return not all(tied)
    if node.op == "bitcast":
        return node.type.pointer or node.type.is_int
    return node.op in KEEP_ADDRESSES and not any(tied[1:])
