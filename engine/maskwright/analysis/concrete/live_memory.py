"""Memory that follows a launch's writes, in one order in which its programs could run."""

from collections.abc import Callable, Iterable, Iterator
from math import prod

import numpy as np

from maskwright.analysis.concrete import floats, semantics
from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.bounds import by_view
from maskwright.analysis.concrete.counting import count_where
from maskwright.analysis.concrete.events import Event
from maskwright.analysis.concrete.masks import Mask, mask_of
from maskwright.analysis.concrete.memory import Memory, words_of
from maskwright.analysis.concrete.tables import ZERO, Array, Sum, index_along, spread
from maskwright.analysis.concrete.values import (
    Int,
    Value,
    both,
    bounded,
    doubt_of,
    known_part,
    partly_known,
    possible,
    sure,
    unknown,
)
from maskwright.ir.nodes import Access
from maskwright.ir.types import Type
from maskwright.model.launch import Buffer, Contents
from maskwright.model.reasons import Reason, Why

_NOBODY, _SEVERAL = 0, -1
_UNKNOWN_RESULT = Why.ATOMIC_ON_UNKNOWN()


class ShadowBuffer:
    """The bytes of one buffer, and which programs have used each cell of it."""

    def __init__(self, size: int, initial: Contents | Reason, cell: int) -> None:
        self.data, self.known = np.zeros(size, np.uint8), np.zeros(size, bool)
        if isinstance(initial, Contents):
            self.data[:] = initial.data
            self.known[:] = True if initial.known is None else initial.known
        self.cell = cell
        self.readers, self.writers = (np.zeros(size // cell + 1, np.int64) for _ in range(2))

    def use(self, users: Array, position: Array, programs: Array) -> bool:
        """Record uses. True where a read cell is written by another program."""
        cells = position // self.cell
        before = users[cells]
        users[cells] = programs
        users[cells[(users[cells] != programs) | ((before != _NOBODY) & (before != programs))]] = (
            _SEVERAL
        )
        readers, writers = self.readers[cells], self.writers[cells]
        both_used = (readers != _NOBODY) & (writers != _NOBODY)
        return bool((both_used & ((readers != writers) | (readers == _SEVERAL))).any())

    def is_contested(self, position: Array) -> bool:
        """Whether several programs have written one of these places."""
        return bool((self.writers[position // self.cell] == _SEVERAL).any())


class LiveMemory(Memory):
    follows_writes = True

    def __init__(
        self,
        addresses: Addresses,
        grid: tuple[int, int, int],
        live: Iterable[Buffer],
        any_run: bool,
    ) -> None:
        super().__init__(addresses, grid, any_run)
        self.races = False  # a value that was used or left depends on the order of lanes
        self.shadows: dict[Buffer, ShadowBuffer] = {}
        for buffer in live:
            index = next(at for at, view in enumerate(addresses.views) if view.buffer is buffer)
            self.shadows[buffer] = ShadowBuffer(
                buffer.nbytes, self.initial(index), addresses.widest(buffer)
            )

    def contents(self, index: int) -> Contents | Reason:
        shadow = self.shadows.get(self.addresses.views[index].buffer)
        return Contents(shadow.data, shadow.known) if shadow else super().contents(index)

    def note_read(self, event: Event, buffer: Buffer, live: Mask, position: Int) -> None:
        shadow = self.shadows.get(buffer)
        if shadow:
            if isinstance(position, Sum):
                lanes, at = self._lanes(event, shadow, live, position)
                self.races |= shadow.use(shadow.readers, at, self._programs(event, lanes))
            else:
                self.races = True

    def store(self, event: Event) -> None:
        self.changes += 1
        bits, known = _operand(event, 0)
        for shadow, lanes, at, certain in self._writes(event):
            words, cells = words_of(shadow.data, event.width), at // event.width
            values = _pick(event, bits, lanes).astype(words.dtype)
            self.races |= shadow.is_contested(at[words[cells] != values])
            words[cells] = values
            self.races |= not np.array_equal(words[cells], values)  # lanes of this very event
            _mark(shadow, at, event.width, _pick(event, known, lanes) & certain)

    def atomic(self, event: Event, wants_result: bool) -> Value:
        type_, width = event.access.node.type, event.width
        operands = [_operand(event, at) for at in range(len(event.values))]
        shape = spread(np.zeros(1), event.sizes).shape
        old, old_known = np.zeros(prod(shape), f"i{width}"), np.ones(prod(shape), bool)
        for shadow, lanes, at, certain in self._writes(event):
            words, cells = words_of(shadow.data, width), at // width
            if wants_result:
                self.races |= shadow.use(shadow.readers, at, self._programs(event, lanes))
            if wants_result or not self._commutes(event.access):
                self.races |= shadow.is_contested(at) or len(np.unique(cells)) < len(cells)
            values = [_pick(event, bits, lanes).astype(words.dtype) for bits, _ in operands]
            for _, known in operands:
                certain &= _pick(event, known, lanes)
            operation = event.access.operation
            update = _update(
                "fadd" if operation == "add" and not type_.is_int else operation, type_
            )
            _mark(shadow, at[~certain] if update else at, width, False)
            old_known[lanes] = shadow.known[at] & shadow.known[at + width - 1]
            if update is np.add:
                old[lanes] = _add_in_order(words, cells, values[0])
            elif update:
                for turn in _turns(cells):
                    old[lanes[turn]] = before = words[cells[turn]]
                    words[cells[turn]] = update(before, *(value[turn] for value in values))
            self.changes += not np.array_equal(old[lanes], words[cells])
        lost = doubt_of(event.pointer, event.mask, event.guard)
        if (
            lost
            or not wants_result
            or not self.addresses.buffers(event.access) <= set(self.shadows)
        ):
            return unknown(type_, lost or _UNKNOWN_RESULT)
        result = bounded(semantics.from_bits(old.reshape(shape), type_))
        return partly_known(
            mask_of(old_known.reshape(shape)), result, unknown(type_, _UNKNOWN_RESULT)
        )

    def _commutes(self, atomic: Access) -> bool:
        """Whether the order in which an atomic's buffers are written leaves no trace in them."""
        buffers = self.addresses.buffers(atomic)
        used = {each.operation for buffer in buffers for each in self.addresses.writers[buffer]}
        return len(used - {""}) == 1 and atomic.operation not in ("exch", "cas")

    def _writes(self, event: Event) -> Iterator[tuple[ShadowBuffer, Array, Array, Array]]:
        """For each buffer: the flat lanes that write, where, and whether each surely does."""
        for mask, pointer in event.parts:
            for index, live in by_view(pointer, both(event.guard, mask)):
                if not count_where(possible(live), event.sizes).points:
                    continue
                views = self.addresses.views
                if index < 0 or not isinstance(pointer.offset, Sum):
                    hit = (
                        {views[index].buffer}
                        if index >= 0
                        else self.addresses.buffers(event.access)
                    )
                    for buffer in hit & self.shadows.keys():
                        self.shadows[buffer].known[:] = False
                        self.races = True
                elif shadow := self.shadows.get(views[index].buffer):
                    position = pointer.offset + views[index].start
                    lanes, at = self._lanes(event, shadow, possible(live), position)
                    self.races |= shadow.use(shadow.writers, at, self._programs(event, lanes))
                    aligned = at % event.width == 0
                    _mark(shadow, at[~aligned], event.width, False)
                    yield shadow, lanes, at, _pick(event, sure(live).dense(), lanes) & aligned

    def _lanes(
        self, event: Event, shadow: ShadowBuffer, live: Mask, position: Sum
    ) -> tuple[Array, Array]:
        at = position.dense()
        inside = live.dense() & (at >= 0) & (at <= len(shadow.data) - event.width)
        lanes = np.flatnonzero(spread(inside, event.sizes))
        return lanes, _pick(event, at, lanes)

    def _programs(self, event: Event, lanes: Array) -> Array:
        """A number from 1 for each lane's program."""
        number, context = ZERO, event.context
        for axis in (2, 1, 0):
            ids = context.box[axis]
            number = number * self.grid[axis] + index_along(
                context.program_dim + axis, len(ids), ids.start
            )
        return _pick(event, (number + 1).dense(), lanes)


def _pick(event: Event, array: Array, lanes: Array) -> Array:
    return spread(array, event.sizes).reshape(-1).take(lanes)


def _mark(shadow: ShadowBuffer, at: Array, width: int, known: Array | bool) -> None:
    for byte in range(width):
        shadow.known[at + byte] = known


def _operand(event: Event, position: int) -> tuple[Array, Array]:
    """An operand's bits, and where they are known."""
    known, value = known_part(event.values[position])
    bits = semantics.to_bits(value, event.access.values[position].type)
    return (np.zeros(1, np.int64), np.zeros(1, bool)) if bits is None else (bits, known.dense())


def _groups(cells: Array) -> tuple[Array, Array]:
    """An order that brings equal cells together, and where in it each one's group starts."""
    order = np.argsort(cells, kind="stable")
    starts = np.diff(cells[order], prepend=-1) != 0
    return order, np.maximum.accumulate(np.arange(len(cells)) * starts)


def _turns(cells: Array) -> list[Array]:
    """Lanes in rounds, so that no round has two on one cell."""
    order, starts = _groups(cells)
    turn = np.arange(len(cells)) - starts
    return np.split(order[np.argsort(turn, kind="stable")], np.cumsum(np.bincount(turn))[:-1])


def _add_in_order(words: Array, cells: Array, amounts: Array) -> Array:
    order, starts = _groups(cells)
    earlier = np.cumsum(amounts[order]) - amounts[order]
    old = np.empty(len(cells), words.dtype)
    old[order] = words[cells[order]] + earlier - earlier[starts]
    np.add.at(words, cells, amounts)
    return old


def _swap_if_equal(old: Array, expected: Array, new: Array) -> Array:
    return np.where(np.equal(old, expected), new, old)


def _update(operation: str, type_: Type) -> Callable[..., Array] | None:
    """An atomic's new bits from the old ones and its operands'."""

    def unsigned(pick: np.ufunc) -> Callable[..., Array]:
        code = f"u{type_.itemsize}"
        return lambda old, new: pick(old.view(code), new.view(code)).view(old.dtype)

    def add_floats(*bits: Array) -> Array:
        element = f"f{type_.bits}" if type_.is_int else type_.element
        return floats.to_bits(np.add(*(floats.from_bits(b, element) for b in bits)), element)

    least, most = unsigned(np.minimum), unsigned(np.maximum)
    updates: dict[str, Callable[..., Array]] = {
        "fadd": add_floats,
        # Triton compares the bits of floats, which differs from `fmax` at NaN.
        "fmax": lambda old, new: np.where(new >= 0, np.maximum(old, new), least(old, new)),
        "fmin": lambda old, new: np.where(new >= 0, np.minimum(old, new), most(old, new)),
        "umax": most,
        "umin": least,
        "load": lambda old: old,
        "exch": lambda old, new: new,
        "cas": _swap_if_equal,
    }
    if type_.is_int:
        updates |= {"add": np.add, "max": np.maximum, "min": np.minimum}
        updates |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    return updates.get(operation)
