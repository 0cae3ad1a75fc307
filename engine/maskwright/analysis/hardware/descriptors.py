"""Finds the uses of tensor descriptors that break a rule of the copy engine."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from maskwright.analysis.concrete import clock
from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.counting import end_point
from maskwright.analysis.concrete.events import Domain, Evaluation
from maskwright.analysis.concrete.interpreter import Interpreter
from maskwright.analysis.concrete.loops import Abandoned
from maskwright.analysis.concrete.memory import Memory
from maskwright.analysis.concrete.plan import Plan
from maskwright.analysis.concrete.sampling import Program
from maskwright.analysis.concrete.tables import Sum, TooBig
from maskwright.analysis.concrete.values import as_bool, both, bounded, negated, sure
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access, Kernel, Node
from maskwright.model.launch import Launch


class Misuse(NamedTuple):
    kind: str  # as in `Requirement`
    axis: int
    access: int
    number: int | None  # the stride, size or offset that is wrong
    program: Program


def misuses(launch: Launch, budget_s: float) -> list[Misuse]:
    """The first of each access."""
    kernel = kernel_of(launch.ir)
    if not kernel.requirements or 0 in launch.grid:
        return []
    checker = _Checker(kernel, launch, budget_s)
    with np.errstate(all="ignore"), suppress(Abandoned, TooBig):
        checker.run()
    return list(checker.found.values())


class _Checker(Interpreter):
    def __init__(self, kernel: Kernel, launch: Launch, budget_s: float) -> None:
        self.found: dict[Access, Misuse] = {}
        self._requirements = {each.node: each for each in kernel.requirements}
        plan = Plan(kernel, (), probes=list(self._requirements))
        memory, (x, y, z) = Memory(Addresses(kernel, launch), launch.grid), map(range, launch.grid)
        super().__init__(
            kernel, launch, plan, memory, Evaluation(clock.now() + budget_s), (x, y, z)
        )

    def _assumption(self, node: Node, context: Domain) -> Domain:
        if node not in self._requirements:
            return super()._assumption(node, context)
        kind, axis, access, _ = self._requirements[node]
        condition, guard, number = (bounded(self._values[arg]) for arg in node.args)
        with suppress(TooBig):
            failing = sure(both(both(context.guard, as_bool(guard)), negated(as_bool(condition))))
            if (
                access not in self.found
                and (point := end_point(failing, context.sizes)) is not None
            ):
                there = number.at(point) if isinstance(number, Sum) else None
                value = there.low if there and there.is_constant else None
                self.found[access] = Misuse(kind, axis, access.index, value, context.program(point))
        return context
