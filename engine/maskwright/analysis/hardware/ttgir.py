"""Reads from TTGIR how each access of a launch is compiled."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from maskwright.analysis.hardware.alignment import Alignment
from maskwright.analysis.hardware.layouts import LinearLayout, aliases_in, read_layout
from maskwright.ir.flatten import kernel_of
from maskwright.ir.locations import positions
from maskwright.ir.nodes import Access
from maskwright.ir.parse import SYMBOL, Block, IrModule, Operation
from maskwright.model.launch import Launch, Place

_VECTOR_BYTES = 16
_TENSOR = re.compile(
    r"tensor<((?:\d+x)+)(?:!tt\.ptr<[^>]*>|\w+), (#(?:[\w.]+<\{.*?\}>+?(?=>(?:[,) ]|$))|\w+))>"
)
_BUFFER_OPS = re.compile(r"amdg\w*\.buffer_(load|store|atomic)")
_PLAIN_OPS = re.compile(r"tt\.(load|store|atomic)|ttg\.async_copy_global_to_local")
_ELEMENTWISE = ("arith.", "math.", "tt.fp_to_fp", "tt.bitcast", "tt.extern_elementwise")
_MATRIX_OPS = re.compile(r"dot|mma|tmem|local_alloc|local_store")
# Whatever may go through shared memory, around which the compiler puts barriers.
_SYNCING_OPS = re.compile(
    r"barrier|dot|mma|tmem|local_|async|atomic|descriptor|tt\.(reduce|scan|histogram|gather|call)"
)


@dataclass(frozen=True)
class Conversion:
    """A trip through shared memory."""

    source: LinearLayout
    target: LinearLayout


@dataclass(frozen=True)
class CompiledAccess:
    layout: LinearLayout | None  # None for a scalar, and for the layouts of matrix units
    vector: int  # elements for each thread in one instruction
    is_buffer_op: bool
    conversion: Conversion | None  # of the value that it stores, or else of the one it loads
    barriers: int  # how many ops come before it that may make all warps wait
    repeats_barrier: bool  # one of those is in a loop with it


Compiled = dict[int, CompiledAccess]  # by the index of the access


def compiled_accesses(launch: Launch, ttgir: str) -> Compiled:
    """How each access is compiled, apart from those removed or given to TMA."""
    kernel, reader = kernel_of(launch.ir), _Reader(ttgir)
    alignment = Alignment(kernel, launch.ir)
    sources: dict[tuple[Place | None, str], list[Access]] = {}
    for access in kernel.accesses:
        position = positions(launch.ir).get(access.node.label)
        sources.setdefault((position, access.kind), []).append(access)
    found = {}
    for key, accesses in sources.items():
        ops = reader.accesses.get(key, [])
        for number, access in enumerate(accesses):
            # Inlining and unrolling keep the order; pipelining makes copies that are all alike.
            fitting = [ops[number]] if len(ops) == len(accesses) else ops
            fitting = [op for op in fitting if _shape(op) == access.pointer.type.shape]
            if len({reader.layout(op, 0) for op in fitting}) == 1:
                found[access.index] = reader.describe(fitting[-1], access, alignment)
    return found


class _Reader:
    def __init__(self, ttgir: str) -> None:
        self._aliases = aliases_in(ttgir)
        self.accesses: dict[tuple[Place | None, str], list[Operation]] = {}
        self._makers: dict[int, list[Operation | None]] = {}  # of each op's operands
        self._users: dict[int, list[Operation]] = {}
        self._barriers: list[Operation] = []
        self._barriers_before: dict[int, int] = {}
        self._repeats_barrier: set[int] = set()
        module = IrModule(ttgir)
        for header in re.findall(r"^ *tt\.func .*", ttgir, re.MULTILINE):
            for op in self._walk(module.function(SYMBOL.findall(header)[0]), {}, None):
                self._count_barriers(op)
                if match := _BUFFER_OPS.match(op.name) or _PLAIN_OPS.match(op.name):
                    key = positions(ttgir).get(op.label), match[1] or "load"
                    self.accesses.setdefault(key, []).append(op)

    def describe(self, op: Operation, access: Access, alignment: Alignment) -> CompiledAccess:
        layout, vector = self.layout(op, 0), 1
        if layout:
            axis, length = layout.run
            widest = _VECTOR_BYTES // access.pointer.type.itemsize
            vector = min(length, widest, alignment.vector(access, axis))
        if access.kind == "load":
            conversion = self._conversion_after(op)
        else:
            conversion = self._conversion_before(self._stored(op), set())
        barriers = self._barriers_before[id(op)], id(op) in self._repeats_barrier
        return CompiledAccess(
            layout, vector, bool(_BUFFER_OPS.match(op.name)), conversion, *barriers
        )

    def layout(self, op: Operation, at: int) -> LinearLayout | None:
        """The layout of one of the tensors in an op's signature."""
        tensors = _TENSOR.findall(op.signature)
        if not tensors:
            return None
        shape, text = tensors[at]
        return read_layout(text, tuple(map(int, shape.split("x")[:-1])), self._aliases)

    def _walk(
        self, blocks: list[Block], outer: dict[str, Operation], parent: Operation | None
    ) -> Iterator[Operation]:
        """All ops, noting makers and users. Values enter and leave a region by its parent."""
        scope = dict(outer)  # sibling regions reuse names
        for op in (op for block in blocks for op in block.ops):
            makers = self._makers[id(op)] = [scope.get(name, parent) for name in op.operands]
            for maker in filter(None, makers):
                self._users.setdefault(id(maker), []).append(op)
            for region in op.regions:
                yield from self._walk(region, scope, op)
            if parent and op.name == "scf.yield":
                self._users[id(op)] = [parent]
            scope.update(dict.fromkeys(op.results, op))
            yield op

    def _count_barriers(self, op: Operation) -> None:
        """For each op in order, a loop after those inside it."""
        self._barriers_before[id(op)] = len(self._barriers)
        if op.name == "ttg.convert_layout":
            source, target = self.layout(op, 0), self.layout(op, -1)
            self._barriers += [op] * (not (source and target) or source.leaves_warp_for(target))
        elif _SYNCING_OPS.search(op.name):
            self._barriers.append(op)
        elif op.name in ("scf.for", "scf.while"):
            inner = set(map(id, _inside(op)))
            self._repeats_barrier |= inner if inner & set(map(id, self._barriers)) else set()

    def _stored(self, op: Operation) -> Operation | None:
        return self._makers[id(op)][0 if _BUFFER_OPS.match(op.name) else 1]

    def _conversion_before(self, start: Operation | None, seen: set[int]) -> Conversion | None:
        pending = [start]
        while pending:
            if (op := pending.pop()) and id(op) not in seen:
                seen.add(id(op))
                if op.name == "ttg.convert_layout" and (found := self._through_shared_memory(op)):
                    return found
                pending += self._makers[id(op)][::-1] if op.name.startswith(_ELEMENTWISE) else []
        return None

    def _conversion_after(self, start: Operation) -> Conversion | None:
        pending, seen = self._users.get(id(start), [])[::-1], set[int]()
        while pending:
            if id(op := pending.pop()) not in seen:
                seen.add(id(op))
                if op.name.startswith(_ELEMENTWISE):
                    pending += self._users.get(id(op), [])[::-1]
                is_own = op.name == "ttg.convert_layout" and not self._is_for_another_access(op)
                if is_own and (found := self._through_shared_memory(op)):
                    return found
        return None

    def _is_for_another_access(self, conversion: Operation) -> bool:
        """Whether a conversion serves a store, where it is reported instead."""
        writes = (op for (_, kind), ops in self.accesses.items() if kind != "load" for op in ops)
        for write in writes:
            seen: set[int] = set()
            if self._conversion_before(self._stored(write), seen) and id(conversion) in seen:
                return True
        return False

    def _through_shared_memory(self, op: Operation) -> Conversion | None:
        source, target = self.layout(op, 0), self.layout(op, -1)
        if not (source and target and source.leaves_warp_for(target)) or self._serves_a_dot(op):
            return None
        return Conversion(source, target) if prod(source.shape) > 1 else None

    def _serves_a_dot(self, conversion: Operation) -> bool:
        """Whether the value comes from a matrix product, or goes to one."""
        for links in (self._makers, self._users):
            seen, pending = {id(conversion)}, [conversion]
            while pending:
                op = pending.pop()
                if _MATRIX_OPS.search(op.name):
                    return True
                for linked in filter(None, (*links.get(id(op), ()), *_inside(op))):
                    if id(linked) not in seen:
                        seen.add(id(linked))
                        pending.append(linked)
        return False


def _inside(op: Operation) -> Iterator[Operation]:
    for each in (each for region in op.regions for block in region for each in block.ops):
        yield each
        yield from _inside(each)


def _shape(op: Operation) -> tuple[int, ...]:
    tensor = _TENSOR.search(op.signature)
    return tuple(map(int, tensor[1].split("x")[:-1])) if tensor else ()
