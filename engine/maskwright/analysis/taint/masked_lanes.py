"""Where the contents of a load's masked lanes go.

A reduction, a `tl.dot` or an accumulator removes the taint of lanes that leave it unchanged.
"""

from collections.abc import Collection
from functools import reduce
from operator import and_

import numpy as np

from maskwright.analysis.concrete.bounds import by_view
from maskwright.analysis.concrete.counting import count_where
from maskwright.analysis.concrete.events import Event
from maskwright.analysis.concrete.footprint import conditions
from maskwright.analysis.concrete.masks import FALSE, TRUE, Mask, mask_of
from maskwright.analysis.concrete.sampling import Program
from maskwright.analysis.concrete.tables import Sum, together
from maskwright.analysis.concrete.values import both
from maskwright.analysis.taint.one_program import (
    TaintRun,
    Unclear,
    axis_of,
    exact,
    is_total_of,
    onwards,
)
from maskwright.ir.combiners import identity_of
from maskwright.ir.nodes import Access, Node
from maskwright.ir.ops import Op
from maskwright.model.launch import Launch


def reached_by_padding(
    launch: Launch, loads: Collection[int], real: Collection[int], program: Program, budget_s: float
) -> set[int] | None:
    """The writes that the masked lanes of some loads reach, all by index; None if that is unclear.

    Only the views in `real` keep their contents. Lanes that write out of bounds do not count.
    """
    run = _Run(launch, real, program, budget_s)
    run.loads, run.reached = loads, set()
    return run.reached if run.completes() else None


class _Run(TaintRun):
    loads: Collection[int]
    reached: set[int]

    def _computed(self, node: Node, taint: Mask) -> Mask:
        for total in (arg for arg in node.args if is_total_of(arg, node)):
            before, after = together(self._numbers(total), self._numbers(node))
            taint &= mask_of(before != after) | self._of(total)
        return super()._computed(node, taint)

    def _loaded(self, access: Access) -> Mask:
        if not access.mask:
            return self._of(*access.inputs)
        if access.index not in self.loads and self._of(*access.node.args) is FALSE:
            return FALSE
        active = exact(self._values[access.mask])
        padding = TRUE if access.index in self.loads else self._of(access.mask, *access.values)
        return (active & self._of(*access.inputs)) | (~active & padding)

    def _reduced(self, node: Node, taint: Mask) -> Mask:
        axis, operand = axis_of(node), node.args[0]
        flags, values = (
            self._whole(each, operand) for each in (taint.dense(), self._numbers(operand))
        )
        identity = identity_of(node.attr)
        if identity in ("lowest", "highest"):
            signed = values * (1.0 if identity == "lowest" else -1.0)
            neutral = signed <= np.where(flags, np.inf, signed).min(axis, keepdims=True)
        else:
            neutral = values == {"zero": 0, "one": 1, "all bits": -1, None: np.nan}[identity]
        changes = flags & ~neutral
        if node.op is Op.SCAN:
            return mask_of(flags | onwards(node, changes))
        return mask_of(changes.any(axis, keepdims=True) | flags.all(axis, keepdims=True))

    def _multiplied(self, node: Node) -> Mask:
        sides = node.args[:2]
        a, b = (self._whole(self._numbers(s) != 0, s).astype(np.float32) for s in sides)
        from_a, from_b = (self._whole(self._of(s).dense(), s).astype(np.float32) for s in sides)
        changes = (a * from_a) @ b + a @ (b * from_b) > 0
        return mask_of(changes | ((1 - from_a) @ (1 - from_b) == 0)) | self._of(node.args[2])

    def _seen(self, event: Event) -> None:
        access = event.access
        steered = self._steered(access)
        if access.kind == "load" or (taint := steered | self._of(*access.values)) is FALSE:
            return
        if access.operation in ("add", "fadd"):
            taint &= mask_of(self._numbers(access.values[0]) != 0)
        offset = event.pointer.offset
        for index, lanes in by_view(event.pointer, both(event.guard, event.mask)):
            if index < 0 or not isinstance(offset, Sum):
                raise Unclear
            inside = reduce(and_, conditions(self._launch.views[index], offset, event.width), TRUE)
            if count_where(exact(lanes) & taint & (inside | steered), event.sizes).points:
                self.reached.add(access.index)
