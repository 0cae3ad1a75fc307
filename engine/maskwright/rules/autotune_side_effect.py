"""`autotune-side-effect`: tuning changes a tensor whose values matter."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from maskwright.analysis.api import updated_views
from maskwright.analysis.written.repeats import reliance, updates
from maskwright.model.budget import OutOfTime
from maskwright.model.journal import Launched, Used
from maskwright.model.launch import Launch, Overwriter, Tuned
from maskwright.model.reasons import Reason, Why
from maskwright.model.region import TooFragmented
from maskwright.model.report import Edit, Fix, Related, Span
from maskwright.model.results import AnalysedLaunch
from maskwright.repair.launch_site import keyword_added
from maskwright.rules.context import Context, call_lines
from maskwright.rules.rule import Violation, rule
from maskwright.workspace.text import SourceText

_OVERWRITES: dict[Overwriter, str] = {
    "reset_to_zero": "`reset_to_zero` zeroes",
    "autotuner": "the autotuner's `pre_hook` writes",
    "config": "the `pre_hook` of only some configs writes",
}


@rule("autotune-side-effect", "warning", share=0.3, order=1)
def check(context: Context) -> Iterator[Violation]:
    seen = set[object]()
    for checked in context.results.launches:
        launch, tuned = checked.launch, checked.launch.tuned
        if not (tuned and tuned.is_timed) or tuned.restored is None or checked.faulty:
            continue
        # Configs that differ only in their tiles do the same to their tensors.
        accesses = tuple((each.label, each.kind) for each in checked.facts.accesses)
        key = launch.kernel, tuned.serial, tuned.restored, tuned.prepared, accesses
        if key in seen or not context.is_here(checked):
            continue
        seen.add(key)
        with suppress(OutOfTime, TooFragmented):
            yield from _repeated(context, checked, tuned)
            yield from _overwritten(context, checked, tuned)


def _repeated(context: Context, checked: AnalysedLaunch, tuned: Tuned) -> Iterator[Violation]:
    launch = checked.launch
    unrestored = {
        launch.views[at].buffer
        for at in updated_views(launch)
        if launch.views[at].buffer.serial not in (tuned.restored or ())
    }
    found = updates(checked, context.reach, context.budget) if unrestored else []
    if not (found := [each for each in found if launch.views[each.view].buffer in unrestored]):
        return
    names = [launch.views[each.view].name for each in found]
    advice = "so the first call with each key gives a wrong result: list it in `restore_value`"
    if any(launch.views[each.view].buffer.serial in tuned.overwrites for each in found):
        advice = f"other configs reset it in their `pre_hook`, and `{launch.config}` does not"
    elif tuned.has_hooks:
        advice = "no hook restores it, so the first call with each key gives a wrong result"
    lines = [
        f"tuning runs `{launch.kernel.name}` many times, and each run changes "
        f"{', '.join(f'`{name}`' for name in names)}, which it also reads",
        advice,
        *call_lines(checked),
    ]
    related = tuple(Related(context.site(checked, each.write), "changed here") for each in found)
    decorator, fixes = _decorator(context, launch), tuple[Fix, ...]()
    if (
        decorator
        and context.job.fixes
        and not tuned.has_hooks
        and all(map(str.isidentifier, names))
    ):
        fixes = tuple(_listing(*decorator, "restore_value", names))
        if all(each.read == each.write for each in found):
            fixes += tuple(_listing(*decorator, "reset_to_zero", names, Why.MUST_START_AT_ZERO()))
    related += context.launched(checked)
    yield Violation(_span(context, checked), "\n".join(lines), related, fixes)


def _overwritten(context: Context, checked: AnalysedLaunch, tuned: Tuned) -> Iterator[Violation]:
    """What only tuning writes: the first call with a key finds other values than the next."""
    for at, view in enumerate(checked.launch.passed):
        overwrite = tuned.overwrites.get(serial := view.buffer.serial)
        if not overwrite or serial in tuned.prepared or checked.doubts:
            continue
        # A caller's `torch.empty`, and a tensor that we filled, stand for any values, zeros too.
        is_meant = overwrite.had_values and checked.source in ("script", "example")
        if not (is_meant or _is_made_by_wrapper(context, checked, at)):
            continue
        read, kept = reliance(checked, view.buffer, context.reach)
        first = f"{_OVERWRITES[overwrite.by]} `{view.name}`"
        if overwrite.had_values and overwrite.changes(read | kept, context.budget.require()):
            use = "reads" if read else "leaves in place"
            advice = ": list it in `restore_value` instead" * (overwrite.by == "reset_to_zero")
            lines = [
                f"{first}, which holds values that the kernel {use}",
                f"so the first call with each key loses them{advice}",
            ]
        elif read and not overwrite.had_values:
            lines = [
                f"{first} during tuning, and the kernel reads it with no other values",
                "so later calls with the same key read unwritten memory: fill it in each call",
            ]
        else:
            continue
        message = "\n".join([*lines, *call_lines(checked)])
        yield Violation(_span(context, checked), message, context.launched(checked))


def _is_made_by_wrapper(context: Context, checked: AnalysedLaunch, view: int) -> bool:
    """Whether a view's allocation is younger than the call of a wrapper around the launch."""
    for run in context.results.runs:
        serial = 0
        for entry in run.journal.entries:
            if isinstance(entry, Launched) and not serial:
                alike = (s[view] for at, s in entry.configs if run.launches[at].key == checked.key)
                serial = next(alike, 0)
            elif isinstance(entry, Used) and 0 < entry.since < serial:
                return True
    return False


def _span(context: Context, checked: AnalysedLaunch) -> Span:
    decorator, span = _decorator(context, checked.launch), context.launching_line(checked)
    if decorator and checked.launch.kernel.place.path == context.job.path:
        span = decorator[0].span(decorator[1].func)
    assert span
    return span


def _decorator(context: Context, launch: Launch) -> tuple[SourceText, ast.Call] | None:
    outline = context.workspace.outline(launch.kernel.place.path)
    function = outline and outline.function_at(launch.kernel.place.line)
    for each in function.node.decorator_list if function else ():
        if (
            outline
            and isinstance(each, ast.Call)
            and outline.qualified(each.func).endswith("autotune")
        ):
            return outline.source, each
    return None


def _listing(
    source: SourceText, call: ast.Call, option: str, names: list[str], unsafe: Reason | None = None
) -> Iterator[Fix]:
    quoted = ", ".join(f'"{name}"' for name in names)
    given = next((each.value for each in call.keywords if each.arg == option), None)
    if given is None:
        edit = keyword_added(source, call, f"{option}=[{quoted}]")
    elif isinstance(given, ast.List) and given.elts:
        first = source.span(given.elts[0])
        edit = Edit(replace(first, end_line=first.line, end_column=first.column), f"{quoted}, ")
    else:
        return
    yield Fix(f"Add {quoted} to `{option}`", (edit,), unsafe)
