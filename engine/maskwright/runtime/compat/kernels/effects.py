"""What a kernel call leaves in its tensors, computed only if something asks for it."""

import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from maskwright import analysis
from maskwright.model.launch import Buffer, CompileFailure, Contents, Launch, Variation
from maskwright.model.reasons import Reason, Why
from maskwright.runtime.compat.kernels.functions import identify
from maskwright.runtime.compat.kernels.kernel_call import KernelCall
from maskwright.runtime.tensors.allocation import allocation_of
from maskwright.runtime.tensors.history import TOO_COSTLY, Step, Version, resolve
from maskwright.runtime.tensors.storage import Storage, bytes_of, storage_of

_DEEPEST_CHAIN = 24  # launches that wait for one another's results, each some frames deep


def take_effect(calls: Sequence[KernelCall], together: bool = False) -> list[Storage]:
    """Defer the writes of one of these calls, which differ in their configs. Returns where.

    With `together`, whatever asks for one of a call's outputs gets all of them computed.
    """
    steps = [_KernelStep(call, together) for call in calls]
    written = {
        storage: None
        for step in steps
        if 0 not in step.call.grid
        for buffer in (step.call.arguments.versions if step.call.ir is None else step.written())
        if buffer.nbytes and (storage := step.call.arguments.storage(buffer)) is not None
    }
    for storage in written:
        *rivals, version = (s.output(storage) for s in steps if s.call.arguments.has(storage))
        if rivals:
            reason = Why.BY_WINNER(calls[0].binding.function.__name__)
            version = _deferred(_Compared(version, rivals, reason), version)
        allocation_of(storage).skipped = version
    return list(written)


def mark_repeated(call: KernelCall, storage: Storage) -> None:
    """After a call took effect: what it changed there, each further run may change again."""
    allocation, before = allocation_of(storage), call.arguments.version_in(storage)
    if after := allocation.skipped:
        reason = Why.BY_TUNING(call.binding.function.__name__)
        allocation.skipped = _deferred(_Compared(after, [before], reason), after)


def _deferred(step: Step, like: Version) -> Version:
    version = Version(like.nbytes)
    version.step, version.inexact, version.from_floats = step, like.inexact, like.from_floats
    version.kernels = like.kernels
    return version


@dataclass
class _Compared:
    """Contents that vary between runs, unless their rivals turn out to be the same."""

    chosen: Version
    rivals: Sequence[Version]
    reason: Reason
    cost_s: float = 0.0

    def needs(self, wanted: Version) -> Sequence[Version]:
        return [self.chosen]

    def run(self, wanted: Version, deadline: float) -> None:
        wanted.copy_from(self.chosen)
        if wanted.storage is not None and not all(self._is_alike(r, deadline) for r in self.rivals):
            wanted.varies = Variation(self.reason)

    def _is_alike(self, rival: Version, deadline: float) -> bool:
        if not resolve(rival, deadline - time.process_time()) or rival.storage is None:
            return False
        known = True if self.chosen.known is None else self.chosen.known
        same = bytes_of(rival.storage) == bytes_of(self.chosen.storage)
        same &= True if rival.known is None else rival.known
        return bool(np.all(same, where=known)) and rival.varies == self.chosen.varies


@dataclass
class _KernelStep:
    call: KernelCall
    together: bool
    outputs: weakref.WeakKeyDictionary[Version, Buffer] = field(
        default_factory=weakref.WeakKeyDictionary
    )
    cost_s: float = 0.0  # not known beforehand; the deadline bounds it
    _written: set[Buffer] | None = None
    _too_little_s: float = 0.0  # an attempt with this much time did not finish
    _depth: ClassVar[int] = 0

    def output(self, storage: Storage) -> Version:
        arguments = self.call.arguments
        version = Version(storage.nbytes())
        version.step = self
        version.inexact = version.from_floats = arguments.has_floats or any(
            old.inexact for old in arguments.versions.values()
        )
        own = frozenset([identify(self.call.binding.function)])
        version.kernels = own.union(*(old.kernels for old in arguments.versions.values()))
        self.outputs[version] = arguments.buffer_in(storage)
        return version

    def written(self) -> set[Buffer]:
        if self._written is None:
            try:
                if self.call.ir is None:
                    self.call.lower()
            except CompileFailure:
                self._written = set(self.call.arguments.versions)
            else:
                launch, buffers = self.call.launch()
                new = {launch.views[at].buffer for at in analysis.written_views(launch)}
                self._written = {old for old, buffer in buffers.items() if buffer in new}
        return self._written

    def launch_behind(self, wanted: Version) -> tuple[Launch, Buffer] | None:
        if self.outputs[wanted] not in self.written() or self.call.ir is None:
            return None
        launch, buffers = self.call.launch()
        return launch, buffers[self.outputs[wanted]]

    def needs(self, wanted: Version) -> Sequence[Version]:
        buffer = self.outputs[wanted]
        return [] if buffer in self.written() else [self.call.arguments.versions[buffer]]

    def run(self, wanted: Version, deadline: float) -> None:
        buffer, name = self.outputs[wanted], self.call.binding.function.__name__
        if buffer not in self.written():
            return wanted.copy_from(self.call.arguments.versions[buffer])
        if self.call.ir is None:
            return wanted.lose(Why.FROM_UNCOMPILED(name))
        if _KernelStep._depth >= _DEEPEST_CHAIN:
            return wanted.lose(TOO_COSTLY)
        allowed_s = deadline - time.process_time()
        if allowed_s < 2 * self._too_little_s:
            return None
        launch, buffers = self.call.launch()
        due = {v: buffers[old] for v, old in self.outputs.items() if self.together or v is wanted}
        _KernelStep._depth += 1
        try:
            results = analysis.execute_all(launch, list(due.values()), allowed_s)
        finally:
            _KernelStep._depth -= 1
        hurried = time.process_time() > deadline or any(
            getattr(each.fetched, "reason", "") == TOO_COSTLY for each in buffers.values()
        )
        complete = all(
            isinstance(each, Contents) and each.known is None for each in results.values()
        )
        if hurried and not complete and allowed_s < self.call.arguments.budget_s / 2:
            self._too_little_s = allowed_s
            return None
        for version, written in due.items():
            if isinstance(after := results[written], Contents):
                version.hold(storage_of(after.data.copy()), after.known, after.varies)
            else:
                version.lose(after.reason)
