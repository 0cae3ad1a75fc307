"""Decides whether a fault in a guessed call is the code's or may be the guess's."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from maskwright.launches.collector import concerns_file
from maskwright.launches.inference import conventions, reach, sizes
from maskwright.launches.inference.reach import Overrun, Site
from maskwright.launches.inference.search import Trials
from maskwright.launches.inference.sizes import sizes_of, tensors_of
from maskwright.model.call import Call, Tensor
from maskwright.model.reasons import Reason, Why
from maskwright.model.results import CallAttempt

_GROWTH = (3, 129)  # odd, so that a ragged size stays ragged


class Attribution:
    def __init__(self, trials: Trials, attempt: CallAttempt, is_plain: bool) -> None:
        """A plain call leaves every option at its default."""
        self._trials = trials
        self._attempt = attempt
        self._call = attempt.call
        self._is_plain = is_plain
        self._others: dict[str, CallAttempt | None] = {}

    def doubts(self) -> dict[Site, Reason]:
        """For each faulty site that is not surely the code's fault, the reason."""
        first: dict[Site, Overrun] = {}
        for overrun in reach.overruns(self._attempt):
            first.setdefault(overrun.site, overrun)
        found = {site: self._doubt(overrun) for site, overrun in first.items()}
        if not all(found.values()) and (kernel := self._refusing_kernel()):
            found = {s: doubt or Why.GUESS_UNCOMPILED(kernel) for s, doubt in found.items()}
        return {site: Why.INFERRED_FAULT(doubt) for site, doubt in found.items() if doubt}

    def _refusing_kernel(self) -> str:
        """The name of another file's kernel that does not compile for this call, if any."""
        replayer = self._trials.replayer
        if all(concerns_file(replayer.check, kernel) for kernel in self._attempt.kernels):
            return ""
        as_a_script = replayer.attempt(self._call, "script", "first")
        return next((kernel.name for kernel, _ in as_a_script.refused), "")

    def _doubt(self, overrun: Overrun) -> Reason | None:
        if self._attempt.error is not None:
            return Why.GUESS_REJECTED()
        if any(checked.facts.broken for checked in self._attempt.checked):
            return Why.GUESS_ASSUMPTION()
        if overrun.access.width != overrun.view.itemsize:
            return Why.GUESS_DTYPE()
        if self._rests_on_contents(overrun):
            return Why.GUESS_CONTENTS()
        if self._is_only_ragged(overrun):
            documented = conventions.states_alignment(self._trials.signature.reading.prose)
            return Why.GUESS_RAGGED() if documented else None
        if overrun.checked.facts.read and self._indices():
            return Why.GUESS_CONTENTS()
        if not self._is_plain:
            return Why.GUESS_OPTIONS()
        if name := next(self._invented_integers(), None):
            return Why.GUESS_INTEGER(name)
        if len(self._call.tensors()) > len(tensors_of(self._call)):
            return Why.GUESS_LIST()
        if len(self._call.tensors()) > 1 and _is_far_out(overrun):
            return Why.GUESS_FAR_OUT()
        return self._other_guess(overrun)

    def _rests_on_contents(self, overrun: Overrun) -> bool:
        views, read = overrun.checked.launch.views, overrun.checked.facts.read
        if any("float" in views[index].dtype for index in read):
            return True
        if not (read and self._indices()):
            return False
        other = self._other(self._call.with_tensors(_with_other_contents))
        if other is None:
            return True
        alike = (o for o in reach.overruns(other) if o.site == overrun.site)
        return not any(each.fault.lane == overrun.fault.lane and each.is_tail for each in alike)

    def _is_only_ragged(self, overrun: Overrun) -> bool:
        """Whether sizes rounded up to the tile use the tensor exactly, so a mask is missing."""
        steps = sorted({extent for extent in overrun.access.tile if extent > 1}, reverse=True)
        if not (overrun.is_tail and steps):
            return False
        ragged = [size for size in sizes_of(self._call) if size % steps[0]]
        ragged.sort(key=lambda size: (size not in overrun.view.shape, -size))
        groups = [*itertools.combinations(ragged[:4], 1), *itertools.combinations(ragged[:3], 2)]
        for group in groups:
            twin = self._other(sizes.aligned(self._call, group, steps[0]))
            if twin and overrun.site in reach.safe_sites(twin):
                return self._is_used_up(twin, overrun)
        return False

    def _is_used_up(self, twin: CallAttempt, overrun: Overrun) -> bool:
        for site, checked, access in reach.accesses(twin):
            for touched in access.touched if site == overrun.site else ():
                view = checked.launch.views[touched.view]
                if (
                    view.name == overrun.view.name
                    and touched.high == (view.span - 1) * view.itemsize
                ):
                    return True
        return False

    def _other_guess(self, overrun: Overrun) -> Reason | None:
        """Names another guess under which the fault goes away."""
        for reason, call in itertools.chain(self._larger(overrun.view.shape), self._matched()):
            other = self._other(call)
            if other and overrun.site in reach.safe_sites(other):
                return reason
        return Why.GUESS_BUDGET() if self._trials.spent else None

    def _larger(self, faulty: tuple[int, ...]) -> Iterator[tuple[Reason, Call]]:
        tensors, original = tensors_of(self._call), reach.settings_of(self._attempt)
        for name, tensor in sorted(tensors.items(), key=lambda each: each[1].shape != faulty):
            unrelated = Why.GUESS_UNRELATED(name)
            for (axis, size), factor in itertools.product(enumerate(tensor.shape), _GROWTH):
                larger = sizes.with_axis(self._call, name, axis, size * factor)
                other = self._other(larger)
                # A lone tensor is the wrapper's business in every axis that it looks at.
                if other and (len(tensors) > 1 or reach.settings_of(other) == original):
                    yield unrelated, larger

    def _matched(self) -> Iterator[tuple[Reason, Call]]:
        call, tensors = self._call, tensors_of(self._call).values()
        if len(tensors) < 2:
            return
        reason = Why.GUESS_MISMATCH()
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

    def _other(self, call: Call) -> CallAttempt | None:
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
