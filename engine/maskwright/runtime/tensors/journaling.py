"""Writes the journal of what host code does to the memory that kernels write."""

import itertools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from maskwright.model.journal import Allocated, Compared, Entry, Journal, Lost, Operated, Part, Used
from maskwright.model.launch import Place
from maskwright.model.region import EMPTY, Region
from maskwright.runtime.tensors.allocation import allocation_of, next_serial, refreshed, snapshot
from maskwright.runtime.tensors.comparisons import MOST_ELEMENTS, Comparison, writer_of
from maskwright.runtime.tensors.history import Snapshot, untracked
from maskwright.runtime.tensors.operators import Operator, mapped, tensors_in
from maskwright.runtime.tensors.storage import Storage, Tensor, TorchLayout, storage_of
from maskwright.workspace.origins import frames, is_project_file, real_path

_MOST_REPLAYED = 1 << 24  # elements of one tensor
_MOST_COMPARISONS = 8


class JournalWriter:
    def __init__(self, is_doubted: Callable[[], object]) -> None:
        self.journal: Journal | None = None
        self._is_doubted = is_doubted

    def add(self, entry: Entry) -> None:
        if self.journal:
            self.journal.is_closed |= bool(self._is_doubted())
            self.journal.add(entry)

    def operated(self, operator: Operator, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        if not self.journal or self.journal.is_closed:
            return
        if operator.allocating and _is_plain(result) and (place := _users_place()):
            allocation_of(result.untyped_storage()).followed = True
            return self.add(Allocated(_part(result), place))
        tensors = tensors_in([*args, *kwargs.values()]) if operator.reads_values else []
        if not any(_is_plain(t) and allocation_of(t.untyped_storage()).followed for t in tensors):
            return
        targets = operator.targets(args, kwargs)
        written = targets or tensors_in([result])
        if operator.name.startswith("resize") or not all(map(_is_plain, (*tensors, *written))):
            return self.lose(each.untyped_storage() for each in targets if _is_plain(each))
        for each in written:
            allocation_of(each.untyped_storage()).followed = True
        read = [t for t in tensors if not (operator.overwrites and any(t is w for w in targets))]
        writes = tuple(map(_part, written))
        choosers = [_part(each) for each in read if not each.dtype.is_floating_point]
        given = mapped((args, kwargs), torch.Tensor, _part)
        spread = partial(_spread, operator, given, choosers, writes)
        self.add(Operated(tuple(map(_part, read)), writes, _users_place(), spread))

    def lose(self, storages: Iterable[Storage]) -> None:
        for storage in storages:
            self.add(Lost(allocation_of(storage).serial))

    def wrapper_started(self) -> Callable[[Any], None]:
        return partial(self.used, since=next_serial())

    def used(self, values: Any, since: int, is_compared: bool = False) -> None:
        if self.journal:
            with torch._C.DisableTorchFunction():
                tensors = list(filter(_is_plain, tree_leaves(values)))
                parts = tuple(map(_part, tensors))
                for tensor in tensors:
                    refreshed(tensor.untyped_storage())
            self.add(Used(parts, since, is_compared))

    def compared(self, sides: Sequence[Any], holds: Callable[[Tensor, Tensor], bool]) -> None:
        """Keep a comparison of two tensors, or snapshots of them, for later."""
        if not self.journal or len(self.journal.comparisons) >= _MOST_COMPARISONS:
            return
        found = self._comparison(sides, holds)
        if found and any(side.version.step for side in found.sides):
            self.add(Compared(found.mismatches, found.kernels))

    def before_exact(
        self,
        pairs: Iterable[Sequence[Any]],
        holds: Callable[[Tensor, Tensor], bool],
        outcome: Tensor | None = None,
    ) -> Callable[[float], bool]:
        """Ahead of a comparison of kernels' integers that runs at once, or has an `outcome`.

        Gives a function for when it fails, which keeps it as a finding if values are to blame.
        """
        kept = []
        for sides in pairs if self.journal else ():
            tensors = [each for each in (*sides, outcome) if _is_plain(each)]
            if any(_holds_kernel_integers(each) for each in tensors) and (
                found := self._comparison(sides, holds)
            ):
                kept.append(replace(found, writers=list(map(writer_of, found.sides))))
        if kept and self.journal:  # it has passed, unless the code stops or `failed` says otherwise
            self.journal.exactly_compared.update(*(found.kernels for found in kept))

        def failed(budget_s: float) -> bool:
            mismatches = [each for found in kept for each in found.mismatches(budget_s) or ()]
            if not (mismatches and self.journal):
                return False
            self.add(Compared(lambda _: mismatches))
            return not self.journal.is_closed

        return failed

    def _comparison(
        self, sides: Sequence[Any], holds: Callable[[Tensor, Tensor], bool]
    ) -> Comparison | None:
        with torch._C.DisableTorchFunction():
            kept = [snapshot(side) if _is_plain(side) else side for side in sides]
        layouts = [side.layout for side in kept if isinstance(side, Snapshot)]
        if len(layouts) != 2 or layouts[0].shape != layouts[1].shape:
            return None
        place = _users_place() if 0 < layouts[0].numel <= MOST_ELEMENTS else None
        return Comparison(kept, place, holds) if place else None


def _holds_kernel_integers(tensor: Tensor) -> bool:
    with torch._C.DisableTorchFunction():
        allocation = allocation_of(tensor.untyped_storage())
        is_exact = allocation.skipped is not None and not allocation.skipped.inexact
        return is_exact and allocation.followed and not tensor.dtype.is_floating_point


def _is_plain(value: Any) -> bool:
    is_tensor = type(value) in (torch.Tensor, torch.nn.Parameter)
    return is_tensor and value.layout is torch.strided and not value.is_meta


def _part(tensor: Tensor) -> Part:
    dtype, shape, strides, offset = TorchLayout.of(tensor)
    serial = allocation_of(tensor.untyped_storage()).serial
    return Part(serial, dtype.itemsize, tuple(shape), strides, offset * dtype.itemsize)


def _users_place() -> Place | None:
    """The expression that the project's code is running, with its column from 0."""
    for frame in frames(sys._getframe()):
        if is_project_file(name := frame.f_code.co_filename):
            positions = itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
            line, _, column, _ = next(positions)
            return Place(real_path(name), line or frame.f_lineno, column or 0)
        if frame.f_globals.get("__name__") == "maskwright.recording.rebuild":
            break  # it is making a call's arguments
    return None


def _spread(
    operator: Operator,
    given: Any,
    choosers: Sequence[Part],
    writes: Sequence[Part],
    marked: Mapping[int, Region],
) -> list[Region]:
    """Runs the operator on ones, with NaN in the marked bytes. Nothing spreads where that fails.

    Nor does it past indices or masks, whose values decide what is taken.
    """

    def flagged(part: Part) -> Tensor:
        if part.span > _MOST_REPLAYED or part.numel > _MOST_REPLAYED:
            raise ValueError
        flags = marked.get(part.serial, EMPTY).holds(
            part.start + np.arange(part.span) * part.itemsize
        )
        values = np.where(flags, np.float32("nan"), np.float32(1))
        return TorchLayout(torch.float32, part.shape, part.strides).over(
            storage_of(values.view(np.uint8))
        )

    def reached(part: Part, result: Tensor) -> Region:
        flags = np.zeros(part.span, bool)
        view = np.lib.stride_tricks.as_strided(flags, part.shape, part.strides)
        view[...] = torch._C.TensorBase.numpy(result.isnan())
        return Region.where(flags, part.itemsize).shifted(part.start)

    try:
        if all(part.serial in marked for part in choosers):
            with untracked():
                args, kwargs = mapped(
                    mapped(given, Part, flagged), torch.dtype, lambda _: torch.float32
                )
                returned = operator.call._op(*args, **kwargs)
                results = operator.targets(args, kwargs) or tensors_in([returned])
                return [reached(*pair) for pair in zip(writes, results, strict=True)]
    except (RuntimeError, ValueError, TypeError, IndexError):
        pass
    return [EMPTY] * len(writes)
