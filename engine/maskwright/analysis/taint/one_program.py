"""Runs one program on made-up data. A lane is tainted if it is computed from a tainted one."""

from collections.abc import Collection
from functools import reduce
from operator import or_

import numpy as np

from maskwright.analysis.concrete import clock, semantics, tiles
from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.events import Domain, Evaluation, Event
from maskwright.analysis.concrete.interpreter import Interpreter
from maskwright.analysis.concrete.loops import Abandoned
from maskwright.analysis.concrete.masks import FALSE, TRUE, Mask
from maskwright.analysis.concrete.memory import Memory
from maskwright.analysis.concrete.plan import LoopPlan, Plan, Schedule
from maskwright.analysis.concrete.sampling import Program
from maskwright.analysis.concrete.tables import Array, Sum, TooBig, spread
from maskwright.analysis.concrete.values import Floats, Pointer, Value, as_bool, known_part
from maskwright.ir.dataflow import controls
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access, Node
from maskwright.ir.ops import ACROSS_LANES, MOVES, Op
from maskwright.model.launch import Launch
from maskwright.model.region import TooFragmented


class Unclear(Exception):
    """A value that decides where taint goes is not known."""


class _MadeUp(Memory):
    follows_writes = True  # so that a loop which cannot be stepped ends the run

    def __init__(self, launch: Launch, real: Collection[int], scale: float) -> None:
        super().__init__(Addresses(kernel_of(launch.ir), launch), launch.grid)
        self._real, self._scale = real, scale

    def atomic(self, event: Event, wants_result: bool) -> Value:
        return semantics.constant(0, event.access.node.type)

    def _load_view(self, event: Event, live: Mask, index: int, pointer: Pointer) -> Value:
        if index in self._real or not isinstance(pointer.offset, Sum):
            return known_part(super()._load_view(event, live, index, pointer))[1]
        type_, noise = event.access.node.type, (pointer.offset.dense() + index) * 0.618034 % 1
        data = 1 + noise * 5 if type_.is_int else (1 + noise / 2) * self._scale
        return semantics.from_floats(data, type_)


