"""Reads from TTGIR how each access of a launch is compiled."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from maskwright.checks.hardware.alignment import Alignment
from maskwright.checks.hardware.layouts import Layout, aliases_in, read_layout
from maskwright.ir.flatten import kernel_of
from maskwright.ir.locations import Position, positions
from maskwright.ir.nodes import Access
from maskwright.ir.parse import SYMBOL, Block, Module, Op
from maskwright.launch import Launch

_VECTOR_BYTES = 16
_TENSOR = re.compile(
    r"tensor<((?:\d+x)+)(?:!tt\.ptr<[^>]*>|\w+), (#(?:[\w.]+<\{.*?\}>+?(?=>(?:[,) ]|$))|\w+))>"
)
_BUFFER_OPS = re.compile(r"amdg\w*\.buffer_(load|store|atomic)")
_PLAIN_OPS = re.compile(r"tt\.(load|store|atomic)|ttg\.async_copy_global_to_local")
_ELEMENTWISE = ("arith.", "math.", "tt.fp_to_fp", "tt.bitcast", "tt.extern_elementwise")
_MATRIX_OPS = re.compile(r"dot|mma|tmem|local_alloc|local_store")


@dataclass(frozen=True)
class Conversion:
    """A trip through shared memory."""

    source: Layout
    target: Layout


@dataclass(frozen=True)
class CompiledAccess:
    layout: Layout | None  # None for a scalar, and for the layouts of matrix units
    vector: int  # elements for each thread in one instruction
    is_buffer_op: bool
    conversion: Conversion | None  # of the value that it stores, or else of the one it loads


def compiled_accesses(launch: Launch, ttgir: str) -> dict[int, CompiledAccess]:
    """By the index of the access. Those that the compiler removed, or gave to TMA, are missing."""
    kernel, reader = kernel_of(launch.ir), _Reader(ttgir)
    alignment = Alignment(kernel, launch.ir)
    sources: dict[tuple[Position | None, str], list[Access]] = {}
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
        self.accesses: dict[tuple[Position | None, str], list[Op]] = {}
        self._makers: dict[int, list[Op | None]] = {}  # of each op's operands
        self._users: dict[int, list[Op]] = {}
        module = Module(ttgir)
        for header in re.findall(r"^ *tt\.func .*", ttgir, re.MULTILINE):
            for op in self._walk(module.function(SYMBOL.findall(header)[0]), {}, None):
                if match := _BUFFER_OPS.match(op.name) or _PLAIN_OPS.match(op.name):
                    key = positions(ttgir).get(op.label), match[1] or "load"
                    self.accesses.setdefault(key, []).append(op)

    def describe(self, op: Op, access: Access, alignment: Alignment) -> CompiledAccess:
        layout, vector = self.layout(op, 0), 1
        if layout:
            axis, length = layout.run
            widest = _VECTOR_BYTES // access.pointer.type.itemsize
            vector = min(length, widest, alignment.vector(access, axis))
        if access.kind == "load":
            conversion = self._conversion_after(op, set())
        else:
            conversion = self._conversion_before(self._stored(op), set())
        return CompiledAccess(layout, vector, bool(_BUFFER_OPS.match(op.name)), conversion)

    def layout(self, op: Op, at: int) -> Layout | None:
        """Of one of the tensors in an op's signature."""
        tensors = _TENSOR.findall(op.signature)
        if not tensors:
            return None
        shape, text = tensors[at]
        return read_layout(text, tuple(map(int, shape.split("x")[:-1])), self._aliases)

    def _walk(self, blocks: list[Block], outer: dict[str, Op], parent: Op | None) -> Iterator[Op]:
        """Values enter and leave a region, such as a loop's body, through its parent."""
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

    def _stored(self, op: Op) -> Op | None:
        return self._makers[id(op)][0 if _BUFFER_OPS.match(op.name) else 1]

    def _conversion_before(self, op: Op | None, seen: set[int]) -> Conversion | None:
        if op is None or id(op) in seen:
            return None
        seen.add(id(op))
        if op.name == "ttg.convert_layout":
            return self._through_shared_memory(op)
        makers = self._makers[id(op)] if op.name.startswith(_ELEMENTWISE) else []
        return next(filter(None, (self._conversion_before(each, seen) for each in makers)), None)

    def _conversion_after(self, op: Op, seen: set[int]) -> Conversion | None:
        for user in self._users.get(id(op), ()):
            if id(user) not in seen:
                seen.add(id(user))
                found = None
                if user.name == "ttg.convert_layout" and not self._is_for_another_access(user):
                    found = self._through_shared_memory(user)
                elif user.name.startswith(_ELEMENTWISE):
                    found = self._conversion_after(user, seen)
                if found:
                    return found
        return None

    def _is_for_another_access(self, conversion: Op) -> bool:
        """A conversion is told once, at the store that it serves."""
        writes = (op for (_, kind), ops in self.accesses.items() if kind != "load" for op in ops)
        for write in writes:
            seen: set[int] = set()
            if self._conversion_before(self._stored(write), seen) and id(conversion) in seen:
                return True
        return False

    def _through_shared_memory(self, op: Op) -> Conversion | None:
        source, target = self.layout(op, 0), self.layout(op, -1)
        if not (source and target and source.leaves_warp_for(target)) or self._serves_a_dot(op):
            return None
        return Conversion(source, target) if prod(source.shape) > 1 else None

    def _serves_a_dot(self, conversion: Op) -> bool:
        """Whether the value comes from a matrix product, or goes to one."""
        for links in (self._makers, self._users):
            seen, pending = {id(conversion)}, [conversion]
            while pending:
                op = pending.pop()
                inner = (each for region in op.regions for block in region for each in block.ops)
                if _MATRIX_OPS.search(op.name):
                    return True
                for linked in filter(None, (*links.get(id(op), ()), *inner)):
                    if id(linked) not in seen:
                        seen.add(id(linked))
                        pending.append(linked)
        return False


def _shape(op: Op) -> tuple[int, ...]:
    tensor = _TENSOR.search(op.signature)
    return tuple(map(int, tensor[1].split("x")[:-1])) if tensor else ()
