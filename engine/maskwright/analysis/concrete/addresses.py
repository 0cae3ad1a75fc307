"""Which tensors a launch's pointers and raw addresses lead to."""

from functools import cached_property

import numpy as np

from maskwright.analysis.concrete import integers
from maskwright.analysis.concrete.footprint import footprint_of
from maskwright.analysis.concrete.tables import Array, Sum, require_room, tabulate
from maskwright.analysis.concrete.values import Int, Pointer, Value, any_int, reason_for
from maskwright.ir.dataflow import origins
from maskwright.ir.nodes import Access, Kernel
from maskwright.model.launch import Buffer, Launch, Scalar


class Addresses:
    def __init__(self, kernel: Kernel, launch: Launch) -> None:
        self.views = launch.views
        self._kernel = kernel
        tensors = (at for at, each in enumerate(launch.arguments) if not isinstance(each, Scalar))
        self.view_of_argument = {at: index for index, at in enumerate(tensors)}
        self._exposed = range(len(self.view_of_argument), len(self.views))
        self._makes_addresses = "tt.ptr_to_int" in launch.ir

    def targets(self, access: Access) -> list[int]:
        """The views that an access may touch."""
        parameters = origins(access.pointer)
        if parameters is not None and parameters <= self.view_of_argument.keys():
            return [self.view_of_argument[at] for at in parameters]
        only_tables = self._exposed and not self._makes_addresses
        return list(self._exposed if only_tables else range(len(self.views)))

    def buffers(self, access: Access) -> set[Buffer]:
        return {self.views[index].buffer for index in self.targets(access)}

    def widest(self, buffer: Buffer) -> int:
        """The bytes of the widest access to a buffer."""
        accesses = (each for each in self._kernel.accesses if buffer in self.buffers(each))
        return max((access.pointer.type.itemsize for access in accesses), default=1)

    @cached_property
    def writers(self) -> dict[Buffer, list[Access]]:
        found: dict[Buffer, list[Access]] = {}
        for access in self._kernel.accesses:
            for buffer in self.buffers(access) if access.kind != "load" else ():
                found.setdefault(buffer, []).append(access)
        return found

    @cached_property
    def written_views(self) -> frozenset[int]:
        writes = (access for access in self._kernel.accesses if access.kind != "load")
        return frozenset(index for access in writes for index in self.targets(access))

    def traced(self, number: Value) -> Value:
        """A 64-bit number from the host, tied to the tensor whose address it is.

        This is settled before any arithmetic, which could move it into another tensor.
        """
        if not (self._exposed and isinstance(number, Sum)):
            return number
        indices, starts, ends = self._extents
        if number.high < starts.min():
            return number
        raw = number.dense()
        distinct, inverse = np.unique(raw, return_inverse=True)
        require_room({0: len(distinct), 1: len(starts)})
        column = distinct[:, None]
        # A tensor that starts there wins over one that only holds it, and then the largest.
        fit = 2 * (column == starts) + ((column > starts) & (column < ends))
        best, found = fit.argmax(1), fit.any(1)
        view, start = (
            np.where(found, table[best], missing)[inverse].reshape(raw.shape)
            for table, missing in ((indices, -1), (starts, 0))
        )
        return Pointer(tabulate(view), tabulate(raw - start)) if found.any() else number

    @cached_property
    def _extents(self) -> Array:
        """The index, first address and end of each exposed view, the largest first."""
        spans = sorted((-footprint_of(self.views[index]).span, index) for index in self._exposed)
        rows = [(at, self.views[at].address, self.views[at].address - span) for span, at in spans]
        return np.array(rows, np.int64).T

    def number(self, pointer: Pointer) -> Int:
        if not isinstance(pointer.view, Sum):
            return any_int(64, reason_for(pointer))
        starts = np.array([*(view.address for view in self.views), 0], np.int64)
        start = tabulate(starts[pointer.view.dense()])
        return integers.wrap(integers.add(start, pointer.offset), 64)
