"""`size-dependent`: in bounds in the user's calls, but not in another that the wrapper takes."""

from collections.abc import Iterator

from maskwright.display.phrases import listed
from maskwright.display.pictures import picture_of_reach
from maskwright.model.budget import Budget
from maskwright.model.report import Remedy
from maskwright.recording.spelling import spell_with_gradients
from maskwright.repair.propose import BUDGET_S, remedy_at
from maskwright.rules.context import Context, trigger_of
from maskwright.rules.out_of_bounds import ranges_of, symptom_of
from maskwright.rules.rule import Violation, rule

_VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}


@rule("size-dependent", "warning", order=2)
def check(context: Context) -> Iterator[Violation]:
    budget = Budget(BUDGET_S)
    for breach in context.breaches("sizes"):
        checked, _, access = breach.visit
        assert access.fault
        view = checked.launch.views[access.fault.view]
        message = (
            f"in bounds in the calls seen, but not in {spell_with_gradients(breach.call)}\n"
            f"there this {access.kind} {_VERBS[access.kind]} element "
            f"{access.fault.offset // view.itemsize:,} of `{view.name}`, "
            f"whose shape is ({listed(view.shape)})\n"
        )
        remedy = (
            remedy_at(context, breach.span, budget, breach.typical)
            if context.job.fixes
            else Remedy()
        )
        message += remedy.cause or "mask the access, or make the wrapper reject such calls"
        related = (*context.launched(checked), *context.masked(breach.visit))
        cause = breach.visit.first_fault
        picture = picture_of_reach(view, ranges_of(context, breach.visit))
        trigger = trigger_of(checked, symptom_of(breach.visit))
        yield Violation(breach.span, message, related, remedy.fixes, None, cause, picture, trigger)
