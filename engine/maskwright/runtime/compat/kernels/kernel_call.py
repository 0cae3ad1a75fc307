"""One call of a kernel: its launch, and its effect on the tensors that it was given."""

import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from maskwright import analysis
from maskwright.model.launch import Buffer, CompileFailure, Contents, Launch, Place
from maskwright.model.reasons import Why
from maskwright.runtime.compat.kernels.arguments import Arguments, without_tensors
from maskwright.runtime.compat.kernels.functions import identify
from maskwright.runtime.compat.kernels.lowering import Binding, Lowerer
from maskwright.runtime.compat.kernels.recompile import Recompiler
from maskwright.runtime.tensors.allocation import allocation_of
from maskwright.runtime.tensors.history import TOO_COSTLY, Version
from maskwright.runtime.tensors.storage import storage_of

_DEEPEST_CHAIN = 24  # launches that wait for one another's results, each some frames deep


class KernelCall:
    def __init__(
        self,
        binding: Binding,
        bound: dict[str, Any],
        arguments: Arguments,
        grid: tuple[int, int, int],
        lowerer: Lowerer,
    ) -> None:
        self.binding = binding
        self.arguments = arguments
        self.grid = grid
        self.values = {name: without_tensors(value) for name, value in bound.items()}
        self.ir: str | None = None
        self._lowerer = lowerer

    def repeats(self, other: "KernelCall") -> bool:
        mine, theirs = self.binding, other.binding
        if mine.function is not theirs.function or mine.options != theirs.options:
            return False
        return self.grid == other.grid and self.values == other.values

    def lower(self) -> bool:
        """True if the frontend had to run. Raises CompileFailure."""
        self.ir, fresh = self._lowerer.text(self.binding, self.values)
        if "int_to_ptr" not in self.ir and not self.arguments.has_addresses:
            self.arguments.exposed = ()
        return fresh

    def launch(
        self, config: str = "", stack: tuple[Place, ...] = (), lowering_s: float = 0.0
    ) -> tuple[Launch, dict[Buffer, Buffer]]:
        """The lowered launch, and its buffer for each of `arguments.versions`."""
        passed, exposed, buffers = self.arguments.renewed()
        launch = Launch(
            kernel=identify(self.binding.function),
            ir=self.ir or "",
            grid=self.grid,
            arguments=passed,
            constants=self.arguments.constants,
            config=config,
            num_warps=self.binding.options.get("num_warps") or 4,
            stack=stack,
            exposed=exposed,
            lowering_s=lowering_s,
        )
        return replace(launch, compiler=Recompiler(self.binding, self.values, launch)), buffers

    def take_effect(self) -> None:
        """Mark what the kernel may write as deferred."""
        if 0 in self.grid:
            return
        step = _KernelStep(self)
        versions = self.arguments.versions
        inexact = self.arguments.has_floats or any(old.inexact for old in versions.values())
        for buffer in versions if self.ir is None else step.written():
            storage = self.arguments.storage(buffer)
            if storage is None or not buffer.nbytes:
                continue
            version = Version(buffer.nbytes)
            version.step = step
            version.inexact = version.from_floats = inexact
            step.outputs[version] = buffer
            allocation_of(storage).skipped = version


@dataclass
class _KernelStep:
    call: KernelCall
    outputs: weakref.WeakKeyDictionary[Version, Buffer] = field(
        default_factory=weakref.WeakKeyDictionary
    )
    cost_s: float = 0.0  # not known beforehand; the deadline bounds it
    _written: set[Buffer] | None = None
    _too_little_s: float = 0.0  # an attempt with this much time did not finish
    _depth: ClassVar[int] = 0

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
        allowed_s = deadline - time.monotonic()
        if allowed_s < 2 * self._too_little_s:
            return None
        launch, buffers = self.call.launch()
        _KernelStep._depth += 1
        try:
            after = analysis.execute(launch, [buffers[buffer]], allowed_s)[buffers[buffer]]
        finally:
            _KernelStep._depth -= 1
        hurried = time.monotonic() > deadline or any(
            getattr(each.fetched, "reason", "") == TOO_COSTLY for each in buffers.values()
        )
        complete = isinstance(after, Contents) and after.known is None
        if hurried and not complete and allowed_s < self.call.arguments.budget_s / 2:
            self._too_little_s = allowed_s
        elif isinstance(after, Contents):
            wanted.hold(storage_of(after.data.copy()), after.known)
        else:
            wanted.lose(after.reason)
