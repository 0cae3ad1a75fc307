"""Where the values go that a load takes from memory which nothing wrote."""

from collections.abc import Collection, Mapping

import numpy as np

from maskwright.analysis.concrete.bounds import by_view
from maskwright.analysis.concrete.counting import count_where
from maskwright.analysis.concrete.events import Event
from maskwright.analysis.concrete.masks import FALSE, Mask, mask_of
from maskwright.analysis.concrete.sampling import Program
from maskwright.analysis.concrete.tables import Sum
from maskwright.analysis.concrete.values import both
from maskwright.analysis.taint.one_program import TaintRun, Unclear, axis_of, exact, onwards
from maskwright.analysis.written.projection import region_where
from maskwright.ir.nodes import Access, Node
from maskwright.ir.ops import Op
from maskwright.model.launch import Buffer, Launch
from maskwright.model.region import EMPTY, Region


class GarbageRun(TaintRun):
    """Zero times garbage counts as garbage, since it may be a NaN."""

    def __init__(
        self,
        launch: Launch,
        real: Collection[int],
        program: Program,
        budget_s: float,
        load: Access,
        unwritten: Mapping[Buffer, Region],
    ) -> None:
        super().__init__(launch, real, program, budget_s)
        self.steers: Access | None = None  # the first whose address or branch they decide
        self.stored: dict[Buffer, Region] = {}
        self._load, self._unwritten = load, dict(unwritten)
        self._taken: dict[Access, Mask] = {}

    def _seen(self, event: Event) -> None:
        access, offset = event.access, event.pointer.offset
        lanes = exact(both(event.guard, event.mask))
        loops = self._of(*(node for loop in access.loops for node in loop.controls))
        branch = self._of(*filter(None, [access.guard])) | loops
        if access.mask and access.kind != "load":
            branch |= exact(event.guard) & self._of(access.mask)
        if count_where(branch | (lanes & self._of(access.pointer)), event.sizes).points:
            self.steers = access
            raise Unclear  # as is all that follows
        if not isinstance(offset, Sum):
            raise Unclear
        taken = self._of(*filter(None, [access.mask]))
        for index, active in by_view(event.pointer, lanes):
            view = self._launch.views[index]
            position, buffer = offset + view.start, view.buffer
            unwritten, stored = (each.get(buffer, EMPTY) for each in (self._unwritten, self.stored))
            if access.kind == "load":
                garbage = stored | unwritten if access is self._load else stored
                taken |= (
                    exact(active) & mask_of(garbage.holds(position.dense())) if garbage else FALSE
                )
                continue
            if access.kind == "store" and (unwritten or stored):
                written = region_where(exact(active), position, event.width)
                self._unwritten[buffer], stored = unwritten - written, stored - written
            spoiled = region_where(exact(active) & self._of(*access.values), position, event.width)
            self.stored[buffer] = stored | spoiled
        self._taken[access] = taken

    def _loaded(self, access: Access) -> Mask:
        return self._taken[access]

    def _reduced(self, node: Node, taint: Mask) -> Mask:
        flags = self._whole(taint.dense(), node.args[0])
        is_scan = node.op is Op.SCAN
        return mask_of(
            onwards(node, flags) if is_scan else np.asarray(flags.any(axis_of(node), keepdims=True))
        )

    def _multiplied(self, node: Node) -> Mask:
        a, b = (self._whole(self._of(side).dense(), side) for side in node.args[:2])
        return mask_of(
            np.logical_or(a.any(-1, keepdims=True), b.any(-2, keepdims=True))
        ) | self._of(node.args[2])