class TaintRun(Interpreter):
    """Subclasses say what taints a load, and what reductions, scans and products pass on."""

    def __init__(
        self,
        launch: Launch,
        real: Collection[int],
        program: Program,
        budget_s: float,
        scale: float = 1.0,
    ) -> None:
        """Only the views in `real` keep their contents. Floats are 1 to 1.5 times `scale`."""
        kernel, (x, y, z) = kernel_of(launch.ir), program
        writes = [access for access in kernel.accesses if access.kind != "load"]
        plan = Plan(kernel, kernel.accesses, writes)
        evaluation = Evaluation(clock.now() + budget_s, self._seen, step_loops=True)
        box = range(x, x + 1), range(y, y + 1), range(z, z + 1)
        super().__init__(kernel, launch, plan, _MadeUp(launch, real, scale), evaluation, box)
        self._rank = kernel.rank
        self._taints: dict[Node, Mask] = {}
        self._loop: LoopPlan | None = None

    def completes(self) -> bool:
        try:
            with np.errstate(all="ignore"):
                self.run()
        except (Unclear, Abandoned, TooBig, TooFragmented):
            return False
        return True

    def _seen(self, event: Event) -> None:
        """Hears of each access before it takes effect."""
        raise NotImplementedError

    def _loaded(self, access: Access) -> Mask:
        raise NotImplementedError

    def _reduced(self, node: Node, taint: Mask) -> Mask:
        """Of a reduction's or a scan's results, on the axes of its operands."""
        raise NotImplementedError

    def _multiplied(self, node: Node) -> Mask:
        """Of a `tl.dot`'s result."""
        raise NotImplementedError

    def _run(self, schedule: Schedule, context: Domain, for_real: bool) -> None:
        loop = self._loop
        for step, _ in schedule:
            if isinstance(step, LoopPlan):
                self._carry(step, [carry.initial for carry in step.carries])
                self._loop = step
                super()._run([(step, ())], context, for_real)
                self._loop = loop
            else:
                self._step(step, context, for_real)
                self._taints[step] = self._taint(step)
        if loop and schedule is loop.body:
            self._carry(loop, [carry.next for carry in loop.carries])

    def _step(self, node: Node, context: Domain, for_real: bool) -> None:
        super()._run([(node, ())], context, for_real)
        if node in self._values:
            self._values[node] = known_part(self._values[node])[1]

    def _carry(self, loop: LoopPlan, sources: list[Node]) -> None:
        for carry, taint in zip(loop.carries, list(map(self._of, sources)), strict=True):
            self._taints[carry.inside] = self._taints[carry.result] = taint

    def _of(self, *nodes: Node) -> Mask:
        return reduce(or_, (self._taints.get(node, FALSE) for node in nodes), FALSE)

    def _is_fed(self, node: Node) -> bool:
        """Whether any operand is tainted. Those of a `tl.dot` differ in shape."""
        return any(self._of(arg) is not FALSE for arg in node.args)

    def _taint(self, node: Node) -> Mask:
        if node not in self._values and node not in self._combined:
            return FALSE
        if node.op is Op.LOAD:
            return self._loaded(node.attr)
        if not self._is_fed(node):
            return FALSE
        if node.op is Op.DOT:
            return self._computed(node, self._multiplied(node))
        taint = self._of(*node.args)
        if node.op is Op.PART:
            return taint
        if node.op in MOVES:
            return exact(self.evaluator.apply(node, [taint]))
        if node.op is Op.SELECT:
            return self._selected(node)
        if node.op is Op.SCAN:
            return self._reduced(node, taint)
        if node.op is Op.REDUCE:
            rank = len(node.args[0].type.shape)
            return tiles.drop_axis(self._reduced(node, taint), node.attr.axis, rank, self._rank)
        return TRUE if node.op in ACROSS_LANES else self._computed(node, taint)

    def _selected(self, node: Node) -> Mask:
        test, chosen, other = node.args
        where = exact(self._values[test])
        return self._of(test) | (where & self._of(chosen)) | (~where & self._of(other))

    def _computed(self, node: Node, taint: Mask) -> Mask:
        """Of an elementwise result, given that of its operands together."""
        if node.type.is_bool and node.op in (Op.ANDI, Op.ORI):  # one side may settle it
            for side in node.args:
                value = exact(self._values[side])
                taint &= self._of(side) | (value if node.op is Op.ANDI else ~value)
        return taint

    def _steered(self, access: Access) -> Mask:
        return self._of(*controls(access))

    def _numbers(self, node: Node) -> Array:
        return numbers_of(self._values[node])

    def _whole(self, array: Array, like: Node) -> Array:
        """An array with all the axes of a node's tile."""
        return spread(array, tiles.tile_sizes(like.type.shape), len(like.type.shape))


def numbers_of(value: Value) -> Array:
    if not isinstance(value, Floats | Sum | Mask):
        raise Unclear
    return value.array if isinstance(value, Floats) else value.dense()


def exact(value: Value) -> Mask:
    if not isinstance(mask := as_bool(value), Mask):
        raise Unclear
    return mask


def axis_of(node: Node) -> int:
    """The NumPy axis that a reduction or a scan runs along."""
    return int(node.attr.axis) - len(node.args[0].type.shape)


def onwards(node: Node, flags: Array) -> Array:
    """The lanes of a scan that come at or after a flagged one."""
    turn = (lambda a: np.flip(a, axis_of(node))) if node.attr.reverse else np.asarray
    return np.asarray(turn(np.logical_or.accumulate(turn(flags), axis_of(node))))


def is_total_of(total: Node, node: Node) -> bool:
    """Whether an operand is the running total of a loop, which may have been unrolled."""
    if node.type.pointer or total.type != node.type:
        return False
    if node.op is Op.DOT and total is not node.args[2]:
        return False
    return total.op is Op.CARRIED or (total.op is node.op and total.label == node.label)
