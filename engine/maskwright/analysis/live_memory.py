"""Memory that follows a launch's writes, in one order in which its programs could run."""

from collections.abc import Callable, Iterable, Iterator
from math import prod

import numpy as np

from maskwright.analysis import floats, rules
from maskwright.analysis.addresses import Addresses
from maskwright.analysis.events import Event
from maskwright.analysis.judge import by_view
from maskwright.analysis.masks import Mask, mask_of
from maskwright.analysis.memory import Memory, words_of
from maskwright.analysis.survey import survey
from maskwright.analysis.tables import ZERO, Array, Sum, index_along, spread
from maskwright.analysis.values import (
    Doubt,
    Int,
    Value,
    both,
    doubt_of,
    patches,
    patchy,
    possible,
    rough,
    sure,
    unknown,
)
from maskwright.ir.types import Type
from maskwright.launch import Buffer, Contents

_NOBODY, _SEVERAL = 0, -1
_UNKNOWN_RESULT = Doubt("it depends on the result of an atomic on unknown values")


class Ledger:
    """The bytes of one buffer, and which programs have used each cell of it."""

    def __init__(self, size: int, initial: Contents | Doubt, cell: int) -> None:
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


class LiveMemory(Memory):
    follows_writes = True

    def __init__(
        self,
        addresses: Addresses,
        grid: tuple[int, int, int],
        live: Iterable[Buffer],
        race_aware: bool,
    ) -> None:
        super().__init__(addresses, grid)
        self.races = False  # a value that was used depends on the order of programs
        self._race_aware = race_aware
        self.ledgers: dict[Buffer, Ledger] = {}
        for buffer in live:
            index = next(at for at, view in enumerate(addresses.views) if view.buffer is buffer)
            self.ledgers[buffer] = Ledger(
                buffer.nbytes, self.initial(index), addresses.widest(buffer)
            )

    def contents(self, index: int) -> Contents | Doubt:
        ledger = self.ledgers.get(self.addresses.views[index].buffer)
        return Contents(ledger.data, ledger.known) if ledger else super().contents(index)

    def note_read(self, event: Event, buffer: Buffer, live: Mask, position: Int) -> None:
        ledger = self.ledgers.get(buffer)
        if ledger and self._race_aware:
            if isinstance(position, Sum):
                lanes, at = self._lanes(event, ledger, live, position)
                self.races |= ledger.use(ledger.readers, at, self._programs(event, lanes))
            else:
                self.races = True

    def store(self, event: Event) -> None:
        self.changes += 1
        bits, known = _operand(event, 0)
        for ledger, lanes, at, certain in self._writes(event):
            words_of(ledger.data, event.width)[at // event.width] = _pick(event, bits, lanes)
            _mark(ledger, at, event.width, _pick(event, known, lanes) & certain)

    def atomic(self, event: Event, wants_result: bool) -> Value:
        type_, width = event.access.node.type, event.width
        operands = [_operand(event, at) for at in range(len(event.values))]
        shape = spread(np.zeros(1), event.sizes).shape
        old, old_known = np.zeros(prod(shape), f"i{width}"), np.ones(prod(shape), bool)
        for ledger, lanes, at, certain in self._writes(event):
            if wants_result and self._race_aware:
                self.races |= ledger.use(ledger.readers, at, self._programs(event, lanes))
            words, cells = words_of(ledger.data, width), at // width
            values = [_pick(event, bits, lanes).astype(words.dtype) for bits, _ in operands]
            for _, known in operands:
                certain &= _pick(event, known, lanes)
            operation = event.access.operation
            update = _update(
                "fadd" if operation == "add" and not type_.is_int else operation, type_
            )
            _mark(ledger, at[~certain] if update else at, width, False)
            old_known[lanes] = ledger.known[at] & ledger.known[at + width - 1]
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
            or not self.addresses.buffers(event.access) <= set(self.ledgers)
        ):
            return unknown(type_, lost or _UNKNOWN_RESULT)
        result = rough(rules.from_bits(old.reshape(shape), type_))
        return patchy(mask_of(old_known.reshape(shape)), result, unknown(type_, _UNKNOWN_RESULT))

    def _writes(self, event: Event) -> Iterator[tuple[Ledger, Array, Array, Array]]:
        """For each buffer: the flat lanes that write, where, and whether each surely does."""
        for mask, pointer in event.parts:
            for index, live in by_view(pointer, both(event.guard, mask)):
                if not survey(possible(live), event.sizes).points:
                    continue
                views = self.addresses.views
                if index < 0 or not isinstance(pointer.offset, Sum):
                    hit = (
                        {views[index].buffer}
                        if index >= 0
                        else self.addresses.buffers(event.access)
                    )
                    for buffer in hit & self.ledgers.keys():
                        self.ledgers[buffer].known[:] = False
                        self.races = True
                elif ledger := self.ledgers.get(views[index].buffer):
                    position = pointer.offset + views[index].start
                    lanes, at = self._lanes(event, ledger, possible(live), position)
                    if self._race_aware:
                        self.races |= ledger.use(ledger.writers, at, self._programs(event, lanes))
                    aligned = at % event.width == 0
                    _mark(ledger, at[~aligned], event.width, False)
                    yield ledger, lanes, at, _pick(event, sure(live).dense(), lanes) & aligned

    def _lanes(
        self, event: Event, ledger: Ledger, live: Mask, position: Sum
    ) -> tuple[Array, Array]:
        at = position.dense()
        inside = live.dense() & (at >= 0) & (at <= len(ledger.data) - event.width)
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


def _mark(ledger: Ledger, at: Array, width: int, known: Array | bool) -> None:
    for byte in range(width):
        ledger.known[at + byte] = known


def _operand(event: Event, position: int) -> tuple[Array, Array]:
    """An operand's bits, and where they are known."""
    known, value = patches(event.values[position])
    bits = rules.to_bits(value, event.access.values[position].type)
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

    def on_floats(combine: np.ufunc) -> Callable[..., Array]:
        element = f"f{type_.bits}" if type_.is_int else type_.element
        return lambda *bits: floats.to_bits(
            combine(*(floats.from_bits(b, element) for b in bits)), element
        )

    updates: dict[str, Callable[..., Array]] = {
        "fadd": on_floats(np.add),
        "fmax": on_floats(np.fmax),
        "fmin": on_floats(np.fmin),
        "umax": unsigned(np.maximum),
        "umin": unsigned(np.minimum),
        "load": lambda old: old,
        "exch": lambda old, new: new,
        "cas": _swap_if_equal,
    }
    if type_.is_int:
        updates |= {"add": np.add, "max": np.maximum, "min": np.minimum}
        updates |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    return updates.get(operation)
