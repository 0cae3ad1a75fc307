"""What loads give, with memory as it was before the launch."""

import numpy as np

from maskwright.analysis.concrete import clock, semantics
from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.bounds import by_view
from maskwright.analysis.concrete.counting import count_where
from maskwright.analysis.concrete.events import Event
from maskwright.analysis.concrete.masks import TRUE, Mask, mask_of
from maskwright.analysis.concrete.tables import Array, Sum, spread, tabulate
from maskwright.analysis.concrete.values import (
    Int,
    Pointer,
    Range,
    Value,
    between,
    both,
    bounded,
    extent,
    known_part,
    lower,
    partly_known,
    possible,
    reason_for,
    select,
    unknown,
    upper,
)
from maskwright.ir.types import Type
from maskwright.model.launch import Buffer, Contents, Unavailable, View
from maskwright.model.reasons import Reason, Why


class Memory:
    """Memory before the launch. A load from a buffer that the launch writes is unknown."""

    follows_writes = False

    def __init__(
        self, addresses: Addresses, grid: tuple[int, int, int], any_run: bool = False
    ) -> None:
        """With `any_run`, contents that vary between runs are known by their bounds at best."""
        self._any_run = any_run
        self.addresses = addresses
        self.grid = grid
        self.read: set[int] = set()  # the views whose contents were looked at
        self.changes = 0  # grows whenever memory may have changed

    def load(self, event: Event) -> Value:
        type_ = event.access.node.type
        # With no `other`, the backends fill masked lanes with zero.
        value = event.values[0] if event.values else semantics.constant(0, type_)
        mask, pointer = event.parts[0]
        for index, lanes in by_view(pointer, mask):
            live = possible(both(event.guard, lanes))
            if count_where(live, event.sizes).points:
                value = select(lanes, self._load_view(event, live, index, pointer), value)
        if len(event.parts) > 1:
            known, exact = known_part(value)
            doubt = reason_for(*event.parts[1])
            value = partly_known(known & ~possible(event.parts[1][0]), exact, unknown(type_, doubt))
        return self.addresses.traced(value) if type_.element == "i64" else value

    def store(self, event: Event) -> None:
        """Does nothing; LiveMemory follows writes."""

    def atomic(self, event: Event, wants_result: bool) -> Value:
        doubt = Why.ATOMIC_RESULT()
        return self._counter_bounds(event, doubt) or unknown(event.access.node.type, doubt)

    def contents(self, index: int) -> Contents | Reason:
        view = self.addresses.views[index]
        if view.buffer in self.addresses.writers:
            return Why.OWN_WRITES(view.name)
        return self.initial(index)

    def initial(self, index: int) -> Contents | Reason:
        view = self.addresses.views[index]
        self.read.add(index)
        with clock.excluded():
            found = view.buffer.contents()
        if isinstance(found, Unavailable):
            return Why.UNKNOWN_CONTENTS(view.name, found.reason)
        if self._any_run and found.varies:
            return Why.UNKNOWN_CONTENTS(view.name, found.varies.reason)
        return found

    def bounds_in_any_run(self, index: int, type_: Type) -> tuple[int, int] | None:
        """Of the integers in a buffer whose contents vary between runs."""
        buffer = self.addresses.views[index].buffer
        varies = buffer.fetched.varies if isinstance(buffer.fetched, Contents) else None
        fits = varies and type_.is_int and type_.bits == 8 * varies.width
        return varies.bounds if varies and fits and buffer not in self.addresses.writers else None

    def note_read(self, event: Event, buffer: Buffer, live: Mask, position: Int) -> None:
        """Called for each read whose value is used."""

    def _load_view(self, event: Event, live: Mask, index: int, pointer: Pointer) -> Value:
        type_ = event.access.node.type
        if index < 0:
            return unknown(type_, Why.LOAD_FROM_NO_TENSOR())
        view, offset = self.addresses.views[index], pointer.offset
        contents = self.contents(index)
        if isinstance(contents, Reason):
            bounds = self.bounds_in_any_run(index, type_)
            if bounds and _stays_in_buffer(event, live, view, offset):
                return between(*bounds, contents)
            return unknown(type_, contents)
        if isinstance(offset, Range):
            position = Range(offset.low + view.start, offset.high + view.start, offset.doubt)
            self.note_read(event, view.buffer, live, position)
            return _any_element(contents, position, type_)
        self.note_read(event, view.buffer, live, offset + view.start)
        bits, good = read_words(contents, (offset + view.start).dense(), type_.itemsize)
        value = semantics.from_bits(bits, type_)
        if good is TRUE or not count_where(live & ~good, event.sizes).points:
            return value
        return partly_known(good, bounded(value), unknown(type_, _bad_read(view, contents)))

    def _counter_bounds(self, event: Event, doubt: Reason) -> Int | None:
        """Bounds, in any order of programs, on what `atomic_add` returns from a counter."""
        access, context, pointer = event.access, event.context, event.pointer
        live = both(event.guard, event.mask)
        amount = event.values[0] if access.operation == "add" else None
        at_once = tuple(map(len, context.box)) == self.grid
        at_once &= all(iteration.dim is not None for iteration in context.iterations)
        if not (at_once and isinstance(amount, Sum)):
            return None
        index, last = extent(pointer.view)
        if not (isinstance(live, Mask) and isinstance(pointer.offset, Sum) and 0 <= index == last):
            return None
        view = self.addresses.views[index]
        if self.addresses.writers[view.buffer] != [access] or amount.low < 0:
            return None
        if isinstance(contents := self.initial(index), Reason):
            return None
        position = spread((pointer.offset + view.start).dense(), event.sizes)
        start, good = read_words(contents, position, event.width)
        added = np.where(live.dense(), spread(amount.dense(), event.sizes), 0)
        position, start, added = np.broadcast_arrays(position, start.astype(np.int64), added)
        _, counter = np.unique(position.ravel(), return_inverse=True)
        totals = np.bincount(counter, added.ravel())[counter].reshape(added.shape)
        fits = (start + totals).max() < 2 ** min(access.node.type.bits - 1, 52)
        if not fits or count_where(live & ~good, event.sizes).points:
            return None
        others = totals.astype(np.int64) - added
        low = tabulate(start)
        return (
            Range(low, tabulate(start + others), doubt)
            if others[added > 0].any() or not added.all()
            else low
        )


