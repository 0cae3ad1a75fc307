"""Runs one program on made-up data, to see where the contents of a load's masked lanes go.

A lane is tainted if it is computed from them. A reduction, a `tl.dot` or an accumulator removes
the taint of lanes that leave it unchanged.
"""

from collections.abc import Collection
from functools import reduce
from operator import and_, or_

import numpy as np

from maskwright.analysis.concrete import clock, semantics, tiles
from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.bounds import by_view
from maskwright.analysis.concrete.counting import count_where
from maskwright.analysis.concrete.events import Domain, Evaluation, Event
from maskwright.analysis.concrete.footprint import conditions
from maskwright.analysis.concrete.interpreter import Interpreter
from maskwright.analysis.concrete.loops import Abandoned
from maskwright.analysis.concrete.masks import FALSE, TRUE, Mask, mask_of
from maskwright.analysis.concrete.memory import Memory
from maskwright.analysis.concrete.plan import LoopPlan, Plan, Schedule
from maskwright.analysis.concrete.sampling import Program
from maskwright.analysis.concrete.tables import Array, Sum, TooBig, spread, together
from maskwright.analysis.concrete.values import Floats, Pointer, Value, as_bool, both, known_part
from maskwright.ir.combiners import identity_of
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access, Node
from maskwright.ir.ops import ACROSS_LANES, MOVES, Op
from maskwright.model.launch import Launch


class _Unclear(Exception):
    pass


def reached_by_padding(
    launch: Launch, loads: Collection[int], real: Collection[int], program: Program, budget_s: float
) -> set[int] | None:
    """The writes that the masked lanes of some loads reach, all by index; None if that is unclear.

    Only the views in `real` keep their contents. Lanes that write out of bounds do not count.
    """
    run = _Run(launch, loads, real, program, clock.now() + budget_s)
    try:
        with np.errstate(all="ignore"):
            run.run()
    except (_Unclear, Abandoned, TooBig):
        return None
    return run.reached


class _MadeUp(Memory):
    follows_writes = True  # so that a loop which cannot be stepped ends the run

    def __init__(self, addresses: Addresses, launch: Launch, real: Collection[int]) -> None:
        super().__init__(addresses, launch.grid)
        self._real = real

    def atomic(self, event: Event, wants_result: bool) -> Value:
        return semantics.constant(0, event.access.node.type)

    def _load_view(self, event: Event, live: Mask, index: int, pointer: Pointer) -> Value:
        if index in self._real or not isinstance(pointer.offset, Sum):
            return known_part(super()._load_view(event, live, index, pointer))[1]
        type_, noise = event.access.node.type, (pointer.offset.dense() + index) * 0.618034 % 1
        return semantics.from_floats(1 + noise * (5 if type_.is_int else 0.5), type_)


