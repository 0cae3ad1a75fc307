"""`size-dependent`: in bounds at the sizes tried, and out of bounds at one that the wrapper takes."""

import ast
from collections.abc import Iterator

from maskwright import fixes
from maskwright.checks.advice import Advice
from maskwright.checks.scale.relations import is_resizable, sizes_in, with_size
from maskwright.checks.scale.trials import Trial, Trials
from maskwright.ir.locations import code_digest
from maskwright.launch import Scalar
from maskwright.pipeline.checked import Checked
from maskwright.recording.calls import Call
from maskwright.recording.spelling import spell_call
from maskwright.report.model import Finding, Related, Span
from maskwright.report.wording import launch_phrase, listed

CODE = "size-dependent"
_BUILT_IN = 8  # a size up to this that the kernel spells out is part of its meaning
_SCANNED = 16  # multiples of the least size, tried one by one for the smallest that breaks
_VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}


def check(advice: Advice) -> None:
    if not advice.wants(CODE):
        return
    trials = Trials(advice)
    # Guessed calls have awkward sizes already.
    for call, checked in trials.calls(guessed=False):
        if is_resizable(call):
            search = _Search(advice, trials, call, checked).findings
            for finding in advice.remembered(trials.key(CODE, call), search) or ():
                advice.add(finding)


class _Search:
    def __init__(self, advice: Advice, trials: Trials, call: Call, checked: Checked) -> None:
        self._advice, self._trials, self._call, self._checked = advice, trials, call, checked
        self._told = {finding.span for finding in advice.run.findings if finding.code == CODE}
        self._tried: dict[str, Trial | None] = {}

    def findings(self) -> list[Finding]:
        found = []
        for size in self._free_sizes():
            for new in self._awkward(self._call, size):
                trial = self._try(self._call, size, new)
                for span in [s for s in trial.overruns if s not in self._told] if trial else ():
                    if trial and self._is_heeded(size):
                        self._told.add(span)
                        found.append(self._finding(span, self._smallest(span, trial, size, new)))
        return found

    def _free_sizes(self) -> list[int]:
        literals = {
            node.value
            for function, launches in self._advice.run.reached.items()
            if self._checked in launches
            for statement in function.node.body
            for node in ast.walk(statement)
            if isinstance(node, ast.Constant)
        }
        return [s for s in sizes_in(self._call) if s > _BUILT_IN or (s > 1 and s not in literals)]

    def _awkward(self, call: Call, size: int) -> Iterator[int]:
        """The least size, one that is no power of two, and one just short of the real one."""
        if least := self._least(call, size):
            unit = least & -least
            sizes = (least, least + 2 * unit, size - unit)
            yield from (new for new in dict.fromkeys(sizes) if least <= new < size)

    def _least(self, call: Call, size: int) -> int | None:
        powers = (1 << power for power in range(size.bit_length()))
        for new in sorted({*powers, *sizes_in(call), size - 1}):
            changed = with_size(call, size, new) if new < size else None
            if changed and self._advice.seconds_left and self._trials.accepts(changed):
                return new
        return None

    def _try(self, call: Call, size: int, new: int) -> Trial | None:
        changed = with_size(call, size, new)
        if changed is None:
            return None
        if repr(changed) not in self._tried and self._advice.seconds_left:
            self._tried[repr(changed)] = self._trials.run(changed)
        return self._tried.get(repr(changed))

    def _is_heeded(self, size: int) -> bool:
        """A size that no launch reflects, even when far larger, is one that the code presumes."""
        trials = (self._try(self._call, size, new) for new in (size * 64, size * 2))
        larger, real = next(filter(None, trials), None), self._try(self._call, size, size)
        if not (larger and real):
            return bool(real)
        return list(map(_settings, larger.launches)) != list(map(_settings, real.launches))

    def _smallest(self, span: Span, trial: Trial, size: int, breaking: int) -> Trial:
        """Shrinks the size that breaks the site, then each of the others."""
        trial = self._shrunk(span, self._call, size, breaking) or trial
        for other in self._free_sizes():
            if other != size and other in sizes_in(trial.call):
                trial = self._shrunk(span, trial.call, other, other) or trial
        return trial

    def _shrunk(self, span: Span, call: Call, size: int, below: int) -> Trial | None:
        least = self._least(call, size) or below
        for new in range(least, below, least & -least)[:_SCANNED]:
            if (trial := self._try(call, size, new)) and span in trial.overruns:
                return trial
        return None

    def _finding(self, span: Span, trial: Trial) -> Finding:
        run, overrun = self._advice.run, trial.overruns[span]
        view, launch = overrun.view, overrun.checked.launch
        message = (
            f"in bounds at the sizes tried, but not in {spell_call(trial.call)}\n"
            f"there this {overrun.access.kind} {_VERBS[overrun.access.kind]} element "
            f"{overrun.fault.offset // view.itemsize:,} of `{view.name}`, "
            f"whose shape is ({listed(view.shape)}), with {launch_phrase(launch)}\n"
            "mask the access, or make the wrapper reject such sizes"
        )
        related = tuple(Related(run.files.line_span(p), "launched here") for p in launch.stack[:1])
        proven = fixes.for_launch(run, overrun.checked, span) if run.job.fixes else ()
        return Finding(span, CODE, "warning", message, related, proven)


def _settings(checked: Checked) -> tuple[object, ...]:
    launch = checked.launch
    scalars = [each.value for each in launch.arguments if isinstance(each, Scalar)]
    return code_digest(launch.ir), launch.grid, scalars
