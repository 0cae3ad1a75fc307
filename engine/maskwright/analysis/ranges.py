"""The least and greatest value that some nodes take in a launch."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from maskwright.analysis.concrete import clock
from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.counting import count_where
from maskwright.analysis.concrete.events import Domain, Evaluation
from maskwright.analysis.concrete.interpreter import Interpreter
from maskwright.analysis.concrete.loops import Abandoned
from maskwright.analysis.concrete.memory import Memory
from maskwright.analysis.concrete.plan import Plan, Schedule
from maskwright.analysis.concrete.tables import Sum, TooBig
from maskwright.analysis.concrete.values import Pointer, possible
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Node
from maskwright.ir.ops import Op
from maskwright.model.launch import Launch


class Range(NamedTuple):
    low: int
    high: int
    view: int | None = None  # of a pointer, whose range is then in bytes from its first element


def ranges_of(launch: Launch, nodes: Collection[Node], budget_s: float) -> dict[Node, Range]:
    """For the integers and pointers that are known exactly. Branches narrow nothing."""
    measurer = _Measurer(launch, {n for n in nodes if n.type.is_int or n.type.pointer}, budget_s)
    with np.errstate(all="ignore"), suppress(Abandoned, TooBig):
        measurer.run()
        return {node: found for node, found in measurer.found.items() if found}
    return {}


class _Measurer(Interpreter):
    def __init__(self, launch: Launch, nodes: set[Node], budget_s: float) -> None:
        self.found: dict[Node, Range | None] = {}
        self._nodes, kernel = nodes, kernel_of(launch.ir)
        memory, (x, y, z) = Memory(Addresses(kernel, launch), launch.grid), map(range, launch.grid)
        plan, evaluation = Plan(kernel, (), wanted=nodes), Evaluation(clock.now() + budget_s)
        super().__init__(kernel, launch, plan, memory, evaluation, (x, y, z))

    def _run(self, schedule: Schedule, context: Domain, for_real: bool) -> None:
        for step, _ in schedule:
            super()._run([(step, ())], context, for_real)
            if for_real and isinstance(step, Node):
                for node in self._nodes.intersection(
                    (step, *(a for a in step.args if a.op is Op.INDEX))
                ):
                    self._measure(node, context)

    def _measure(self, node: Node, context: Domain) -> None:
        value: object = self._values.get(node)
        view = None
        if isinstance(value, Pointer) and isinstance(at := value.view, Sum) and at.is_constant:
            value, view = value.offset, at.low
        if not isinstance(value, Sum) or not value.has_headroom or (view or 0) < 0:
            self.found[node] = None
            return
        try:
            count = count_where(possible(context.guard), context.sizes | value.sizes, value)
        except TooBig:
            self.found[node] = None
            return
        if count.points and (old := self.found.get(node, Range(count.low, count.high, view))):
            self.found[node] = Range(min(old.low, count.low), max(old.high, count.high), view)
