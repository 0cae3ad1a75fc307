"""`padding-in-result`: what masked-off lanes hold changes a stored value."""

from collections.abc import Iterator
from functools import partial

from maskwright.analysis.taint.padding_effect import Effect, padding_effect
from maskwright.display.phrases import launch_phrase
from maskwright.model.budget import Budget
from maskwright.model.report import Fix, Related
from maskwright.model.results import AnalysedLaunch
from maskwright.repair.leave_out import without_padding
from maskwright.rules.context import Context, call_lines, sound_launches
from maskwright.rules.rule import Violation, rule

_LAUNCHES = 3
_FIX_S = 2.0
_OPERATIONS = {"zero": "sum", "one": "product", "lowest": "maximum", "highest": "minimum"}


@rule("padding-in-result", "warning", share=0.3, order=3)
def check(context: Context) -> Iterator[Violation]:
    for checked in sound_launches(context, _LAUNCHES):
        compute = partial(padding_effect, checked.launch, checked.facts, context.budget)
        if effect := context.remembered(checked.key, compute):
            yield _violation(context, checked, effect)


def _violation(context: Context, checked: AnalysedLaunch, effect: Effect) -> Violation:
    place = context.users_place(checked, effect.labels)
    store = context.site(checked, effect.store)
    lines = [
        f"masked-off lanes enter this {_OPERATIONS.get(effect.identity, 'reduction')}, "
        f"holding {effect.padding:.3g}, and change what line {store.line} stores",
        f"on made-up data it stores {effect.stored:.4g}, and without them {effect.wanted:.4g}; "
        f"{launch_phrase(checked.launch)}",
        *call_lines(checked),
    ]
    related = [
        Related(context.site(checked, at), "its lanes are masked here") for at in effect.loads
    ]
    fixes: tuple[Fix, ...] = ()
    if context.job.fixes:
        fixes = without_padding(context, Budget(_FIX_S), checked, effect, place)
    return Violation(
        context.workspace.line_span(place),
        "\n".join(lines),
        (*dict.fromkeys(related), *context.launched(checked)),
        fixes,
    )
