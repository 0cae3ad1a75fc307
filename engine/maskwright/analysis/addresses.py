"""Which tensors a launch's pointers and raw addresses lead to."""

from functools import cached_property

import numpy as np

from maskwright.analysis import integers
from maskwright.analysis.footprint import footprint_of
from maskwright.analysis.tables import Sum, tabulate
from maskwright.analysis.values import Int, Pointer, Value, any_int, blame
from maskwright.ir.dataflow import origins
from maskwright.ir.nodes import Access, Kernel
from maskwright.launch import Buffer, Launch, Scalar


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
        raw = number.dense()
        view, start = np.full(raw.shape, -1), np.zeros(raw.shape, np.int64)
        spans = sorted((footprint_of(self.views[index]).span, index) for index in self._exposed)
        for exactly in (False, True):  # a tensor that starts there wins over one that holds it
            for span, index in spans:
                address = self.views[index].address
                hit = raw == address if exactly else (raw >= address) & (raw < address + span)
                view[hit], start[hit] = index, address
        return Pointer(tabulate(view), tabulate(raw - start)) if view.max() >= 0 else number

    def number(self, pointer: Pointer) -> Int:
        if not isinstance(pointer.view, Sum):
            return any_int(64, blame(pointer))
        starts = np.array([*(view.address for view in self.views), 0], np.int64)
        start = tabulate(starts[pointer.view.dense()])
        return integers.wrap(integers.add(start, pointer.offset), 64)