def words_of(data: Array, width: int) -> Array:
    return data[: len(data) // width * width].view(f"i{width}")


def read_words(contents: Contents, position: Array, width: int) -> tuple[Array, Mask]:
    """The words at some byte positions, and where they exist and are known."""
    words = words_of(contents.data, width)
    if not len(words):
        return np.zeros(1, np.int64), ~TRUE
    at = position >> width.bit_length() - 1
    good = (at >= 0) & (at < len(words)) & (position & width - 1 == 0)
    if contents.known is not None:
        all_known = int.from_bytes(b"\1" * width, "little")
        good &= words_of(contents.known.view(np.uint8), width).take(at, mode="clip") == all_known
    bits, where = words.take(at, mode="clip"), mask_of(good)
    return (bits if where is TRUE else bits * good), where


def _any_element(contents: Contents, position: Range, type_: Type) -> Value:
    (low, high), width = extent(position), type_.itemsize
    inside = 0 <= low <= high <= len(contents.data) - width and low % width == 0
    known = contents.known is None or contents.known[low : high + width].all()
    if not (type_.is_int and type_.bits > 1 and inside and known):
        return unknown(type_, position.doubt)
    words = words_of(contents.data[low : high + width], width)
    return between(int(words.min()), int(words.max()), position.doubt)


def _stays_in_buffer(event: Event, live: Mask, view: View, offset: Int) -> bool:
    least, most = (count_where(live, event.sizes, end(offset)) for end in (lower, upper))
    return -view.start <= least.low and view.start + most.high + event.width <= view.buffer.nbytes


def _bad_read(view: View, contents: Contents) -> Reason:
    if contents.known is None or contents.known.all():
        return Why.READ_OUTSIDE(view.name)
    return Why.UNKNOWN_ELEMENTS(view.name)
