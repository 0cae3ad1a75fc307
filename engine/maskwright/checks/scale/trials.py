"""Makes the calls behind a file's launches again, with other arguments."""

import hashlib
import itertools
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from maskwright.analysis.facts import AccessFacts, Fault
from maskwright.capture import Interrupted, time_limit
from maskwright.checks.advice import Advice
from maskwright.checks.dependence import controls, depends_on_data
from maskwright.ir.flatten import kernel_of
from maskwright.launch import View
from maskwright.pipeline.checked import Checked
from maskwright.recording.calls import Call
from maskwright.report.model import Span

if TYPE_CHECKING:
    from maskwright.sources.replay import Attempt, Configs

_CALLS = 2  # of each wrapper


class Overrun(NamedTuple):
    checked: Checked
    access: AccessFacts
    fault: Fault

    @property
    def view(self) -> View:
        return self.checked.launch.views[self.fault.view]


class Trial(NamedTuple):
    call: Call
    launches: list[Checked]
    overruns: dict[Span, Overrun]  # at sites that are safe in every real launch


class Trials:
    def __init__(self, advice: Advice) -> None:
        from maskwright.sources.replay import Replayer  # imports torch

        self._advice, self._replayer = advice, Replayer.of(advice.run)

    def calls(self, guessed: bool) -> list[tuple[Call, Checked]]:
        """A few calls of each wrapper whose kernels are in bounds, and a launch that each made."""
        found: dict[str, list[tuple[Call, Checked]]] = {}
        sound = (each for each in self._advice.kernels.values() if not any(c.faulty for c in each))
        for checked in itertools.chain(*sound):
            call = self._replayer.call_behind(checked)
            if call and (guessed or checked.source != "inferred"):
                known = found.setdefault(call.function, [])
                if len(known) < _CALLS and all(call != other for other, _ in known):
                    known.append((call, checked))
        return [each[rank] for rank in range(_CALLS) for each in found.values() if rank < len(each)]

    def key(self, code: str, call: Call) -> str:
        """Covers the call and all the project's code that it may run."""
        run = self._advice.run
        texts = (run.files.text(path) for path in sorted({run.job.path, *run.dependencies}))
        contents = [tensor.data for tensor in call.tensors()]
        parts = (call, contents, [text and text.digest for text in texts], run.job)
        return f"{code}:{hashlib.sha256(repr(parts).encode()).hexdigest()}"

    def accepts(self, call: Call) -> bool:
        """Runs host code only."""
        attempt = self._attempt(call, "none")
        return bool(attempt and attempt.kernels)

    def run(self, call: Call) -> Trial | None:
        """None where the wrapper, the compiler or a promise in the kernel rejects the call."""
        attempt, run = self._attempt(call, "first"), self._advice.run
        if not attempt or not attempt.checked or any(c.facts.broken for c in attempt.checked):
            return None
        overruns: dict[Span, Overrun] = {}
        for checked in attempt.checked:
            for index, access in enumerate(checked.facts.accesses):
                span = run.span_of(checked.launch, access)
                was_safe = span in run.tallies and run.tallies[span].verdict == "safe"
                if access.fault and was_safe and not _follows_indices(checked, index):
                    overruns.setdefault(span, Overrun(checked, access, access.fault))
        return Trial(call, attempt.checked, overruns)

    def _attempt(self, call: Call, configs: "Configs") -> "Attempt | None":
        """A wrapper may never return at a size that it was not written for."""
        seconds = self._advice.run.job.settings.analysis_budget_s / 2
        with suppress(Interrupted), time_limit(seconds, processor=True):
            attempt = self._replayer.attempt(call, configs=configs)
            return None if attempt.error or attempt.refused else attempt
        return None


def _follows_indices(checked: Checked, index: int) -> bool:
    """The indices of the real call say nothing about those of a call with other sizes."""
    return depends_on_data(*controls(kernel_of(checked.launch.ir).accesses[index]))
