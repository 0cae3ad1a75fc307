"""`size-dependent`: in bounds at the sizes tried, but not at another that the wrapper takes."""

import ast
from collections.abc import Container, Iterator
from functools import partial
from math import prod

from maskwright.display.phrases import listed
from maskwright.ir.locations import code_digest
from maskwright.model.budget import Budget
from maskwright.model.call import Call
from maskwright.model.launch import Scalar
from maskwright.model.report import Span
from maskwright.model.results import AnalysedLaunch
from maskwright.recording.spelling import spell_call
from maskwright.repair.propose import BUDGET_S, remedy_at
from maskwright.rules.context import Context
from maskwright.rules.resizing.relations import is_resizable, maybe_tied, sizes_in
from maskwright.rules.resizing.trials import Resizer, Trial, Trials
from maskwright.rules.rule import Violation, rule

_FAR_LARGER = (2, 64)
_SCANNED = 16  # sizes that are tried one by one, for the smallest that breaks
_VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}


@rule("size-dependent", "warning", share=0.25, order=2)
def check(context: Context) -> Iterator[Violation]:
    trials, told = Trials(context), set[Span]()
    # Guessed calls have awkward sizes already.
    for call, checked in trials.calls(guessed=False):
        if is_resizable(call):
            search = partial(_Search(context, trials, call, checked).findings, told)
            for finding in context.remembered(trials.key(call), search) or ():
                told.add(finding.span)
                yield finding


class _Search:
    def __init__(
        self, context: Context, trials: Trials, call: Call, checked: AnalysedLaunch
    ) -> None:
        self._context, self._call = context, call
        self._resizer = Resizer(context, trials)
        built_in = _numbers_in_kernel(context, checked)
        self._sizes = [size for size in sizes_in(call) if size > 1 and size not in built_in]

    def findings(self, told: set[Span]) -> list[Violation]:
        breaking: dict[Span, tuple[int, Trial]] = {}  # the last, and so largest, of each site
        for size in self._sizes:
            trials = [self._resizer.run(self._call, size, new) for new in self._awkward(size)]
            found = {
                span: (size, trial)
                for trial in filter(None, trials)
                for span in trial.overruns.keys() - told - breaking.keys()
            }
            if found and not breaking:
                self._context.budget.renew()
            if found and self._affects_launches(size):
                breaking |= {s: f for s, f in found.items() if self._is_no_mismatch(s, *f)}
        return [
            _finding(self._context, span, self._smallest(span, size, trial), trial)
            for span, (size, trial) in sorted(breaking.items())
        ]

    def _awkward(self, size: int) -> list[int]:
        """The least size, one that is no power of two, and one just short of the real one."""
        smaller = self._resizer.smaller(self._call, size)
        return sorted({*smaller[:1], *smaller[2:3], *smaller[-1:]})

    def _affects_launches(self, size: int) -> bool:
        """Whether some launch changes with a size. If none does, the code presumes that size."""
        real = self._resizer.run(self._call, size, size)
        others = (*self._awkward(size), *(size * factor for factor in _FAR_LARGER))
        trials = filter(None, (self._resizer.run(self._call, size, new) for new in others))
        return real is not None and any(_settings(each) != _settings(real) for each in trials)

    def _is_no_mismatch(self, span: Span, size: int, trial: Trial) -> bool:
        """Whether a fault is surely not from a tie between arguments that the change broke."""
        # A tensor that has become too small for the others is large enough at both of these.
        ragged, rounded = (
            self._resizer.run(self._call, size, new)
            for new in (size + self._awkward(size)[-1], size * 2)
        )
        if ragged and rounded and span in ragged.overruns and span not in rounded.overruns:
            return True
        # A tensor that has all the sizes is the one that the others are made to fit.
        leader = max(trial.call.tensors(), key=lambda tensor: tensor.numel)
        is_leader = prod(trial.overruns[span].view.shape) >= leader.numel
        leads_all = set(sizes_in(trial.call)) <= {1, *leader.shape}
        return is_leader and leads_all and not maybe_tied(self._call, size)

    def _smallest(self, span: Span, size: int, trial: Trial) -> Trial:
        """Shrinks the size that breaks the site, then the others that nothing is tied to."""
        trial = self._shrunk(span, self._call, size, _SCANNED) or trial
        for other in self._sizes:
            is_free = other in sizes_in(trial.call) and not maybe_tied(self._call, other)
            if other != size and is_free and self._affects_launches(other):
                trial = self._shrunk(span, trial.call, other, _SCANNED // 4) or trial
        return trial

    def _shrunk(self, span: Span, call: Call, size: int, most: int) -> Trial | None:
        for new in self._resizer.smaller(call, size)[:most]:
            if (trial := self._resizer.run(call, size, new)) and span in trial.overruns:
                return trial
        return None


def _numbers_in_kernel(context: Context, checked: AnalysedLaunch) -> Container[object]:
    """The literals in a kernel, apart from block sizes. Such a size is not to be changed."""
    outline = context.workspace.outline(context.job.path)
    assert outline
    nodes = [
        node
        for function in context.workspace.functions_in(checked.launch, outline)
        for statement in function.node.body
        for node in ast.walk(statement)
    ]
    ranges = (
        n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func).endswith("arange")
    )
    blocks = {end.value for call in ranges for end in call.args if isinstance(end, ast.Constant)}
    return {node.value for node in nodes if isinstance(node, ast.Constant)} - blocks


def _finding(context: Context, span: Span, smallest: Trial, typical: Trial) -> Violation:
    """The finding. Its fix is sought at a typical size, since tiny ones match by chance."""
    overrun = smallest.overruns[span]
    view, kind = overrun.view, overrun.access.kind
    message = (
        f"in bounds at the sizes tried, but not in {spell_call(smallest.call)}\n"
        f"there this {kind} {_VERBS[kind]} element {overrun.fault.offset // view.itemsize:,} "
        f"of `{view.name}`, whose shape is ({listed(view.shape)})\n"
        "mask the access, or make the wrapper reject such sizes"
    )
    extra = typical.overruns[span].checked
    proven = remedy_at(context, span, Budget(BUDGET_S), extra).fixes if context.job.fixes else ()
    return Violation(span, message, context.launched(overrun.checked), proven)


def _settings(trial: Trial) -> list[object]:
    """All that the kernels are told, without the tensors."""
    return [
        (code_digest(each.ir), each.grid, [a for a in each.arguments if isinstance(a, Scalar)])
        for each in (checked.launch for checked in trial.launches)
    ]
