"""Makes the calls behind a file's launches again, with other arguments."""

import itertools
from bisect import bisect_left
from typing import NamedTuple

from maskwright.ir.dataflow import controls, depends_on_data
from maskwright.ir.flatten import kernel_of
from maskwright.model.call import Call
from maskwright.model.report import Span
from maskwright.model.results import AnalysedLaunch, CallAttempt, Configs, Overrun
from maskwright.rules.context import Context
from maskwright.rules.resizing.relations import with_size

_CALLS = 2  # of each wrapper
_MOST_INDICES = 1 << 24  # unlike floats, they take real memory


class Trial(NamedTuple):
    call: Call
    launches: list[AnalysedLaunch]
    overruns: dict[Span, Overrun]  # at sites that are safe in every real launch


class Trials:
    def __init__(self, context: Context) -> None:
        self._context = context

    def calls(self, guessed: bool) -> list[tuple[Call, AnalysedLaunch]]:
        """A few calls of each wrapper whose kernels are in bounds, and a launch that each made."""
        found: dict[str, list[tuple[Call, AnalysedLaunch]]] = {}
        sound = (
            each
            for each in self._context.results.kernels.values()
            if not any(c.faulty for c in each)
        )
        for checked in itertools.chain(*sound):
            call = self._context.replays.call_behind(checked)
            if call and (guessed or checked.source != "inferred"):
                known = found.setdefault(call.function, [])
                if len(known) < _CALLS and all(call != other for other, _ in known):
                    known.append((call, checked))
        return [each[rank] for rank in range(_CALLS) for each in found.values() if rank < len(each)]

    def key(self, call: Call) -> object:
        """A cache key for the call and all the project's code that it may run."""
        context = self._context
        digests = context.workspace.digests({context.job.path, *context.dependencies})
        return call, [tensor.data for tensor in call.tensors()], digests, context.job

    def accepts(self, call: Call) -> bool:
        """Whether the wrapper launches anything for a call. Only host code runs."""
        attempt = self._attempt(call, "none")
        return bool(attempt and attempt.kernels)

    def run(self, call: Call) -> Trial | None:
        """The call's overruns; None if the wrapper, compiler or an assumption rejects it."""
        attempt = self._attempt(call, "first")
        if not attempt or not attempt.checked or any(c.facts.broken for c in attempt.checked):
            return None
        overruns: dict[Span, Overrun] = {}
        for checked in attempt.checked:
            for index, access in enumerate(checked.facts.accesses):
                span = self._context.workspace.span_of(checked.launch, access)
                was_safe = (
                    span in self._context.results.sites
                    and self._context.results.sites[span].verdict == "safe"
                )
                if access.fault and was_safe and not _follows_indices(checked, index):
                    overruns.setdefault(span, Overrun(checked, access, access.fault))
        return Trial(call, attempt.checked, overruns)

    def _attempt(self, call: Call, configs: Configs) -> CallAttempt | None:
        """The attempt if it succeeds in time. At a new size, a wrapper may never return."""
        seconds = self._context.job.settings.analysis_budget_s / 2
        attempt = self._context.replays.attempt(
            call, configs=configs, limit_s=seconds, processor=True
        )
        return None if attempt.error or attempt.refused else attempt


def _follows_indices(checked: AnalysedLaunch, index: int) -> bool:
    """Whether an access depends on loaded indices, which don't carry over to other sizes."""
    return depends_on_data(*controls(kernel_of(checked.launch.ir).accesses[index]))


class Resizer:
    def __init__(self, context: Context, trials: Trials) -> None:
        self._context, self._trials = context, trials
        self._accepted: dict[str, bool] = {}
        self._tried: dict[str, Trial | None] = {}

    def smaller(self, call: Call, size: int) -> range:
        """The sizes below one that the wrapper seems to take: it may set a floor and a step."""
        for step in (1 << power for power in range(size.bit_length())):
            if step < size and self._accepts(call, size, size - step):
                sizes = range(size % step or step, size, step)
                if self._accepts(call, size, sizes[0]):
                    return sizes
                return sizes[bisect_left(sizes, True, key=lambda n: self._accepts(call, size, n)) :]
        return range(0)

    def run(self, call: Call, size: int, new: int) -> Trial | None:
        growth = ((t.numel, t.shape.count(size)) for t in call.tensors() if t.data)
        if any(count * (new / size) ** axes > _MOST_INDICES for count, axes in growth):
            return None
        changed = with_size(call, size, new)
        if changed and repr(changed) not in self._tried and self._context.budget.left:
            self._tried[repr(changed)] = self._trials.run(changed)
        return self._tried.get(repr(changed))

    def _accepts(self, call: Call, size: int, new: int) -> bool:
        changed = with_size(call, size, new)
        if changed and repr(changed) not in self._accepted and self._context.budget.left:
            self._accepted[repr(changed)] = self._trials.accepts(changed)
        return self._accepted.get(repr(changed), False)
