"""The contents of a storage at one moment, and how to compute them if they were skipped.

Versions never change their value, so a deferred step reads what it would have read at its time,
whatever has been written since.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from maskwright.model.launch import Buffer, Contents, KernelId, Launch, Unavailable, Variation
from maskwright.model.reasons import Reason, Why
from maskwright.runtime.tensors.storage import Storage, Tensor, TorchLayout, bytes_of, zeroed

Known = NDArray[np.bool_]

NEVER_WRITTEN = Why.NEVER_WRITTEN()
NOT_RECORDED = Why.NOT_RECORDED()
FROM_UNWRITTEN = Why.FROM_UNWRITTEN()
TOO_COSTLY = Why.TOO_COSTLY()

_MOST_BYTES = 1 << 30  # of one storage; computing it takes several copies
_deadlines: list[float] = []  # a kernel that is being run resolves its inputs as it needs them


class Step(Protocol):
    """Deferred work: a torch operation or a kernel launch."""

    cost_s: float  # an estimate

    def needs(self, wanted: Version) -> Sequence[Version]:
        """What must be resolved before `run`."""

    def run(self, wanted: Version, deadline: float) -> None:
        """Resolve `wanted`, or leave it as it is if time runs out."""


@runtime_checkable
class LaunchStep(Protocol):
    def launch_behind(self, wanted: Version) -> tuple[Launch, Buffer] | None:
        """The launch, and its buffer for a version. None if it leaves that as it was."""


class Version:
    """A storage's contents: computed (`storage`), deferred (`step`) or missing."""

    __slots__ = (
        "__weakref__",
        "_read",
        "agreed",
        "cost_s",
        "from_floats",
        "inexact",
        "kernels",
        "known",
        "missing",
        "nbytes",
        "step",
        "storage",
        "varies",
    )

    def __init__(self, nbytes: int, storage: Storage = None, missing: Reason | None = None) -> None:
        self.nbytes = nbytes
        self.storage = storage
        self.known: Known | None = None  # per byte; None when all are
        self.varies: Variation | None = None
        self.missing = missing
        self.step: Step | None = None
        self.cost_s = 0.0  # of the costliest chain of torch operations that leads here
        self.from_floats = False  # derives from float data that was skipped
        self.inexact = False  # derives from a kernel that works on floats
        self.kernels: frozenset[KernelId] = frozenset()  # those that it derives from
        self.agreed: Any = None  # every element's value if kernels agree with their references
        self._read: tuple[Storage, Contents] | None = None

    @property
    def never_written(self) -> bool:
        return self.missing in (NEVER_WRITTEN, NOT_RECORDED)

    @property
    def derived_reason(self) -> Reason | None:
        """Why what is computed from these missing contents is missing too."""
        return FROM_UNWRITTEN if self.never_written else self.missing

    def hold(
        self, storage: Storage, known: Known | None = None, varies: Variation | None = None
    ) -> None:
        self.storage, self.step, self.cost_s, self.varies = storage, None, 0.0, varies
        self.known = None if known is None or known.all() else known

    def lose(self, reason: Reason | None) -> None:
        self.missing, self.step, self.cost_s = reason, None, 0.0

    def copy_from(self, other: Version) -> None:
        """Take the value of a resolved version."""
        if other.storage is None:
            self.lose(other.missing)
        else:
            self.hold(other.storage.clone(), other.known, other.varies)

    def contents(self, budget_s: float) -> Contents | Unavailable:
        if not resolve(self, budget_s):
            return Unavailable(TOO_COSTLY)
        if self.storage is None:
            return Unavailable(self.missing or TOO_COSTLY)
        # One object for all launches, so that a large table is hashed and copied once.
        if self._read is None or self._read[0] is not self.storage:
            self._read = self.storage, Contents(bytes_of(self.storage), self.known, self.varies)
        return self._read[1]


class Snapshot(NamedTuple):
    """A tensor as it was at one moment."""

    version: Version
    layout: TorchLayout

    def gap(self) -> Reason | None:
        """Why some element of this resolved snapshot is not known; None if all are."""
        version = self.version
        if 0 in self.layout.shape:
            return None
        if version.storage is None:
            return version.derived_reason
        if version.known is not None and not flags_of(version.known, self.layout).all():
            return Why.PARTLY_KNOWN()
        return None

    def tensor(self, budget_s: float) -> Tensor | Unavailable:
        """The real values, to be read and not written."""
        if not resolve(self.version, budget_s):
            return Unavailable(TOO_COSTLY)
        if reason := self.gap():
            return Unavailable(reason)
        with untracked():
            storage = self.version.storage
            return self.layout.over(zeroed(0) if storage is None else storage)


def flags_of(known: Known, layout: TorchLayout) -> Known:
    """The flags of a tensor's bytes, in its shape with one more axis for an element's bytes."""
    size = layout.dtype.itemsize
    strides = [step * size for step in layout.strides]
    return as_strided(known[layout.offset * size :], (*layout.shape, size), (*strides, 1))


def resolve(wanted: Version, budget_s: float) -> bool:
    """Run the steps that lead to a version. False, with no harm done, if they take too long."""
    if wanted.step is None:
        return True
    now = time.process_time()
    deadline = min([now + budget_s, *_deadlines])
    _deadlines.append(deadline)
    try:
        with untracked():
            plan = plan_of(wanted)
            costs = {id(each.step): each.step.cost_s for each in plan if each.step}
            fits = all(each.nbytes <= _MOST_BYTES for each in plan)
            return fits and now + sum(costs.values()) <= deadline and _carry_out(plan, deadline)
    finally:
        _deadlines.pop()


def _carry_out(plan: list[Version], deadline: float) -> bool:
    plan.reverse()
    while plan:  # popping lets go of intermediate results
        version = plan.pop()
        if version.step is not None and time.process_time() <= deadline:
            version.step.run(version, deadline)
        if version.step is not None:
            return False
    return True


def plan_of(wanted: Version) -> list[Version]:
    """The deferred versions that `wanted` needs, each after its own needs."""
    ordered: list[Version] = []
    seen: set[int] = set()
    pending = [(wanted, False)]
    while pending:
        version, expanded = pending.pop()
        if expanded:
            ordered.append(version)
        elif version.step is not None and id(version) not in seen:
            seen.add(id(version))
            pending.append((version, True))
            pending.extend((need, False) for need in version.step.needs(version))
    return ordered


@contextmanager
def untracked() -> Iterator[None]:
    """Run torch operations plainly: no tracking, autograd or autocast."""
    with torch._C._DisableTorchDispatch(), torch._C._DisableAutocast(), torch.no_grad():
        yield
