"""Answers host code that reads the values of a tensor.

The real values are computed where that is quick, and wherever they could become a size or an
index. Otherwise a check on them passes, so that the launches after it are reached. An assumed
value that gets any further puts those launches in doubt. With `is_exact`, nothing is assumed.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from maskwright.model.journal import Lost
from maskwright.model.launch import Unavailable
from maskwright.model.reasons import Reason, Why
from maskwright.runtime.errors import UnknownValue
from maskwright.runtime.tensors.agreement import DIFFERENCE
from maskwright.runtime.tensors.allocation import allocation_of, skipped_version, snapshot
from maskwright.runtime.tensors.branches import caller, passing_truth
from maskwright.runtime.tensors.comparisons import difference_behind, equality_behind
from maskwright.runtime.tensors.history import TOO_COSTLY, Snapshot, Version, resolve, untracked
from maskwright.runtime.tensors.journaling import JournalWriter
from maskwright.runtime.tensors.marks import Marks
from maskwright.runtime.tensors.operators import mapped
from maskwright.runtime.tensors.storage import Storage, Tensor, TorchLayout
from maskwright.runtime.tensors.uncomputed import Uncomputed, skipped_array
from maskwright.runtime.tensors.uses import only_checked

NOT_COMPUTED = Why.NOT_COMPUTED()

_QUICK_S = 0.02
_BRIEF_S = 0.2  # for floats that leave as plain numbers, and are mostly just printed
_Base = torch._C.TensorBase


class Host:
    def __init__(self, budget_s: float) -> None:
        self.budget_s = budget_s  # for computing one value
        self.wants_results = False  # all that kernels write is going to be read
        self.is_exact = False  # each read gets the real values, or raises UnknownValue
        self.zeroes_empty = False  # `torch.empty` gives zeros
        self.lacked: Reason | None = None  # why the first read that raised it did
        self.has_uncomputed = False  # so a NaN may stand for a number that was not computed
        self.doubt: Reason | None = None  # why the launches from now on may not be the real ones
        self.lasting_doubt: Reason | None = None  # about how the checked file was set up
        self.writer = JournalWriter(lambda: self.doubt)

    def distrust(self, reason: Reason) -> None:
        self.doubt = self.doubt or reason

    def assume(self, gap: Reason) -> None:
        """Note that the caller goes on with a value that may be wrong."""
        if not (self.doubt or only_checked(frame := caller())):
            self.doubt = Why.ASSUMED(frame.f_lineno, Path(frame.f_code.co_filename).name, gap)

    def invented(self, args: Any) -> Reason | None:
        """A reason if the arguments hold a NaN that may stand for an uncomputed number."""
        if self.has_uncomputed and any(isinstance(a, float) and float.__ne__(a, a) for a in args):
            return NOT_COMPUTED
        return None

    def real(self, tensor: Tensor) -> Tensor:
        """A tensor with the real values. Raises UnknownValue."""
        return tensor if skipped_version(tensor) is None else self._demand(snapshot(tensor))

    def quick(self, tensor: Tensor) -> Tensor | None:
        """The real values, where a check on them deserves a real answer."""
        version = skipped_version(tensor)
        if version is None or self.is_exact:
            return self.real(tensor)
        if version.inexact:
            return None
        found = self._read(snapshot(tensor), _QUICK_S if version.from_floats else self.budget_s)
        return None if isinstance(found, Unavailable) else found

    def copied(self, tensor: Tensor) -> Any:
        """The real values as a new array, or None."""
        found = snapshot(tensor).tensor(self.budget_s)
        if isinstance(found, Unavailable):
            return None
        with untracked():
            return _Base.numpy(found).copy()

    def settle(self, tensor: Tensor, shares: bool = False) -> None:
        """Put the real values into the tensor's own memory. Raises UnknownValue."""
        version = skipped_version(tensor)
        if version is None:
            return
        if not resolve(version, self.budget_s):
            raise self._lacking(TOO_COSTLY)
        allocation = allocation_of(tensor.untyped_storage())
        allocation.before_write()
        if version.storage is not None:
            with untracked():
                tensor.untyped_storage().copy_(version.storage)
        elif not version.never_written:
            raise self._lacking(version.missing or TOO_COSTLY)
        if version.varies:
            self.assume(version.varies.reason)
        itemsize = allocation.marks.itemsize if allocation.marks else tensor.element_size()
        allocation.skipped = allocation.marks = None
        if (shares or allocation.shared) and (version.storage is None or version.known is not None):
            serial = allocation.serial
            allocation.marks = Marks(
                tensor.untyped_storage(),
                version.known,
                itemsize,
                lambda written: self.writer.add(Lost(serial, written)),
            )

    def keep_shared(self, storage: Storage) -> None:
        """After a deferred write: NumPy may read or write this memory unseen."""
        if allocation_of(storage).shared:
            try:
                with untracked():
                    self.settle(TorchLayout(torch.uint8, (0,), (1,)).over(storage))
            except UnknownValue as error:
                self.assume(error.reason)

    def share(self, tensor: Tensor) -> None:
        """Get ready for another library to read and write the memory. Raises UnknownValue."""
        self.settle(tensor, shares=True)
        allocation = allocation_of(tensor.untyped_storage())
        allocation.before_write()
        allocation.shared = True
        if not allocation.marks:
            self.writer.lose([tensor.untyped_storage()])

    def scalar(self, tensor: Tensor) -> Any:
        """The number in a tensor, for torch's own use; NaN for a float that can't be had."""
        try:
            return _item(self.real(tensor))
        except UnknownValue:
            if self.is_exact or not tensor.dtype.is_floating_point:
                raise
        self.has_uncomputed = True
        return math.nan

    def truth(self, tensor: Tensor) -> bool:
        if tensor.numel() != 1:
            raise RuntimeError("Boolean value of Tensor with other than one value is ambiguous")
        if (passing := self._asserted_equality(tensor)) is not None:
            return passing
        found = self.quick(tensor)
        return bool(self._uncomputed(tensor) if found is None else _item(found))

    def item(self, tensor: Tensor) -> Any:
        if tensor.numel() != 1:
            raise RuntimeError(f"a Tensor with {tensor.numel()} elements cannot be a Scalar")
        if (passing := self._asserted_equality(tensor)) is not None:
            return passing
        found = self.quick(tensor)
        if found is not None:
            return _item(found)
        number = self._uncomputed(tensor)
        if tensor.dtype.is_floating_point or number.agreed is not None:
            return number
        try:
            return number.compute()
        except UnknownValue:
            return number

    def as_float(self, tensor: Tensor) -> float:
        number = self.item(tensor)
        if not isinstance(number, Uncomputed):
            return float(number)
        if number.agreed is not None:
            return float(number.agreed)
        found = self._read(snapshot(tensor), _BRIEF_S if only_checked(caller()) else self.budget_s)
        if not isinstance(found, Unavailable):
            return float(_item(found))
        self.assume(found.reason)
        agreed = snapshot(tensor).version.agreed
        return math.nan if agreed is None or agreed is DIFFERENCE else float(agreed)

    def as_int(self, tensor: Tensor) -> int:
        number = self.item(tensor)
        if isinstance(number, Uncomputed) and number.agreed == 0:
            return 0
        return int(number)

    def as_list(self, tensor: Tensor) -> Any:
        found = self.quick(tensor)
        if found is None and not tensor.dtype.is_floating_point:
            found = self._read(snapshot(tensor), self.budget_s)
        if found is not None and not isinstance(found, Unavailable):
            with untracked():
                return _Base.tolist(found)
        self.has_uncomputed = True
        then = snapshot(tensor)

        def nested(index: tuple[int, ...]) -> Any:
            if len(index) < tensor.dim():
                return [nested((*index, at)) for at in range(tensor.shape[len(index)])]
            return Uncomputed(lambda: self._element(then, index), integral=_integral(tensor))

        return nested(())

    def as_array(self, tensor: Tensor) -> Any:
        version = skipped_version(tensor)
        if (
            version is None
            or self._is_unfinished(tensor, version)
            or self.quick(tensor) is not None
        ):
            self.share(tensor)
            with untracked():
                return _Base.numpy(tensor.detach(), force=True)
        found = self._read(snapshot(tensor), self.budget_s if _integral(tensor) else _BRIEF_S)
        if not isinstance(found, Unavailable):
            self.share(tensor)
            with untracked():
                return skipped_array(_Base.numpy(tensor.detach(), force=True), None)
        self.has_uncomputed = True
        return skipped_array(np.broadcast_to(np.float32("nan"), tensor.shape), found.reason)

    def _is_unfinished(self, tensor: Tensor, version: Version) -> bool:
        """Whether host code is filling an empty tensor, and may go on with NumPy."""
        allocation = allocation_of(tensor.untyped_storage())
        if version.never_written or allocation.marks:
            return True
        is_staged = allocation.was_empty and allocation.on_host and not version.inexact
        return is_staged and resolve(version, _BRIEF_S) and version.known is not None

    def positions(self, mask: Tensor) -> Tensor:
        """The result of `nonzero`."""
        found = self.quick(mask)
        if found is None:
            agreed = self._uncomputed(mask).agreed
            if agreed is not None:
                if not agreed:
                    return torch.ops.aten.empty([0, mask.dim()], dtype=torch.int64)
                found = torch.ones_like(mask, dtype=torch.bool)
            else:
                found = self.real(mask)
        return torch.ops.aten.nonzero(found)

    def compare(self, comparison: Callable[..., Any], *args: Any, **kwargs: Any) -> bool:
        """The result of `allclose` or `equal`."""
        pair = [*args[:2], *(kwargs.pop(name) for name in ("input", "other") if name in kwargs)]
        self.writer.used(pair, 0, is_compared=True)

        def holds(*two: Tensor) -> bool:
            return bool(comparison(*two, *args[2:], **kwargs))

        failed = self.writer.before_exact([pair], holds)
        values = [self.quick(each) if isinstance(each, torch.Tensor) else each for each in pair]
        if any(value is None for value in values):
            if (passing := passing_truth(caller())) is not None or only_checked(caller()):
                if passing is not False:
                    self.writer.compared(pair, holds)
                return passing is not False
            try:
                values = mapped(pair, torch.Tensor, self.real)
            except UnknownValue as error:
                self.assume(error.reason)
                return True
        with untracked():
            is_alike = holds(*values)
        return is_alike or (passing_truth(caller()) is True and self.excuses(failed))

    def excuses(self, failed: Callable[[float], bool]) -> bool:
        """Whether a comparison that has failed passes, since it becomes a finding."""
        return failed(self.budget_s) and not self.is_exact

    def _asserted_equality(self, tensor: Tensor) -> bool | None:
        """The value that lets a test such as `(a == b).all()` pass, where it becomes a finding."""
        version = skipped_version(tensor) if tensor.dtype is torch.bool else None
        if not version or self.is_exact or (passing := passing_truth(caller())) is None:
            return None
        if not (sides := equality_behind(version, passing)):
            return None
        if version.inexact:
            self.writer.compared(sides, _are_equal)
            return None
        failed = self.writer.before_exact([sides], _are_equal, tensor)
        found = self.quick(tensor)
        is_failing = found is not None and _item(found) != passing
        return passing if is_failing and self.excuses(failed) else None

    def _uncomputed(self, tensor: Tensor) -> Uncomputed:
        then = snapshot(tensor)
        agreed = None if then.version.agreed is DIFFERENCE else then.version.agreed
        self.has_uncomputed = True

        integral = _integral(tensor)

        def compute() -> Any:
            try:
                return self._element(then, ())
            except UnknownValue as error:
                if agreed is None or (integral and type(agreed) is not bool):
                    raise
                self.assume(error.reason)
                return agreed

        is_harmless = agreed is not None and only_checked(caller())
        number = Uncomputed(compute, agreed if is_harmless else None, integral)
        if agreed is not None and self.writer.journal:
            sides = difference_behind(then.version)
            number.on_forced = lambda holds: self.writer.compared(sides, lambda *_: holds())
        return number

    def _element(self, then: Snapshot, index: tuple[int, ...]) -> Any:
        with untracked():
            return _item(self._demand(then)[index])

    def _demand(self, then: Snapshot) -> Tensor:
        found = self._read(then, self.budget_s)
        if isinstance(found, Unavailable):
            raise self._lacking(found.reason)
        return found

    def _lacking(self, reason: Reason) -> UnknownValue:
        self.lacked = self.lacked or reason
        return UnknownValue(reason)

    def _read(self, then: Snapshot, budget_s: float) -> Tensor | Unavailable:
        found = then.tensor(budget_s)
        if then.version.varies:
            self.assume(then.version.varies.reason)
        return found


def _are_equal(left: Tensor, right: Tensor) -> bool:
    return bool(_item((left == right).all()))


def _item(tensor: Tensor) -> Any:
    with torch._C._DisableTorchDispatch():
        return _Base.item(tensor)


def _integral(tensor: Tensor) -> bool:
    return not tensor.dtype.is_floating_point