class _Run(Interpreter):
    def __init__(
        self,
        launch: Launch,
        loads: Collection[int],
        real: Collection[int],
        program: Program,
        deadline: float,
    ) -> None:
        kernel = kernel_of(launch.ir)
        writes = [access for access in kernel.accesses if access.kind != "load"]
        memory, (x, y, z) = _MadeUp(Addresses(kernel, launch), launch, real), program
        evaluation = Evaluation(deadline, self._write, step_loops=True)
        box = range(x, x + 1), range(y, y + 1), range(z, z + 1)
        super().__init__(kernel, launch, Plan(kernel, writes, writes), memory, evaluation, box)
        self.reached: set[int] = set()
        self._loads, self._rank = loads, kernel.rank
        self._taints: dict[Node, Mask] = {}
        self._loop: LoopPlan | None = None

    def _run(self, schedule: Schedule, context: Domain, for_real: bool) -> None:
        loop = self._loop
        for step, _ in schedule:
            if isinstance(step, LoopPlan):
                self._carry(step, [carry.initial for carry in step.carries])
                self._loop = step
            super()._run([(step, ())], context, for_real)
            self._loop = loop
            if isinstance(step, Node):
                if step in self._values:
                    self._values[step] = known_part(self._values[step])[1]
                self._taints[step] = self._taint(step)
        if loop and schedule is loop.body:
            self._carry(loop, [carry.next for carry in loop.carries])

    def _carry(self, loop: LoopPlan, sources: list[Node]) -> None:
        for carry, taint in zip(loop.carries, list(map(self._of, sources)), strict=True):
            self._taints[carry.inside] = self._taints[carry.result] = taint

    def _of(self, *nodes: Node) -> Mask:
        return reduce(or_, (self._taints.get(node, FALSE) for node in nodes), FALSE)

    def _taint(self, node: Node) -> Mask:
        if node.op is Op.LOAD:
            return self._loaded(node.attr)
        if node.op is Op.PART:
            return self._of(node.args[0])
        taint = self._of(*node.args)
        if taint is FALSE or (node not in self._values and node not in self._combined):
            return FALSE
        if node.op in MOVES:
            return _exact(self.evaluator.apply(node, [taint]))
        if node.op is Op.SELECT:
            test, chosen, other = node.args
            where = _exact(self._values[test])
            return self._of(test) | (where & self._of(chosen)) | (~where & self._of(other))
        if node.op in (Op.REDUCE, Op.SCAN):
            return self._combined_taint(node, taint)
        if node.op is Op.DOT:
            taint = self._multiplied(*node.args[:2]) | self._of(node.args[2])
        elif node.op in ACROSS_LANES:
            return TRUE
        for total in (arg for arg in node.args if _accumulates(arg, node)):
            before, after = together(self._numbers(total), self._numbers(node))
            taint &= mask_of(before != after) | self._of(total)
        return taint

    def _loaded(self, access: Access) -> Mask:
        if not access.mask:
            return self._of(*access.inputs)
        if access.index not in self._loads and self._of(*access.node.args) is FALSE:
            return FALSE
        active = _exact(self._values[access.mask])
        padding = TRUE if access.index in self._loads else self._of(access.mask, *access.values)
        return (active & self._of(*access.inputs)) | (~active & padding)

    def _combined_taint(self, node: Node, taint: Mask) -> Mask:
        combiner, shape = node.attr, node.args[0].type.shape
        axis, sizes = combiner.axis - len(shape), tiles.tile_sizes(shape)
        flags, values = (
            spread(array, sizes, len(shape))
            for array in (taint.dense(), self._numbers(node.args[0]))
        )
        identity = identity_of(combiner)
        if identity in ("lowest", "highest"):
            signed = values * (1.0 if identity == "lowest" else -1.0)
            neutral = signed <= np.where(flags, np.inf, signed).min(axis, keepdims=True)
        else:
            neutral = values == {"zero": 0, "one": 1, "all bits": -1, None: np.nan}[identity]
        changes = flags & ~neutral
        if node.op is Op.SCAN:
            turn = (lambda a: np.flip(a, axis)) if combiner.reverse else np.asarray
            return mask_of(flags | turn(np.logical_or.accumulate(turn(changes), axis)))
        result = mask_of(changes.any(axis, keepdims=True) | flags.all(axis, keepdims=True))
        return tiles.drop_axis(result, combiner.axis, len(shape), self._rank)

    def _multiplied(self, *sides: Node) -> Mask:
        def whole(array: Array, side: Node) -> Array:
            return spread(array, tiles.tile_sizes(side.type.shape), rank=2).astype(np.float32)

        a, b = (whole(self._numbers(side) != 0, side) for side in sides)
        from_a, from_b = (whole(self._of(side).dense(), side) for side in sides)
        changes = (a * from_a) @ b + a @ (b * from_b) > 0
        return mask_of(changes | ((1 - from_a) @ (1 - from_b) == 0))

    def _write(self, event: Event) -> None:
        access = event.access
        steered = self._of(*access.inputs, *(n for loop in access.loops for n in loop.controls))
        if (taint := steered | self._of(*access.values)) is FALSE:
            return
        if access.operation in ("add", "fadd"):
            taint &= mask_of(self._numbers(access.values[0]) != 0)
        offset = event.pointer.offset
        for index, lanes in by_view(event.pointer, both(event.guard, event.mask)):
            if index < 0 or not isinstance(offset, Sum):
                raise _Unclear
            inside = reduce(and_, conditions(self._launch.views[index], offset, event.width), TRUE)
            if count_where(_exact(lanes) & taint & (inside | steered), event.sizes).points:
                self.reached.add(access.index)

    def _numbers(self, node: Node) -> Array:
        value = self._values[node]
        if not isinstance(value, Floats | Sum | Mask):
            raise _Unclear
        return value.array if isinstance(value, Floats) else value.dense()


def _accumulates(total: Node, node: Node) -> bool:
    """Whether an operand is the running total of a loop, which may have been unrolled."""
    if node.type.pointer or total.type != node.type:
        return False
    if node.op is Op.DOT and total is not node.args[2]:
        return False
    return total.op is Op.CARRIED or (total.op is node.op and total.label == node.label)


def _exact(value: Value) -> Mask:
    if not isinstance(mask := as_bool(value), Mask):
        raise _Unclear
    return mask
