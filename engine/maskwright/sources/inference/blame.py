"""Decides whether a fault in a guessed call is the code's or may be the guess's."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from maskwright.recording.calls import Call, Tensor
from maskwright.sources.inference import conventions, reach, sizes
from maskwright.sources.inference.reach import Overrun, Site
from maskwright.sources.inference.search import Trials
from maskwright.sources.inference.sizes import sizes_of, tensors_of
from maskwright.sources.replay import Attempt

_GROWTH = (3, 129)  # odd, so that a ragged size stays ragged
_IN_A_GUESS = "out of bounds in an inferred call, but {}; an example comment would settle it"


class Blame:
    def __init__(self, trials: Trials, attempt: Attempt, is_plain: bool) -> None:
        """A plain call leaves every option at its default."""
        self._trials = trials
        self._attempt = attempt
        self._call = attempt.call
        self._is_plain = is_plain
        self._others: dict[str, Attempt | None] = {}

    def doubts(self) -> dict[Site, str]:
        """For each faulty site that is not surely the code's fault, the reason."""
        first: dict[Site, Overrun] = {}
        for overrun in reach.overruns(self._trials.replayer, self._attempt):
            first.setdefault(overrun.site, overrun)
        found = {site: self._doubt(overrun) for site, overrun in first.items()}
        if not all(found.values()) and (kernel := self._refusing_kernel()):
            found = {
                s: doubt or f"`{kernel}` does not compile for it" for s, doubt in found.items()
            }
        return {site: _IN_A_GUESS.format(doubt) for site, doubt in found.items() if doubt}

    def _refusing_kernel(self) -> str:
        """Other files' kernels have not been compiled so far, and may rule these sizes out."""
        replayer = self._trials.replayer
        if all(map(replayer.concerns_file, self._attempt.kernels)):
            return ""
        as_a_script = replayer.attempt(self._call, "script", "first")
        return next((kernel.name for kernel, _ in as_a_script.refused), "")

    def _doubt(self, overrun: Overrun) -> str:
        if self._attempt.error is not None:
            return "the wrapper goes on to reject that call"
        if any(checked.facts.broken for checked in self._attempt.checked):
            return "that call breaks an assumption that the kernel states"
        if overrun.access.width != overrun.view.itemsize:
            return "the kernel expects another element type than was guessed"
        if self._rests_on_contents(overrun):
            return "that may come from the invented contents of a tensor"
        if self._is_only_ragged(overrun):
            documented = conventions.states_alignment(self._trials.signature.reading.prose)
            return "only at sizes that the docstring may rule out" if documented else ""
        if overrun.checked.facts.read and self._indices():
            return "that may come from the invented contents of a tensor"
        if not self._is_plain:
            return "the options of that call may not go together"
        if name := next(self._invented_integers(), None):
            return f"that may come from the invented value of `{name}`"
        if len(self._call.tensors()) > len(tensors_of(self._call)):
            return "the tensors in a list were guessed to be alike"
        if len(self._call.tensors()) > 1 and _is_far_out(overrun):
            return "so far out that the tensors' sizes were probably guessed wrong"
        return self._cure(overrun)

    def _rests_on_contents(self, overrun: Overrun) -> bool:
        views, read = overrun.checked.launch.views, overrun.checked.facts.read
        if any("float" in views[index].dtype for index in read):
            return True
        if not (read and self._indices()):
            return False
        other = self._other(self._call.with_tensors(_with_other_contents))
        if other is None:
            return True
        alike = (o for o in reach.overruns(self._trials.replayer, other) if o.site == overrun.site)
        return not any(each.fault.lane == overrun.fault.lane and each.is_tail for each in alike)

    def _is_only_ragged(self, overrun: Overrun) -> bool:
        """With sizes rounded up to the tile, the kernel uses the tensor to its very end and no
        further. So the arguments agree with each other, and what is missing is a mask."""
        steps = sorted({extent for extent in overrun.access.tile if extent > 1}, reverse=True)
        if not (overrun.is_tail and steps):
            return False
        ragged = [size for size in sizes_of(self._call) if size % steps[0]]
        ragged.sort(key=lambda size: (size not in overrun.view.shape, -size))
        groups = [*itertools.combinations(ragged[:4], 1), *itertools.combinations(ragged[:3], 2)]
        for group in groups:
            twin = self._other(sizes.aligned(self._call, group, steps[0]))
            if twin and overrun.site in reach.cured(self._trials.replayer, twin):
                return self._is_used_up(twin, overrun)
        return False

    def _is_used_up(self, twin: Attempt, overrun: Overrun) -> bool:
        for site, checked, access in reach.accesses(self._trials.replayer, twin):
            for touched in access.touched if site == overrun.site else ():
                view = checked.launch.views[touched.view]
                last = sum((n - 1) * step for n, step in zip(view.shape, view.strides, strict=True))
                if view.name == overrun.view.name and touched.high == last * view.itemsize:
                    return True
        return False

    def _cure(self, overrun: Overrun) -> str:
        """Names another guess under which the fault goes away."""
        for reason, call in itertools.chain(self._larger(overrun.view.shape), self._matched()):
            other = self._other(call)
            if other and overrun.site in reach.cured(self._trials.replayer, other):
                return reason
        return "there was no time to rule out other guesses" if self._trials.spent else ""

    def _larger(self, faulty: tuple[int, ...]) -> Iterator[tuple[str, Call]]:
        tensors, original = tensors_of(self._call), reach.settings_of(self._attempt)
        for name, tensor in sorted(tensors.items(), key=lambda each: each[1].shape != faulty):
            unrelated = f"the wrapper does not relate the size of `{name}` to its other arguments"
            for (axis, size), factor in itertools.product(enumerate(tensor.shape), _GROWTH):
                larger = sizes.with_axis(self._call, name, axis, size * factor)
                other = self._other(larger)
                # A lone tensor is the wrapper's business in every axis that it looks at.
                if other and (len(tensors) > 1 or reach.settings_of(other) == original):
                    yield unrelated, larger

    def _matched(self) -> Iterator[tuple[str, Call]]:
        call, tensors = self._call, tensors_of(self._call).values()
        if len(tensors) < 2:
            return
        reason = "not once the tensors' sizes agree"
        for one, another in itertools.permutations(sizes_of(call), 2):
            if not any({one, another} <= set(tensor.shape) for tensor in tensors):
                yield reason, sizes.rescaled(call, {one: another})
        largest = max(tensors, key=lambda tensor: tensor.numel).shape
        yield reason, call.with_tensors(lambda tensor: tensor.resized(largest))
        if long := [size for size in sizes_of(call) if size > 8]:
            yield reason, sizes.rescaled(call, dict.fromkeys(long, long[0]))

    def _indices(self) -> bool:
        return any(tensor.holds_indices for tensor in self._call.tensors())

    def _invented_integers(self) -> Iterator[str]:
        for name, value in self._call.arguments.items():
            parameter = self._trials.signature.parameters[name]
            if type(value) in (int, tuple) and value != parameter.default:
                yield name

    def _other(self, call: Call) -> Attempt | None:
        key = repr((call, [tensor.data for tensor in call.tensors()]))
        if key not in self._others and not self._trials.spent:
            self._others[key] = self._trials.accepted(call)
        return self._others.get(key)


def _is_far_out(overrun: Overrun) -> bool:
    """Whether the access goes on for as long again as its tensor is, or more."""
    view = overrun.view
    highest = max(
        (t.high for t in overrun.access.touched if t.view == overrun.fault.view), default=0
    )
    tile = math.prod(overrun.access.tile) * view.itemsize
    return highest >= 2 * view.buffer.nbytes + tile


def _with_other_contents(tensor: Tensor) -> Tensor:
    if not tensor.holds_indices:
        return tensor
    values = (np.arange(tensor.span) + 1) % 2
    return replace(tensor, data=values.astype(tensor.dtype).tobytes())
