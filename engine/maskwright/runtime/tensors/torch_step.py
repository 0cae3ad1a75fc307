"""A torch operation that was skipped, kept so that it can be run after all."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from maskwright.model.launch import Variation
from maskwright.model.reasons import Reason, Why
from maskwright.runtime.tensors.history import Known, Snapshot, Version, flags_of
from maskwright.runtime.tensors.operators import (
    Operator,
    is_for_gpu_only,
    mapped,
    names,
    tensors_in,
)
from maskwright.runtime.tensors.storage import Storage, Tensor, TorchLayout, allocate, zeroed

# They write some elements of their first argument and leave the others as they were.
_SCATTERING = names("index_put_ _index_put_impl_ scatter_ index_copy_ index_fill_ masked_fill_")
# Each element of the result is that of their last tensor argument, known or not.
_COPYING = names("_to_copy clone copy_")
# CUDA keeps their sums in float32, where the CPU keeps them in the tensors' own type.
_SUMMING_IN_FLOAT32 = names("nll_loss_forward nll_loss2d_forward embedding_dense_backward prod")


@dataclass(slots=True)
class Operand:
    """A tensor argument. `version` is None where its old contents play no part."""

    version: Version | None
    layout: TorchLayout
    read: bool
    target: int | None = None  # which of the step's targets it is written to


@dataclass(slots=True)
class TorchStep:
    operator: Operator
    args: Sequence[Any]  # with an Operand for each tensor
    kwargs: dict[str, Any]
    operands: list[Operand]
    seed: int | None
    cost_s: float
    # Weak, so that a result that nobody can ask for any more is not kept.
    targets: list[tuple[weakref.ref[Version], int]]  # storages written in place, with their sizes
    results: list[tuple[weakref.ref[Version], TorchLayout] | None]  # None for a returned argument

    def needs(self, wanted: Version) -> Sequence[Version]:
        return [operand.version for operand in self.operands if operand.version is not None]

    def run(self, wanted: Version, deadline: float) -> None:
        reason = self._gap()
        if not reason:
            try:
                return self._compute()
            except Exception as error:
                problem = str(error).partition("\n")[0]
                reason = Why.FROM_FAILED_OP(self.operator.name, problem)
        self._give_up(reason)

    def _gap(self) -> Reason | None:
        for operand in self.operands:
            if not operand.read or operand.version is None:
                continue
            reason = Snapshot(operand.version, operand.layout).gap()
            if reason and self._copied_flags() is None:
                return reason
        return None

    def _copied_flags(self) -> Known | None:
        """For a copy of a partly known tensor, which of its elements are known."""
        source = self.operands[-1] if self.operator.name in _COPYING else None
        if not (source and source.version) or source.version.known is None:
            return None
        return np.asarray(flags_of(source.version.known, source.layout).all(-1, keepdims=True))

    def _compute(self) -> None:
        written = [self._before(index) for index in range(len(self.targets))]

        def tensor(operand: Operand) -> Tensor:
            if operand.target is not None:
                return operand.layout.over(written[operand.target][0])
            if operand.version is None or operand.version.storage is None:
                return allocate(operand.layout, operand.layout.nbytes)
            return operand.layout.over(operand.version.storage)

        args, kwargs = mapped((self.args, self.kwargs), Operand, tensor)
        varies = self._variation()
        if self.operator.name in _SUMMING_IN_FLOAT32 and not self.targets:
            args, kwargs = mapped((args, kwargs), torch.Tensor, _widened)
        try:
            returned = self._seeded(args, kwargs)
        except RuntimeError as error:
            if self.targets or not is_for_gpu_only(error):
                raise
            returned = self._seeded(*mapped((args, kwargs), torch.Tensor, torch.Tensor.double))
        copied = self._copied_flags()
        if copied is not None:
            written = [(s, np.ones(s.nbytes(), np.bool_) if k is None else k) for s, k in written]
        for operand in self.operands:
            if operand.target is not None and (known := written[operand.target][1]) is not None:
                flags = True if copied is None else copied
                flags_of(known, operand.layout)[self._reached(args, kwargs)] = flags
        for (target, _), (storage, known) in zip(self.targets, written, strict=True):
            if version := target():
                version.hold(storage, known, varies)
        for result, value in zip(self.results, tensors_in([returned]), strict=False):
            if result is not None and (version := result[0]()):
                known = None if copied is None else np.ones(version.nbytes, np.bool_)
                if known is not None:
                    flags_of(known, result[1])[...] = copied
                version.hold(_laid_out(value, result[1], version.nbytes), known, varies)

    def _variation(self) -> Variation | None:
        found = (each.version and each.version.varies for each in self.operands)
        return next((Variation(varies.reason) for varies in found if varies), None)

    def _before(self, index: int) -> tuple[Storage, Known | None]:
        """A copy of a target's old contents."""
        nbytes = self.targets[index][1]
        old = next(operand.version for operand in self.operands if operand.target == index)
        if old is None:
            return zeroed(nbytes), None
        if old.storage is None:
            return zeroed(nbytes), np.zeros(nbytes, np.bool_)
        return old.storage.clone(), None if old.known is None else old.known.copy()

    def _seeded(self, args: Any, kwargs: dict[str, Any]) -> Any:
        if self.seed is None:
            return self.operator.call(*args, **kwargs)
        generator = torch.default_generator
        state = generator.get_state()
        generator.manual_seed(self.seed)
        try:
            return self.operator.call(*args, **kwargs)
        finally:
            generator.set_state(state)

    def _reached(self, args: Any, kwargs: dict[str, Any]) -> Any:
        """An index for the elements of the target that were written."""
        if not scatters(self.operator, args, kwargs):
            return ...
        # The elements that end up the same whatever they held before.
        low, high = (torch.full_like(args[0], fill) for fill in (0, 1))
        for trial in (low, high):
            self.operator.call(trial, *args[1:], **kwargs)
        return (low == high).numpy()

    def _give_up(self, reason: Reason) -> None:
        for result in self.results:
            if result is not None and (version := result[0]()):
                version.lose(reason)
        for index, (target, _) in enumerate(self.targets):
            if version := target():
                self._invalidate(version, index, reason)

    def _invalidate(self, version: Version, index: int, reason: Reason) -> None:
        """Keep what is known of a target outside the part that was written."""
        operands = [operand for operand in self.operands if operand.target == index]
        old = operands[0].version
        if old is None or old.storage is None:
            return version.lose(reason)
        known = np.ones(old.nbytes, np.bool_) if old.known is None else old.known.copy()
        for operand in operands:
            flags_of(known, operand.layout)[...] = False
        if known.any():
            version.hold(old.storage.clone(), known, old.varies)
        else:
            version.lose(reason)


def scatters(operator: Operator, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether a call replaces chosen elements without reading the old ones."""
    if operator.name not in _SCATTERING or kwargs.get("reduce"):
        return False
    return not ("index_put" in operator.name and len(args) > 3 and args[3])  # accumulates


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


def _laid_out(value: Tensor, layout: TorchLayout, nbytes: int) -> Storage:
    if TorchLayout.of(value) == layout and value.untyped_storage().nbytes() == nbytes:
        return value.untyped_storage()
    return layout.over(zeroed(nbytes)).copy_(value).untyped_storage()
